from collections.abc import Callable, Iterator
from typing import Any

import torch

from serried._core import Origin
from serried.torch._aten_calls import Role
from serried.torch._backend import Compiler, Options
from serried.torch._program import Compiled
from serried.torch._report import AtenCall, Explanation, Kernel, Program, Refusal, Source


def _source(origin: Origin) -> Source:
    return Source(origin.op, origin.location)


def _steps(compiled: Compiled, symbols: list[int]) -> Iterator[Kernel | AtenCall]:
    for step in compiled.executable.summarise(symbols):
        sources = tuple(dict.fromkeys(map(_source, step.origins)))
        if step.function is None:
            yield Kernel(step.description, sources, step.bytes_written)
        elif (call := compiled.calls[step.function]).role is not Role.BOOKKEEPING:
            yield AtenCall(sources[0], call.reason or None)


def _programs(results: list[Compiled | list[AtenCall]]) -> Iterator[Program]:
    symbols: list[int] = []
    for result in results:
        if isinstance(result, list):
            yield Program("uncompiled", tuple(result), ())
            continue
        # The backward pass has not run, and takes its sizes from the forward one before it.
        symbols = (
            result.last_symbols if result.name == "forward" else symbols[: result.graph_symbols]
        )
        refusals = dict.fromkeys(
            Refusal(_source(refusal.producer), _source(refusal.consumer), refusal.reason)
            for refusal in result.executable.refusals()
        )
        yield Program(result.name, tuple(_steps(result, symbols)), tuple(refusals))


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Compiles a function or module, calls it once, and says what it became.

    The backward pass is included if an input requires a gradient, but is not run.
    """
    compiler = Compiler(Options())
    function = getattr(function, "_orig_mod", function)
    # Isolated, so that explaining uses up none of the recompilations that the function is allowed.
    settings: dict[str, Any] = {"backend": compiler, "isolate_recompiles": True}
    torch.compile(function, **settings)(*args, **kwargs)
    return Explanation(tuple(_programs(compiler.results)))
