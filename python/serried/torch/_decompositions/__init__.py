"""Operators that have no rule, written in PyTorch in terms of operators that have one.

A decomposition is traced for a single node, after autograd. If any of its parts cannot be compiled,
ATen runs the whole operator. `decompose.py` has the tables, and `compositions.py` is the place for
a new one. Returning `NotImplemented` leaves a call to ATen.
"""
