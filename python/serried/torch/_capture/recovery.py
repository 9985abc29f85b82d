"""Breaks a graph where capturing a size fails, so that whatever `torch.compile` runs still runs.

If the trace fails, the frame is traced again. If the graph fails, as when a size that PyTorch has
assumed not to be 1 is 1, that call of the frame runs again.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from serried._errors import NotCompiledError
from serried.torch._capture.rerun import Rerun, can_rerun, undoing_draws
from serried.torch._capture.sites import Breaks, Sites, summary_of
from serried.torch._corrections.aliased_inputs import IS_RERUN_ON_ERROR
from serried.torch._internals import Tracer, bytecode, graph_breaks
from serried.torch._internals.fake import intercepting
from serried.torch._internals.operators import OpOverload, has_effects
from serried.torch._internals.pytree import tree_leaves


class Trace:
    """One attempt to trace a frame. It finds the sites, and whether a call can be run again."""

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
        # An uncompiled graph updates its inputs as it goes, and so could not be run again.
        # This error makes `recovering` break the graph at its sites instead.
        if self.sites and graph == module.forward:
            raise RuntimeError("the graph would run uncompiled")
        self.is_repeatable = bool(self.sites) and not self._has_effects and can_rerun(self._tracer)
        module.meta[IS_RERUN_ON_ERROR] = self.is_repeatable
        return undoing_draws(graph, self._drawing_devices) if self.is_repeatable else graph


current_trace: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)


@contextlib.contextmanager
def recovering(
    tracer: Tracer, breaks: Breaks, backend_with: Callable[[Breaks], Any]
) -> Iterator[None]:
    """Surrounds the trace of a frame. `backend_with` makes the back end for a rerun."""
    trace = Trace(tracer, breaks)
    token = current_trace.set(trace)
    try:
        with intercepting(trace.watch), bytecode.calls_of_graphs(tracer) as calls:
            yield
    except graph_breaks.CONTROL_FLOW:
        raise
    except Exception as error:
        cause = graph_breaks.cause_of(error)
        if not trace.sites or isinstance(cause, NotCompiledError):
            raise
        reason = f"PyTorch cannot trace what follows from this size ({summary_of(cause)})"
        breaks.add(trace.sites.blamed_for(cause), reason)
        raise graph_breaks.restart(reason) from error
    finally:
        current_trace.reset(token)
    if trace.is_repeatable:
        bytecode.catch_errors(tracer, calls[-1], Rerun(trace.sites, breaks, backend_with))
