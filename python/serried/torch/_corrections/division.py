"""Lets a backward pass divide a number by a size of zero.

Derivatives are written in C++, where that gives an infinity or NaN, as for the variance of a single
value. In the trace the same division is Python's, which raises.
"""

import operator
from typing import Any

import torch
from torch.fx import GraphModule

from serried.torch._internals import aot_autograd
from serried.torch._internals.nodes import is_tagged_backward


def _quotient(a: float, b: float) -> float:
    return a / b if b else torch.tensor(a, dtype=torch.float64, device="cpu").div(b).item()


def _replace_divisions(joint: GraphModule) -> None:
    for node in joint.graph.find_nodes(op="call_function", target=operator.truediv):
        if is_tagged_backward(node):
            node.target = _quotient


def dividing_as_derivatives_do() -> Any:
    return aot_autograd.editing_joint_graphs(_replace_divisions)
