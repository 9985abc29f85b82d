"""A compiled module: another face of the same state, whose calls and `forward` are compiled."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeGuard

import torch
from torch.fx import GraphModule
from torch.jit import ScriptModule
from torch.nn import Module
from torch.nn.modules.lazy import LazyModuleMixin

from serried.torch._internals.modules import LikeOptimizedModule, OptimizedModule

Compile = Callable[[Any], Any]
_SLOTS = ("serried_original", "serried_compile", "serried_compile_callable", "serried_callables")
_set_type = vars(object)["__class__"].__set__


class CompiledModule(LikeOptimizedModule):
    """Comes before the original's class, and shares the original's `__dict__`.

    So it has the same attributes, parameters and methods, and a method that calls `self` or
    `self.forward` runs compiled code.
    """

    serried_compile: Compile
    serried_compile_callable: Compile
    serried_callables: list[Callable[..., Any]]  # for a call and for `forward`, once they are used

    def __init_subclass__(cls) -> None:
        """The hooks of the original's class, such as a registry's, must not see a subclass."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls.__bases__[1](*args, **kwargs)

    @property
    def __class__(self) -> type:
        """A parametrization replaces the class of a module, and then adds properties to it."""
        return type(self.serried_original)

    @__class__.setter
    def __class__(self, kind: type) -> None:
        self.serried_original.__class__ = kind
        _set_type(self, _class_for(kind))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.serried_original, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _run(self, 0, args, kwargs)

    def __reduce_ex__(self, _protocol: object) -> Any:
        return self.serried_compile, (self.serried_original,)

    def __copy__(self) -> Any:
        return self.serried_compile(copy.copy(self.serried_original))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.serried_compile(copy.deepcopy(self.serried_original, memo))


def _run(module: CompiledModule, place: int, args: Any, kwargs: Any) -> Any:
    original = module.serried_original
    if torch.compiler.is_dynamo_compiling():
        return (original, original.forward)[place](*args, **kwargs)
    # A copy is made of an original that may not have its own state yet.
    if not module.serried_callables:
        module.serried_callables.extend(
            map(module.serried_compile_callable, (original, original.forward))
        )
    return module.serried_callables[place](*args, **kwargs)


@functools.cache
def _class_for(kind: Any) -> type:
    @functools.wraps(kind.forward)
    def forward(self: CompiledModule, *args: Any, **kwargs: Any) -> Any:
        return _run(self, 1, args, kwargs)

    members = {"__slots__": _SLOTS, "__module__": kind.__module__, "forward": forward}
    return type(kind)(kind.__name__, (CompiledModule, kind), members)  # type: ignore[no-any-return]


def original_of(function: Any) -> Any:
    return function.serried_original if isinstance(function, CompiledModule) else function


def can_share_state(function: object) -> TypeGuard[Module]:
    """These kinds of module replace their class, or keep their code or their state elsewhere."""
    return isinstance(function, Module) and not isinstance(
        function, LazyModuleMixin | GraphModule | ScriptModule | OptimizedModule
    )


def compiled_module(module: Module, compile_: Compile, compile_callable: Compile) -> Any:
    """`compile_` makes such a module again, of a copy, and so must pickle."""
    kind: Any = type(module)
    compiled: Any = object.__new__(_class_for(kind))
    parts = module, compile_, compile_callable, list[Any]()
    for name, value in [("__dict__", vars(module)), *zip(_SLOTS, parts, strict=True)]:
        object.__setattr__(compiled, name, value)
    return compiled
