"""The back end that ``torch.compile(backend="serried")`` finds."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import GlobalStateSource
from torch._guards import Guard
from torch.fx import GraphModule

from serried._errors import NotCompiledError
from serried.torch._analysis import fx
from serried.torch._aot.compiler import AotCompiler
from serried.torch._corrections.aliased_results import (
    why_view_is_mistraced,
    without_returned_inputs,
)
from serried.torch._corrections.apply import (
    bound_masked_select_by_its_broadcast_size,
    corrected_for_aot,
    corrected_for_dynamo,
)
from serried.torch._corrections.integers import hold_to_64_bits
from serried.torch._corrections.writes import watching_writes, why_write_is_mistraced
from serried.torch._internals.graph_breaks import reporting_skips
from serried.torch._internals.hooks import Tracer, enter_backends_around_traces
from serried.torch._options import Options
from serried.torch._report import AtenCall, Source

bound_masked_select_by_its_broadcast_size()
enter_backends_around_traces()


@contextlib.contextmanager
def tracing(tracer: Tracer) -> Iterator[None]:
    """Surrounds Dynamo's trace of each frame for Serried."""
    with reporting_skips(tracer), corrected_for_dynamo(), watching_writes():
        yield


class Compiler:
    """Compiles what Dynamo hands over, and keeps the results for `explain`."""

    serried_tracing = staticmethod(tracing)

    def __init__(self, options: Options) -> None:
        self._strict = options.strict
        self._aot = AotCompiler(options)
        self.results = self._aot.results

    def __call__(self, module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        # Or a dual tensor would reach a program for plain ones, and lose its tangent.
        install_guard(Guard(GlobalStateSource(), GuardBuilder.DUAL_LEVEL))
        if not hold_to_64_bits(module):
            return self._leave_to_python(module, "the graph computes with integers beyond 64 bits")
        if reason := why_write_is_mistraced() or why_view_is_mistraced(module):
            return self._leave_to_python(module, reason)
        with corrected_for_aot():
            return without_returned_inputs(self._aot, module, inputs)

    def _leave_to_python(self, module: GraphModule, reason: str) -> Callable[..., Any]:
        if self._strict:
            raise NotCompiledError(reason)
        sources = [
            Source(getattr(node.target, "__name__", str(node.target)), fx.location_of(node))
            for node in module.graph.nodes
            if node.op.startswith("call") and torch.is_tensor(node.meta.get("example_value"))
        ]
        self.results.append([AtenCall(source, reason) for source in sources])
        return module.forward


@dataclasses.dataclass(frozen=True)
class Backend:
    """Equal options make equal back ends, among which Dynamo shares what it has compiled."""

    options: Options

    def __call__(self, module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        return Compiler(self.options)(module, inputs)


def backend(
    module: GraphModule,
    inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,  # Inductor's modes have no meaning here
) -> Callable[..., Any]:
    return Compiler(Options.parse(options))(module, inputs)


backend.serried_tracing = tracing  # type: ignore[attr-defined]
