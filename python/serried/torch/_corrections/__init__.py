"""Corrects the places where PyTorch's trace of a program differs from the program run eagerly.

Each module describes one defect and its remedy. `apply.py` turns the corrections on, only while a
trace is for Serried. Where a defect has no remedy, the graph is run eagerly, with a reason.
"""
