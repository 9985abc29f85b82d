"""The back end that ``torch.compile(backend="serried")`` finds."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import GlobalStateSource
from torch._guards import Guard
from torch.fx import GraphModule

from serried.torch._aot import AotCompiler
from serried.torch._corrections import bound_masked_select_by_its_broadcast_size
from serried.torch._options import Options

bound_masked_select_by_its_broadcast_size()


class Compiler:
    """Compiles what Dynamo hands over, and keeps the results for `explain`."""

    def __init__(self, options: Options) -> None:
        self._aot = AotCompiler(options)
        self.results = self._aot.results

    def __call__(self, module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        # Or a dual tensor would reach a program for plain ones, and lose its tangent.
        install_guard(Guard(GlobalStateSource(), GuardBuilder.DUAL_LEVEL))
        return self._aot(module, inputs)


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
