"""Branches on data. The trace takes the side that this call takes, and the graph checks it."""

from typing import Any

import sympy
import torch
from torch.fx import Node, map_arg

from serried.torch._internals import Tracer, dynamo, extensions, runtime
from serried.torch._internals.pytree import tree_leaves


class WrongGuessError(Exception):
    """A graph with guesses has failed, and so has changed nothing."""


def _memory_of(node: Node) -> object:
    example = dynamo.example_of(node)
    return runtime.memory_of(example) if torch.is_tensor(example) else None


def _needed_for(last: Node) -> list[Node]:
    """The nodes that `last` reads, directly or not, and those that may write to them."""
    nodes = [*last.graph.nodes]
    needed, memories = {last}, set()
    for node in reversed(nodes[: nodes.index(last) + 1]):
        target = _memory_of(node.all_input_nodes[0]) if node.all_input_nodes else None
        is_alias = dynamo.example_of(node) is None or _memory_of(node) == target
        if node in needed or (target in memories and is_alias):
            needed |= {node, *node.all_input_nodes}
            memories |= {*map(_memory_of, node.all_input_nodes)} - {None}
    return [node for node in nodes if node in needed]


def _evaluate(tracer: Tracer, last: Node) -> Any:
    values: dict[Node, Any] = {}
    for node in _needed_for(last):
        args: Any
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        if node.op == "call_method":
            values[node] = getattr(args[0], str(node.target))(*args[1:], **kwargs)
        elif callable(node.target):
            values[node] = node.target(*args, **kwargs)
        else:
            value = extensions.real_value_of(tracer, node)
            values[node] = value.clone() if torch.is_tensor(value) else value
    return values[last]


class Guesses:
    """Computes the numbers that one trace asks for, on copies of the real inputs."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._values: dict[sympy.Symbol, sympy.Number] = {}

    def __bool__(self) -> bool:
        return bool(self._values)

    def values_of(self, expression: sympy.Basic) -> dict[sympy.Symbol, sympy.Number]:
        # A later call is likely to take the same branch, but not to have the same float.
        if isinstance(expression, sympy.Expr) and not expression.is_integer:
            return {}
        for node in dynamo.graph_of(self._tracer).nodes:
            if extensions.symbols_made_by(node) & expression.free_symbols - self._values.keys():
                with dynamo.on_real_tensors():
                    self._note(node, _evaluate(self._tracer, node))
        return self._values

    def _note(self, node: Node, value: Any) -> None:
        made = extensions.symbols_made_by(node)
        for fake, real in zip(*map(tree_leaves, (dynamo.example_of(node), value)), strict=True):
            pairs = zip(fake.shape, real.shape, strict=True) if torch.is_tensor(real) else None
            for symbolic, number in pairs or [(fake, real)]:
                for symbol in extensions.symbols_in(symbolic) & made:
                    self._values[symbol] = sympy.sympify(number + 0)
