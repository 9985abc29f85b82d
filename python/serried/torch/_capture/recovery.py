"""Ends a graph at sizes from data where capturing them fails, so that no program is lost to it.

If the trace fails, the frame is traced again. If the graph fails, as when a size that PyTorch has
assumed not to be 1 is 1, that call of the frame runs again.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._dynamo import exc
from torch._dynamo.eval_frame import skip_code
from torch._higher_order_ops.effects import has_effects
from torch._ops import OpOverload
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

from serried._errors import DataError, NotCompiledError
from serried.torch._capture.sites import Breaks, Sites, summary_of
from serried.torch._internals.bytecode import can_rerun, catch_errors, undoing_draws
from serried.torch._internals.hooks import Tracer, calls_of_graphs, intercepting

# How Dynamo steers its own tracing, and breaks graphs by itself.
_SIGNALS = (exc.RestartAnalysis, exc.SkipFrame, exc.Unsupported, exc.UserError)


def _call(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    return function(*arguments)


skip_code(_call.__code__)


class _SecondCall:
    """Runs a frame whose graph has failed, with breaks that other calls are spared."""

    def __init__(self, sites: Sites, breaks: Breaks, backend_with: Callable[[Breaks], Any]) -> None:
        self._sites, self._breaks = sites, breaks.copy()
        compile_ = torch._dynamo.optimize(backend_with(self._breaks), isolate_recompiles=True)
        self._call = compile_(_call)

    def __call__(self, error: BaseException, function: Any, arguments: Sequence[Any]) -> Any:
        if not isinstance(error, RuntimeError | ArithmeticError) or isinstance(error, DataError):
            raise error
        reason = f"what PyTorch assumed of this size did not hold ({summary_of(error)})"
        self._breaks.add(self._sites.behind(error), reason)
        try:
            return self._call(function, arguments)
        except exc.TorchRuntimeError as again:
            # So the sizes do not fit after all, and the first error says where they come from.
            raise error from again


class Trace:
    """One attempt at one frame."""

    def __init__(self, tracer: Tracer, breaks: Breaks) -> None:
        self.sites = Sites(breaks)
        self._tracer = tracer
        self._drawing_devices: set[torch.device] = set()
        self._has_effects = False
        self.is_repeatable = False

    def watch(self, operator: OpOverload, args: Sequence[Any], call: Callable[[], Any]) -> Any:
        is_custom_effect = operator.namespace != "aten" and has_effects(operator)
        self._has_effects |= is_custom_effect or "c10d" in operator.namespace
        if torch.Tag.nondeterministic_seeded in operator.tags:
            self._drawing_devices |= {x.device for x in tree_leaves(args) if torch.is_tensor(x)}
            self._drawing_devices.add(torch.get_default_device())
        return self.sites.find(operator, args, call)

    def compile(
        self, backend: Any, module: GraphModule, inputs: Sequence[Any]
    ) -> Callable[..., Any]:
        with intercepting(self.sites.follow):
            graph: Callable[..., Any] = backend(module, inputs)
        self._has_effects |= any(has_effects(node.target) for node in module.graph.nodes)
        # Unlike a compiled graph, Dynamo's own updates its inputs as it goes, so cannot run again.
        if self.sites and graph == module.forward:
            raise RuntimeError("the graph would run uncompiled")
        self.is_repeatable = bool(self.sites) and not self._has_effects and can_rerun(self._tracer)
        return undoing_draws(graph, self._drawing_devices) if self.is_repeatable else graph


current_trace: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)


@contextlib.contextmanager
def recovering(
    tracer: Tracer, breaks: Breaks, backend_with: Callable[[Breaks], Any]
) -> Iterator[None]:
    trace = Trace(tracer, breaks)
    token = current_trace.set(trace)
    try:
        with intercepting(trace.watch), calls_of_graphs(tracer) as calls:
            yield
    except _SIGNALS:
        raise
    except Exception as error:
        cause = getattr(error, "inner_exception", error)
        if not trace.sites or isinstance(cause, NotCompiledError):
            raise
        reason = f"PyTorch cannot trace what follows from this size ({summary_of(cause)})"
        breaks.add(trace.sites.behind(cause), reason)
        # Of Dynamo's restarts, this one lets the next trace take another course.
        raise exc.UnspecializeRestartAnalysis(restart_reason=reason) from error
    finally:
        current_trace.reset(token)
    if trace.is_repeatable:
        catch_errors(tracer, calls[-1], _SecondCall(trace.sites, breaks, backend_with))
