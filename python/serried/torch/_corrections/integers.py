"""Keeps arithmetic on Python's integers, which have no limit, from wrapping around in a kernel."""

import operator
from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch.fx import GraphModule, Node

from serried.torch._internals import dynamo, symbolic
from serried.torch._internals.pytree import tree_leaves

LARGEST = 2**63 - 1

_INTEGERS = (-LARGEST, LARGEST)
_EXTENTS = (0, 2**48)  # as much as can be addressed
_GROWING = (operator.add, operator.sub, operator.mul, operator.pow, operator.lshift)


def _extents_in(module: GraphModule) -> set[sympy.Expr]:
    examples = tree_leaves([*map(dynamo.example_of, module.graph.nodes)])
    sizes: Iterator[Any] = (size for x in examples if torch.is_tensor(x) for size in x.shape)
    return {symbolic.expression_of(size) for size in sizes if isinstance(size, torch.SymInt)}


def _limits_at_risk(number: Any, extents: set[sympy.Expr]) -> Iterator[tuple[Any, int]]:
    """The comparisons with the limits of int64 that cannot be proved to hold."""
    if symbolic.expression_of(number) in extents:  # The runtime checks the size of a tensor anyway.
        return
    least, greatest = symbolic.bounds_of(number, lambda s: _EXTENTS if s in extents else _INTEGERS)
    if greatest > LARGEST:
        yield operator.le, LARGEST
    if least < -LARGEST:
        yield operator.ge, -LARGEST


def _assert_after(node: Node, relation: Any, limit: int) -> None:
    with node.graph.inserting_before(node.next):
        test = node.graph.call_function(relation, (node, limit))
        text = "an integer does not fit in 64 bits"
        check = node.graph.call_function(torch.ops.aten._assert_scalar.default, (test, text))
    test.stack_trace = check.stack_trace = node.stack_trace


def hold_to_64_bits(module: GraphModule) -> bool:
    """False if an integer of Dynamo's graph needs more, so that only Python can run the graph.

    An integer that follows from the arguments gets a guard. One that depends on data gets an
    assertion, which is added to the graph.
    """
    extents = _extents_in(module)
    for node in list(module.graph.nodes):
        if not isinstance(number := dynamo.example_of(node), torch.SymInt):
            continue
        if any(
            abs(constant) > LARGEST
            for constant in symbolic.expression_of(number).atoms(sympy.Integer)
        ):
            return False
        for relation, limit in _limits_at_risk(number, extents) if node.target in _GROWING else ():
            if not symbolic.has_hint(number):
                _assert_after(node, relation, limit)
                module.recompile()
            elif not relation(number, limit):
                return False
    return all(hold_to_64_bits(body) for body in module.children() if isinstance(body, GraphModule))
