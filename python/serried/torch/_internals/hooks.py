"""Lets Serried's back ends take part while Dynamo traces a frame. Other back ends see no change."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

from torch._dynamo.eval_frame import innermost_backend
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._guards import TracingContext
from torch._ops import OpOverload
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.fx.experimental import proxy_tensor

Tracer = Any  # Dynamo's InstructionTranslator
# Takes an operator, its arguments in the schema's order with None for those left out, and a
# function that gives its fake result.
Interceptor = Callable[[OpOverload, Sequence[Any], Callable[[], Any]], Any]


def _ddp_optimizer_of(tracer: Tracer) -> Any:
    owner = getattr(innermost_backend(tracer.output.compiler_fn), "__self__", None)
    return owner if hasattr(owner, "backend_compile_fn") else None


def may_be_cut(tracer: Tracer) -> bool:
    """For DistributedDataParallel, Dynamo hands a graph to the back end in parts."""
    return _ddp_optimizer_of(tracer) is not None


def backend_of(tracer: Tracer) -> Any:
    """Without the wrappers of `torch.compile` and of DistributedDataParallel."""
    optimizer = _ddp_optimizer_of(tracer)
    outer = optimizer.backend_compile_fn if optimizer else tracer.output.compiler_fn
    backend = innermost_backend(outer)
    return getattr(backend, "compiler_fn", backend)


@functools.cache
def enter_backends_around_traces() -> None:
    """From now on a frame is traced inside its back end's `serried_tracing(tracer)`, if any."""
    usual = InstructionTranslator.run

    def run(tracer: Tracer) -> None:
        with getattr(backend_of(tracer), "serried_tracing", contextlib.nullcontext)(tracer):
            usual(tracer)

    InstructionTranslator.run = run  # type: ignore[method-assign, assignment]


@contextlib.contextmanager
def _replaced(owner: object, name: str, method: Callable[..., Any]) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, functools.partial(method, usual))
    try:
        yield
    finally:
        setattr(owner, name, usual)


def in_schema_order(operator: OpOverload, args: Sequence[Any], kwargs: Any) -> list[Any]:
    """An argument that was left out is None."""
    rest = operator._schema.arguments[len(args) :]
    return [*args, *((kwargs or {}).get(one.name) for one in rest)]


def intercepting(interceptor: Interceptor) -> contextlib.AbstractContextManager[None]:
    """Each ATen call of the present trace goes through the interceptor, also one inside another."""

    def dispatch(usual: Any, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = functools.partial(usual, operator, types, args, kwargs or {})
        if not isinstance(operator, OpOverload):
            return call()
        return interceptor(operator, in_schema_order(operator, args, kwargs), call)

    return _replaced(TracingContext.get().fake_mode, "dispatch", dispatch)


def rewriting(rewrite: Callable[..., Any]) -> contextlib.AbstractContextManager[None]:
    """AOTAutograd calls `rewrite(record, operator, ...)` where it would `record(operator, ...)`."""

    def call(usual: Any, mode: Any, operator: Any, is_early: bool, args: Any, kwargs: Any) -> Any:
        def record(operator: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
            return usual(mode, operator, is_early, args, kwargs)

        return rewrite(record, operator, *args, **kwargs)

    return _replaced(proxy_tensor, "proxy_call", call)


def rewriting_updates(rewrite: Callable[..., Any]) -> contextlib.AbstractContextManager[Any]:
    """Like `rewriting`, for operators that write, before AOTAutograd makes them pure."""
    usual = FunctionalTensorMode.__torch_dispatch__

    def dispatch(mode: Any, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def record(operator: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
            return usual(mode, operator, types, args, kwargs)

        writes = isinstance(operator, OpOverload) and operator._schema.is_mutable
        if not writes:
            return usual(mode, operator, types, args, kwargs)
        return rewrite(record, operator, *args, **(kwargs or {}))

    return mock.patch.object(FunctionalTensorMode, "__torch_dispatch__", dispatch)


@contextlib.contextmanager
def calls_of_graphs(tracer: Tracer) -> Iterator[list[Any]]:
    """Collects the instruction of the frame's new bytecode that calls the compiled graph."""
    calls: list[Any] = []

    def compile_and_call(usual: Any, *args: Any) -> Any:
        instructions, source = usual(*args)
        calls.extend(instructions[-1:])
        return instructions, source

    with _replaced(tracer.output, "compile_and_call_fx_graph", compile_and_call):
        yield calls
