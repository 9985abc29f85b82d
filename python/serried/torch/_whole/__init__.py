"""Compiles a function that takes a gradient, such as the forces of a potential, as one graph.

A graph break anywhere before `autograd.grad` would leave the whole gradient to eager PyTorch.
"""
