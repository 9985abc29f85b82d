"""PyTorch's run-time assertions on sizes as requirements, which Serried may be able to prove."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from serried._core import Graph, Size
from serried._errors import Error
from serried.torch._corrections.integers import LARGEST

aten = torch.ops.aten

ASSERTIONS = {aten._assert_scalar, aten.sym_constrain_range, aten.sym_constrain_range_for_size}
_COMPARISONS = (operator.eq, operator.ne, operator.le, operator.lt, operator.ge, operator.gt)
_LIMITS = ((operator.le, LARGEST), (operator.ge, -LARGEST))
_ABOUT_ONE = (
    ": PyTorch traces `squeeze`, `reshape` and `contiguous` as if no size from data were 1; "
    "name the axes to squeeze, or use serried.torch.compile without fullgraph"
)


def _comparison(test: Any) -> tuple[Any, tuple[Any, ...]]:
    if not isinstance(test, Node):
        return None, ()
    if test.target is torch.sym_not:
        relation, operands = _comparison(test.args[0])
        return operator.ne if relation is operator.eq else None, operands
    return test.target, test.args


def try_requirement(graph: Graph, node: Node, size_of: Callable[[Any], Size | None]) -> bool:
    """False if the assertion is no comparison of sizes, and so has to run in PyTorch."""
    relation, operands = _comparison(node.args[0])
    if node.target is not aten._assert_scalar.default or relation not in _COMPARISONS:
        return False
    left, right = map(size_of, operands)
    if left is None or right is None:
        return False
    text = str(node.args[1]).partition(" on node")[0].replace("{", "{{").replace("}", "}}")
    gap = Size(int(relation in (operator.lt, operator.gt)))
    try:
        if (relation, operands[1]) in _LIMITS:
            # This always holds. It makes the runtime compute the size, which checks for overflow.
            graph.require_at_most(left, left.max(Size(0)), text)
        elif relation is operator.eq:
            graph.require_equal(left, right, text + ": {} is not {}")
        elif relation is operator.ne:
            _require_nonzero(graph, left - right, text + (_ABOUT_ONE if 1 in operands else ""))
        elif relation in (operator.le, operator.lt):
            graph.require_at_most(left, right - gap, text + ": {} is more than {}")
        else:
            graph.require_at_most(right + gap, left, text + ": {1} is less than {0}")
    except Error:  # It can never hold, but the error belongs to the call, not to the compilation.
        return False
    return True


def require_divisor(graph: Graph, divisor: Size) -> None:
    """Python raises on a zero, whereas generated code would go on."""
    problem = "integer division by zero: the divisor's size must be at least {}, but is {}"
    _require_nonzero(graph, divisor, problem)


def _require_nonzero(graph: Graph, size: Size, problem: str) -> None:
    graph.require_at_most(Size(1), size.max(Size(0)) + (Size(0) - size).max(Size(0)), problem)
