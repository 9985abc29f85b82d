"""Has Dynamo keep sizes that depend on data inside the graph, for one back end alone."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.eval_frame import innermost_backend
from torch._dynamo.variables import TorchInGraphFunctionVariable, VariableTracker
from torch.fx import GraphModule
from torch.nn.functional import one_hot

_FLAGS = ("capture_dynamic_output_shape_ops", "capture_scalar_outputs")


def is_avoided_by_capturing(graph_break: str) -> bool:
    return any(cause in graph_break for cause in (*_FLAGS, "one_hot` with data-dependent"))


def _flags_set() -> Any:
    return torch._dynamo.config.patch(dict.fromkeys(_FLAGS, True))


@dataclasses.dataclass(frozen=True)
class Capturing:
    """A back end that gets such graphs."""

    backend: Callable[[GraphModule, Sequence[Any]], Callable[..., Any]]
    # Dynamo enters this around each call. It looks among the attributes of the instance only.
    backend_ctx_ctor: Callable[[], Any] = _flags_set

    def __post_init__(self) -> None:
        _teach_dynamo_one_hot()

    def __call__(self, module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        return self.backend(module, inputs)


def _one_hot(tensor: torch.Tensor, num_classes: int = -1) -> Any:
    if num_classes != -1 or tensor.dtype != torch.int64:
        return torch.ops.aten.one_hot(tensor, num_classes)
    torch._assert_async((tensor >= 0).all(), "one_hot: Class values must be non-negative.")
    classes = torch.arange(tensor.max().clamp(min=0).item() + 1, device=tensor.device)
    return (tensor[..., None] == classes).long()


@functools.cache
def _teach_dynamo_one_hot() -> None:
    """Dynamo ends the graph at a `one_hot` with no class count, whatever its flags say."""
    handlers = TorchInGraphFunctionVariable._get_handlers()
    usual = handlers[one_hot]

    def handle(function: Any, tracer: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(innermost_backend(tracer.output.compiler_fn), Capturing):
            return usual(function, tracer, *args, **kwargs)
        return VariableTracker.build(tracer, _one_hot).call_function(tracer, args, kwargs)

    handlers[one_hot] = handle
