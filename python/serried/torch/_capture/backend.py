"""Has Dynamo keep sizes that depend on data inside the graph, for one back end alone."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._dynamo.variables import TorchInGraphFunctionVariable, VariableTracker
from torch.fx import GraphModule
from torch.nn.functional import one_hot

from serried.torch._backend import tracing
from serried.torch._capture.recovery import current_trace, recovering
from serried.torch._capture.sites import Breaks
from serried.torch._internals.hooks import Tracer, backend_of

_FLAGS = ("capture_dynamic_output_shape_ops", "capture_scalar_outputs")


def is_avoided_by_capturing(graph_break: str) -> bool:
    return any(cause in graph_break for cause in (*_FLAGS, "one_hot` with data-dependent"))


class _FlagsSet:
    """`config.patch` would add 50 microseconds to each call."""

    _set = staticmethod(torch._dynamo.config._make_closure_patcher(**dict.fromkeys(_FLAGS, True)))

    def __enter__(self) -> None:
        self._restore = self._set()

    def __exit__(self, *_: object) -> None:
        self._restore()


@dataclasses.dataclass(frozen=True)
class Capturing:
    """A back end that gets such graphs."""

    backend: Callable[[GraphModule, Sequence[Any]], Callable[..., Any]]
    breaks: Breaks = dataclasses.field(default_factory=Breaks, compare=False)
    # Dynamo enters this around each call. It looks among the attributes of the instance only.
    backend_ctx_ctor: Callable[[], Any] = _FlagsSet

    def __post_init__(self) -> None:
        _teach_dynamo_one_hot()

    def __call__(self, module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        if trace := current_trace.get():
            return trace.compile(self.backend, module, inputs)
        return self.backend(module, inputs)

    @contextlib.contextmanager
    def serried_tracing(self, tracer: Tracer) -> Iterator[None]:
        backend_with = functools.partial(Capturing, self.backend)
        recovery = recovering(tracer, self.breaks, backend_with)
        with contextlib.nullcontext() if tracer.one_graph else recovery, tracing(tracer):
            yield


def _one_hot(input: torch.Tensor, num_classes: int = -1) -> Any:
    if input.dtype != torch.int64:
        return one_hot(input, 1)  # for PyTorch to refuse
    torch._assert_async((input >= 0).all(), "one_hot: Class values must be non-negative.")
    classes = torch.arange(input.max().clamp(min=0).item() + 1, device=input.device)
    return (input[..., None] == classes).long()


@functools.cache
def _teach_dynamo_one_hot() -> None:
    """Dynamo ends the graph at a `one_hot` with no class count, whatever its flags say."""
    handlers = TorchInGraphFunctionVariable._get_handlers()
    usual = handlers[one_hot]

    def handle(function: Any, tracer: Any, *args: Any, **kwargs: Any) -> Any:
        count = args[1] if len(args) > 1 else kwargs.get("num_classes")
        is_ours = isinstance(backend_of(tracer), Capturing)
        if not is_ours or not (count is None or count.is_constant_match(-1)):
            return usual(function, tracer, *args, **kwargs)
        return VariableTracker.build(tracer, _one_hot).call_function(tracer, args, kwargs)

    handlers[one_hot] = handle
