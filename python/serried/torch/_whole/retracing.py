"""A graph of Dynamo's as a function that Dynamo can trace again, with all that it knew before."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from serried.torch._internals import dynamo, extensions


def _as_one_node(target: Callable[..., Any]) -> Any:
    @torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
    def call(*args: Any, **kwargs: Any) -> Any:
        return target(*args, **kwargs)

    return call


def _read_sizes_from_tensors(graph: Graph) -> set[int]:
    """Gives the inputs that it has replaced. As numbers, those would be traced as constants."""
    inputs = graph.find_nodes(op="placeholder")
    axes = {
        str(size): (node, axis)
        for node in inputs
        for axis, size in enumerate(getattr(dynamo.example_of(node), "shape", ()))
        if isinstance(size, torch.SymInt)
    }
    replaced = set()
    for place, node in enumerate(inputs):
        if isinstance(size := dynamo.example_of(node), torch.SymInt) and str(size) in axes:
            with graph.inserting_after(inputs[-1]):
                node.replace_all_uses_with(graph.call_method("size", axes[str(size)]))
            replaced.add(place)
    return replaced


def _is_constant(placeholder: Node) -> bool:
    example = dynamo.example_of(placeholder)
    return (
        isinstance(example, torch.Tensor)
        and dynamo.is_held_by_function(placeholder)
        and all(isinstance(size, int) for size in example.shape)
    )


class Retraceable:
    """`split` prepares the inputs for a trace, in which `joined` puts them together for `function`.

    The model's own tensors go in as the buffers of a module. So their sizes stay fixed, and their
    zeros may be skipped.
    """

    def __init__(self, module: GraphModule) -> None:
        inputs = module.graph.find_nodes(op="placeholder")
        self._names = {at: f"input_{at}" for at, node in enumerate(inputs) if _is_constant(node)}
        calls = module.graph.find_nodes(op="call_function", target=torch.autograd.grad)
        self.creates_graph = any(
            call.args[4] if len(call.args) > 4 else call.kwargs.get("create_graph")
            for call in calls
        )
        graph = copy.deepcopy(module.graph)
        self._unused = _read_sizes_from_tensors(graph)
        for node in graph.nodes:
            node.meta.clear()
            if node.op == "call_function" and extensions.is_dynamos_own(node.target):
                node.target = _as_one_node(node.target)
        self.function = GraphModule(module, graph).forward

    def split(self, inputs: Sequence[Any]) -> tuple[torch.nn.Module, list[Any]]:
        constants, absent = torch.nn.Module(), self._unused | self._names.keys()
        for at, name in self._names.items():
            constants.register_buffer(name, inputs[at])
        return constants, [None if at in absent else x for at, x in enumerate(inputs)]

    def joined(self, constants: torch.nn.Module, others: Sequence[Any]) -> list[Any]:
        names = self._names
        return [getattr(constants, names[at]) if at in names else x for at, x in enumerate(others)]
