"""Keeps arithmetic on Python's integers, which have no limit, from wrapping around in a kernel."""

import operator
from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

LARGEST = 2**63 - 1

_INTEGERS = ValueRanges(-LARGEST, LARGEST)
_EXTENTS = ValueRanges(0, 2**48)  # as much as can be addressed
_GROWING = (operator.add, operator.sub, operator.mul, operator.pow, operator.lshift)


def _example_of(node: Node) -> Any:
    return node.meta.get("example_value")


def _extents_in(module: GraphModule) -> set[sympy.Expr]:
    examples = tree_leaves([*map(_example_of, module.graph.nodes)])
    sizes: Iterator[Any] = (size for x in examples if torch.is_tensor(x) for size in x.shape)
    return {size.node.expr for size in sizes if isinstance(size, torch.SymInt)}


def _limits_at_risk(number: Any, extents: set[sympy.Expr]) -> Iterator[tuple[Any, int]]:
    """The runtime checks an extent anyway, and most other numbers are provably small."""
    expression, known = number.node.expr, number.node.shape_env.var_to_range
    if expression in extents:
        return
    ranges = {
        symbol: known[symbol] & (_EXTENTS if symbol in extents else _INTEGERS)
        for symbol in expression.free_symbols
        if symbol.is_integer
    }
    bounds = bound_sympy(expression, ranges)
    if bounds.upper > LARGEST:
        yield operator.le, LARGEST
    if bounds.lower < -LARGEST:
        yield operator.ge, -LARGEST


def _assert_after(node: Node, relation: Any, limit: int) -> None:
    with node.graph.inserting_before(node.next):
        test = node.graph.call_function(relation, (node, limit))
        text = "an integer does not fit in 64 bits"
        check = node.graph.call_function(torch.ops.aten._assert_scalar.default, (test, text))
    test.meta["stack_trace"] = check.meta["stack_trace"] = node.meta.get("stack_trace")


def hold_to_64_bits(module: GraphModule) -> bool:
    """False if an integer of Dynamo's graph needs more, so that only Python can run the graph.

    One that follows from the arguments gets a guard, and one that follows from data an assertion.
    """
    extents = _extents_in(module)
    for node in list(module.graph.nodes):
        if not isinstance(number := _example_of(node), torch.SymInt):
            continue
        if any(abs(constant) > LARGEST for constant in number.node.expr.atoms(sympy.Integer)):
            return False
        for relation, limit in _limits_at_risk(number, extents) if node.target in _GROWING else ():
            if not number.node.has_hint():
                _assert_after(node, relation, limit)
                module.recompile()
            elif not relation(number, limit):
                return False
    return all(hold_to_64_bits(body) for body in module.children() if isinstance(body, GraphModule))
