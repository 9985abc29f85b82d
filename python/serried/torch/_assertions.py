"""PyTorch's run-time assertions on sizes as requirements, which Serried may be able to prove."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from serried._core import Graph, Size
from serried._errors import Error

aten = torch.ops.aten

ASSERTIONS = {aten._assert_scalar, aten.sym_constrain_range, aten.sym_constrain_range_for_size}


def try_requirement(graph: Graph, node: Node, size_of: Callable[[Any], Size | None]) -> bool:
    """False if the assertion is no comparison of sizes, and so has to run in PyTorch."""
    test = node.args[0]
    if node.target is not aten._assert_scalar.default or not isinstance(test, Node):
        return False
    if test.target not in (operator.eq, operator.le, operator.lt, operator.ge, operator.gt):
        return False
    left, right = map(size_of, test.args)
    if left is None or right is None:
        return False
    text = str(node.args[1]).partition(" on node")[0].replace("{", "{{").replace("}", "}}")
    gap = Size(int(test.target in (operator.lt, operator.gt)))
    try:
        if test.target is operator.eq:
            graph.require_equal(left, right, text + ": {} is not {}")
        elif test.target in (operator.le, operator.lt):
            graph.require_at_most(left, right - gap, text + ": {} is more than {}")
        else:
            graph.require_at_most(right + gap, left, text + ": {1} is less than {0}")
    except Error:  # it can never hold, but that is for the call to say
        return False
    return True


def require_divisor(graph: Graph, divisor: Size) -> None:
    """Python raises on a zero, whereas generated code would go on."""
    problem = "integer division by zero: the divisor's size must be at least {}, but is {}"
    graph.require_at_most(Size(1), divisor.max(Size(0) - divisor), problem)
