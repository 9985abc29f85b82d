"""Has Dynamo keep sizes that depend on data inside the graph, for one back end alone."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import GraphModule
from torch.nn.functional import one_hot

from serried.torch._backend import tracing
from serried.torch._capture.recovery import current_trace, recovering
from serried.torch._capture.sites import Breaks
from serried.torch._internals import Tracer, dynamo, hooks
from serried.torch._internals.operators import assert_tensor


def is_avoided_by_capturing(graph_break: str) -> bool:
    """Judges by Dynamo's message for the break."""
    causes = (*dynamo.CAPTURE_FLAGS, "one_hot` with data-dependent")
    return any(cause in graph_break for cause in causes)


@dataclasses.dataclass(frozen=True)
class Capturing:
    """Wraps a back end, whose graphs then include sizes that depend on data."""

    backend: Callable[[GraphModule, Sequence[Any]], Callable[..., Any]]
    breaks: Breaks = dataclasses.field(default_factory=Breaks, compare=False)
    # Dynamo enters this around each call. It looks among the attributes of the instance only.
    backend_ctx_ctor: Callable[[], Any] = dynamo.CaptureFlags

    def __post_init__(self) -> None:
        hooks.replace_one_hot(_one_hot, Capturing)

    def __call__(self, module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        if trace := current_trace.get():
            return trace.compile(self.backend, module, inputs)
        return self.backend(module, inputs)

    @contextlib.contextmanager
    def serried_tracing(self, tracer: Tracer) -> Iterator[None]:
        backend_with = functools.partial(Capturing, self.backend)
        recovery = recovering(tracer, self.breaks, backend_with)
        with contextlib.nullcontext() if dynamo.is_fullgraph(tracer) else recovery, tracing(tracer):
            yield


def _one_hot(input: torch.Tensor, num_classes: int = -1) -> Any:
    """Dynamo would end the graph at a `one_hot` with no class count, whatever its flags say."""
    if input.dtype != torch.int64:
        return one_hot(input, 1)  # for PyTorch to refuse
    assert_tensor((input >= 0).all(), "one_hot: Class values must be non-negative.")
    classes = torch.arange(input.max().clamp(min=0).item() + 1, device=input.device)
    return (input[..., None] == classes).long()
