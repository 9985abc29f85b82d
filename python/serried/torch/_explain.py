"""`explain`, which compiles a function and builds the report of `_report.py` from the results."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import starmap
from traceback import FrameSummary
from typing import Any

import torch

from serried._core import Origin
from serried.torch._analysis.sources import users_line
from serried.torch._aot.program import Compiled
from serried.torch._backend import Compiler
from serried.torch._capture.backend import Capturing, is_avoided_by_capturing
from serried.torch._capture.compile import options_of
from serried.torch._internals import dynamo, graph_breaks
from serried.torch._internals.pytree import tree_leaves
from serried.torch._options import Options
from serried.torch._report import (
    AtenCall,
    Explanation,
    GraphBreak,
    Kernel,
    Program,
    Refusal,
    Rewrite,
    Source,
)
from serried.torch._translation.host_calls import Role
from serried.torch._whole.backward import recording_backward_passes
from serried.torch._whole.detection import gradients_in
from serried.torch._whole.function import WholeFunction, fallback

_SPARSE = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc)
_ABOUT_SPARSE = (
    "PyTorch cannot trace a sparse tensor, so all work on it bypasses Serried; "
    "in place of an adjacency matrix, pass an edge_index"
)


def _source(origin: Origin) -> Source:
    return Source(origin.op, origin.location)


def _steps(compiled: Compiled, symbols: list[int]) -> Iterator[Kernel | AtenCall]:
    for step in compiled.executable.summarise(symbols):
        sources = tuple(dict.fromkeys(map(_source, step.origins)))
        if step.function is None:
            yield Kernel(
                step.description,
                sources,
                step.bytes_written,
                step.codegen,
                step.reason,
                step.split_by,
                tuple(step.schedules),
            )
        elif (call := compiled.calls[step.function]).role is not Role.BOOKKEEPING:
            yield AtenCall(sources[0], call.reason or None, call.role is Role.BY_COST)


def _programs(results: list[Compiled | Program]) -> Iterator[Program]:
    symbols: list[int] = []
    for result in results:
        if isinstance(result, Program):
            yield result
            continue
        # The backward pass has not run, and takes its sizes from the forward one before it.
        is_forward = result.name == "forward"
        symbols = result.caller.last_symbols if is_forward else symbols[: result.graph_symbols]
        refusals = dict.fromkeys(
            Refusal(_source(refusal.producer), _source(refusal.consumer), refusal.reason)
            for refusal in result.executable.refusals()
        )
        rewrites = (
            Rewrite(_source(origin), description, before, after)
            for origin, description, before, after in result.executable.rewrites(symbols)
        )
        yield Program(result.name, tuple(_steps(result, symbols)), tuple(refusals), tuple(rewrites))


def _graph_break(message: str, stack: list[FrameSummary]) -> GraphBreak:
    location = users_line([(frame.filename, frame.lineno) for frame in stack])
    reason = graph_breaks.reason_in(message)
    if "sparse Tensor" in reason:
        reason = _ABOUT_SPARSE
    return GraphBreak(location, reason, is_avoided_by_capturing(message))


def _failure(outcome: str, error: Exception) -> GraphBreak:
    found = _graph_break(str(error), getattr(error, "real_stack", None) or [])
    return GraphBreak(found.location, f"{outcome}: {found.reason}", avoidable=False)


def _backward_programs(
    compiler: Compiler, passes: Iterable[Callable[[], object]]
) -> tuple[list[Program], list[GraphBreak]]:
    """Runs the backward passes of a function that takes a gradient itself."""
    programs: list[Program] = []
    failures = []
    for run in passes:
        compiler.results.clear()
        # Many a function that is never trained has no second derivative.
        try:
            run()
        except RuntimeError as error:
            failures.append(_failure("its backward pass would fail", error))
        programs += (replace(one, name="backward") for one in _programs(compiler.results))
    return programs, failures


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Compiles a function or module, calls it once, and says what it became.

    If anything requires a gradient, the backward pass is included, but is not run. That of a
    function that takes a gradient itself is included only with `create_graph`, and runs once
    without changing any gradient. The result of `serried.torch.compile` is explained with its
    `codegen`, and its capture of sizes.
    """
    options = options_of(function)
    compiler = Compiler(Options.parse({"codegen": options and options.codegen}))
    backend = Capturing(compiler) if options else compiler
    # Isolated, so that explaining uses up none of the recompilations that the function is allowed.
    compile_ = dynamo.optimize(backend, isolate_recompiles=True)
    graph_breaks.retry_skipped_frames()
    earlier_breaks = len(graph_breaks.breaks_so_far())
    original = dynamo.uncompiled(function)
    usual, gradients = compile_(original), gradients_in(original) if options else None
    otherwise = fallback(original, usual, gradients) if gradients else usual
    whole = WholeFunction(original, otherwise, compiler)
    with recording_backward_passes() as backward_passes:
        (whole if gradients else usual)(*args, **kwargs)
    programs = [*_programs(compiler.results)]
    backward, failures = _backward_programs(compiler, backward_passes)
    failures = failures or [
        _failure("its backward pass runs uncompiled", one.failure)
        for one in whole.backwards
        if one.failure
    ]
    if whole.failure:
        runs = "in pieces" if otherwise is usual else "uncompiled"
        outcome = f"it takes a gradient but cannot be one graph, so it runs {runs}"
        failures.append(_failure(outcome, whole.failure))
    breaks = [*failures, *starmap(_graph_break, graph_breaks.breaks_so_far()[earlier_breaks:])]
    # Dynamo reports a function that it gives up on only the first time.
    is_sparse = any(getattr(x, "layout", None) in _SPARSE for x in tree_leaves((args, kwargs)))
    if is_sparse and all(found.reason != _ABOUT_SPARSE for found in breaks):
        breaks.append(GraphBreak("", _ABOUT_SPARSE, avoidable=False))
    return Explanation((*programs, *backward), tuple(dict.fromkeys(breaks)))
