"""``torch.compile`` with the settings that let Dynamo hand over whole graphs."""

import functools
import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

from serried.torch._backend import Backend
from serried.torch._capture.backend import Capturing
from serried.torch._capture.module import can_share_state, compiled_module, original_of
from serried.torch._internals import dynamo
from serried.torch._options import Options
from serried.torch._whole.detection import gradients_in
from serried.torch._whole.function import WholeFunction, fallback

Function = TypeVar("Function", bound=Callable[..., Any])

_compiled: weakref.WeakKeyDictionary[Any, Options] = weakref.WeakKeyDictionary()


def options_of(function: object) -> Options | None:
    """Its options, if this callable came from `compile` or only forwards to one that did."""
    for known, options in _compiled.items():
        if function is known:
            return options
    inner = (getattr(function, name, None) for name in ("__func__", "func", "forward"))
    return next(filter(None, (options_of(callee) for callee in inner if callee is not None)), None)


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
    parsed = Options.parse(options)
    backend = Capturing(Backend(parsed))

    def compile_callable(original: Callable[..., Any]) -> Callable[..., Any]:
        compiled = dynamo.optimize(backend, nopython=fullgraph, dynamic=dynamic)(original)
        if gradients := gradients_in(original):
            # With `fullgraph`, the usual path raises the error that says why.
            otherwise = compiled if fullgraph else fallback(original, compiled, gradients, parsed)
            compiled = _as_function(
                WholeFunction(original, otherwise, Backend(parsed), dynamic, parsed)
            )
            functools.update_wrapper(compiled, original, updated=())
        _compiled[compiled] = parsed
        return compiled

    function = original_of(function)
    if not can_share_state(function):
        return compile_callable(function)
    again = functools.partial(compile, fullgraph=fullgraph, dynamic=dynamic, options=options)
    module = compiled_module(function, again, compile_callable)
    _compiled[module] = parsed
    return module


def _as_function(whole: WholeFunction) -> Callable[..., Any]:
    """Unlike an object, a function can serve as a method."""
    return lambda *args, **kwargs: whole(*args, **kwargs)
