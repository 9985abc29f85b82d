"""Translates a graph of ATen operators, as AOTAutograd has traced it, into a graph of Serried's.

`translate.py` walks the nodes. Each becomes operators of Serried's, by a rule or a decomposition,
or else a call back into PyTorch. Before that, `updates.py` makes the graph pure, and
`checkpoints.py` and `extremes.py` constrain what its backward pass may recompute.
"""
