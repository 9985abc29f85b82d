"""``torch.compile`` with the settings that let Dynamo hand over whole graphs."""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, overload

import torch
from torch.fx import GraphModule

from serried.torch._backend import Compiler, Options

Function = TypeVar("Function", bound=Callable[..., Any])

CAPTURE_FLAGS = ("capture_dynamic_output_shape_ops", "capture_scalar_outputs")
_compiled: weakref.WeakSet[Any] = weakref.WeakSet()


def capturing() -> Any:
    """A context that sets the flags for this thread."""
    return torch._dynamo.config.patch(dict.fromkeys(CAPTURE_FLAGS, True))


def is_capturing(function: object) -> bool:
    """Whether this function, method or module came from `compile`."""
    return any(getattr(function, "__func__", function) is known for known in _compiled)


@dataclasses.dataclass(frozen=True)
class _CapturingBackend:
    options: Options
    # Dynamo enters this around each call. It looks among the attributes of the instance only.
    backend_ctx_ctor: Callable[[], Any] = capturing

    def __call__(self, module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        return Compiler(self.options)(module, inputs)


@overload
def compile(
    function: Function,
    /,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    options: Mapping[str, Any] | None = None,
) -> Function: ...
@overload
def compile(
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[[Function], Function]: ...
def compile(
    function: Callable[..., Any] | None = None,
    /,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """Like ``torch.compile(function, backend="serried")``, but sizes may depend on data.

    Masks, ``nonzero``, ``unique`` and ``item`` then stay inside the graph. No setting changes for
    any other function. The arguments mean what they do there. This also works as a decorator.
    """
    if function is None:
        return functools.partial(compile, fullgraph=fullgraph, dynamic=dynamic, options=options)
    backend = _CapturingBackend(Options.parse(options))
    compiled = torch._dynamo.optimize(backend, nopython=fullgraph, dynamic=dynamic)(function)
    _compiled.add(compiled)
    return compiled
