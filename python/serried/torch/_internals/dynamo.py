"""Dynamo: its entry point and settings, its guards, and what it knows of the graph of a frame."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import MethodType
from typing import Any, cast
from unittest import mock

import torch
from torch._C._autograd import CreationMeta, _get_creation_meta
from torch._dynamo import config, polyfills
from torch._dynamo import optimize as optimize
from torch._dynamo.eval_frame import innermost_fn
from torch._dynamo.eval_frame import skip_code as skip_code
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.output_graph import SubgraphTracer
from torch._dynamo.polyfills import foreach_lerp_inplace as foreach_lerp_inplace
from torch._dynamo.source import GlobalStateSource
from torch._functorch.autograd_function import autograd_function_apply
from torch._guards import Guard
from torch.fx import Graph, Node
from torch.utils.weak import WeakIdKeyDictionary

from serried.torch._internals import Tracer
from serried.torch._internals.missing import missing, require
from serried.torch._internals.runtime import memory_of

CAPTURE_FLAGS = ("capture_dynamic_output_shape_ops", "capture_scalar_outputs")
require(config, *CAPTURE_FLAGS)
require(SubgraphTracer, "create_graph_input")

_first_versions = WeakIdKeyDictionary()  # of the fake inputs of graphs


class CaptureFlags:
    """Turns on `CAPTURE_FLAGS`. `config.patch` would add 50 microseconds to each call."""

    _set = staticmethod(config._make_closure_patcher(**dict.fromkeys(CAPTURE_FLAGS, True)))

    def __enter__(self) -> None:
        self._restore = self._set()

    def __exit__(self, *_: object) -> None:
        self._restore()


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The module or method behind a compiled one. `optimize` unwraps a function by itself."""
    function = getattr(function, "_orig_mod", function)
    if isinstance(function, MethodType):
        return MethodType(innermost_fn(function.__func__), function.__self__)
    if getattr(function, "_compiled_call_impl", None):  # after `module.compile()`
        return cast(torch.nn.Module, function).forward
    return function


def guard_on_dual_level() -> None:
    """Has the frame compiled again if forward-mode differentiation is turned on or off."""
    install_guard(Guard(GlobalStateSource(), GuardBuilder.DUAL_LEVEL))


def guard_that(holds: Callable[[], bool], description: str) -> None:
    """Has the frame compiled again for a call in which `holds()` is false."""

    def add(builder: Any, guard: Guard) -> None:
        root = builder.guard_manager.root
        root.add_lambda_guard(lambda _: holds(), [description], guard.user_stack)

    install_guard(Guard(GlobalStateSource(), add))


def is_fullgraph(tracer: Tracer) -> bool:
    return bool(tracer.one_graph)


def graph_of(tracer: Tracer) -> Graph:
    return cast(Graph, tracer.output.graph)


def uses_python_random(tracer: Tracer) -> bool:
    """Whether the frame draws from Python's `random` before it calls its graph."""
    return bool(tracer.output.random_calls)


def example_of(node: Node) -> Any:
    """The fake value of a node of Dynamo's graph, in its state at the end of the trace."""
    return node.meta.get("example_value")


def require_examples(graph: Graph, inputs: Sequence[Any]) -> None:
    """Without them, the checks that read `example_of` would pass every graph."""
    if any(map(torch.is_tensor, inputs)) and not input_tensors(graph):
        raise missing("meta['example_value'] on the inputs of Dynamo's graph")


def input_tensors(graph: Graph) -> list[torch.Tensor]:
    examples = map(example_of, graph.find_nodes(op="placeholder"))
    return [x for x in examples if isinstance(x, torch.Tensor)]


def noting_first_versions(tracer: Tracer) -> AbstractContextManager[Any]:
    """For `updated_inputs`. Making the fake of a tensor with gaps already raises its version."""
    recorder = tracer.output.root_tracer
    usual = recorder.create_graph_input

    def create(name: str, type_: Any, example: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(example, torch.Tensor):
            _first_versions.setdefault(example, example._version)
        return usual(name, type_, example, *args, **kwargs)

    return mock.patch.object(recorder, "create_graph_input", create)


def updated_inputs(graph: Graph) -> list[torch.Tensor]:
    """Those whose memory the graph changes. Inference tensors do not tell, and are left out."""
    inputs = [x for x in input_tensors(graph) if not x.is_inference()]
    changed = {memory_of(x) for x in inputs if x._version > _first_versions.get(x, 0)}
    # An input that Dynamo first meets after an update of its alias starts with the new version.
    return [x for x in inputs if memory_of(x) in changed]


def has_custom_backward(graph: Graph) -> bool:
    """Whether the graph calls an `autograd.Function`, whose backward pass Dynamo traces too."""
    return any(node.target is autograd_function_apply for node in graph.nodes)


def is_view_made_under_no_grad(tensor: torch.Tensor) -> bool:
    """Also true for a view of such a view."""
    return tensor._is_view() and _get_creation_meta(tensor) == CreationMeta.NO_GRAD_MODE


def replacing_foreach_lerp(substitute: Callable[..., None]) -> AbstractContextManager[Any]:
    """Replaces the function that Dynamo traces for a `_foreach_lerp_` whose weight is a tensor."""
    return mock.patch.object(polyfills, "foreach_lerp_inplace", substitute)
