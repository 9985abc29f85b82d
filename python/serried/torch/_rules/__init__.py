"""The rules that map each of PyTorch's operators to Serried's.

`aten.py` has the table, and is the place to add an operator. `rule.py` says what a rule is given.
"""
