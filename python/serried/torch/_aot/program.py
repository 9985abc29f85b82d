"""Compiled programs, as the FX modules that AOTAutograd runs."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from serried._core import Caller, Executable
from serried.torch._aot.saved import Private, plain_for_backward
from serried.torch._internals import runtime
from serried.torch._internals.nodes import example_of, restore_version_check, set_example
from serried.torch._translation.translate import Translation
from serried.torch._translation.updates import Update, apply_updates

Run = Callable[[list[Any]], list[Any]]


def _as_traced(run: Run, inputs: list[Any]) -> list[Any]:
    """The trace has the casts and the gradients already, so ATen must not add its own."""
    with runtime.without_autocast(), torch.no_grad():
        return run(inputs)


class Compiled:
    """One pass of one graph."""

    def __init__(
        self, name: str, executable: Executable, translation: Translation, updates: Sequence[Update]
    ) -> None:
        self.name = name
        self.executable = executable
        self.calls = translation.calls
        self.calls_host = executable.calls_host
        self.updates = updates
        self.graph_symbols = translation.graph.symbol_count
        self.caller = Caller(executable, translation.placement.framework)
        run: Run = functools.partial(self.caller.run, [call.function for call in self.calls])
        if self.calls_host:
            run = functools.partial(_as_traced, run)
        self.run: Run = (lambda inputs: apply_updates(updates, run(inputs))) if updates else run

    def with_constants(self, outputs: Sequence[Any]) -> Run:
        """A function that gives all of `outputs`. The program leaves out the constant ones."""
        constants = [(place, x) for place, x in enumerate(outputs) if not isinstance(x, Node)]

        def serried_forward(inputs: list[Any]) -> list[Any]:
            results = self.run(inputs)
            for place, constant in constants:
                results.insert(place, constant)
            return results

        return serried_forward if constants else self.run


def _as_list(*values: Any) -> list[Any]:
    return list(values)


def _as_private(*tensors: torch.Tensor) -> Private:
    return Private(list(tensors))


class ModuleBuilder:
    """Builds a module around one call of a compiled program."""

    def __init__(self) -> None:
        self.graph = Graph()

    def placeholder(self, name: str, example: Any) -> Node:
        return set_example(self.graph.placeholder(name), example)

    def placeholder_like(self, original: Node) -> Node:
        node = self.graph.node_copy(original)
        restore_version_check(node)
        return node

    def run(self, compiled: Compiled, inputs: Sequence[Node]) -> Iterator[Node]:
        """Gives a node for each output in turn."""
        boxes = [i for i, node in enumerate(inputs) if isinstance(example_of(node), Private)]

        def serried_forward(inputs: list[Any]) -> list[Any]:
            return compiled.run(inputs)

        def serried_backward(inputs: list[Any]) -> list[Any]:
            inputs[:] = map(plain_for_backward, inputs)
            for place in boxes:
                inputs[place : place + 1] = inputs[place].take()
            return compiled.run(inputs)

        # Compiled autograd has Dynamo trace the backward module, and it must not trace into this.
        is_backward = compiled.name == "backward"
        program = torch.compiler.disable(serried_backward) if is_backward else serried_forward
        # The list is then the only owner of the inputs, so each is freed after its last use.
        listed = self.graph.call_function(_as_list, tuple(inputs))
        outputs = self.graph.call_function(program, (listed,))
        return (self.graph.call_function(operator.getitem, (outputs, i)) for i in itertools.count())

    def private(self, tensors: Sequence[Node]) -> Node:
        return with_example(self.graph.call_function(_as_private, tuple(tensors)), Private([]))

    def finish(self, outputs: Sequence[Any]) -> GraphModule:
        self.graph.output(tuple(outputs))
        return GraphModule({}, self.graph)


def with_example(node: Node, example: Any) -> Node:
    return node if example is None else set_example(node, example)


def outputs_like(originals: Sequence[Any], results: Iterator[Node]) -> list[Any]:
    """Programs return only what is computed; None and other constants go back in their places."""
    return [
        with_example(next(results), example_of(output)) if isinstance(output, Node) else output
        for output in originals
    ]
