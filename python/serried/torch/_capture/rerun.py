"""Runs a frame again from its start, with a graph break, if its compiled graph raises an error.

That is safe because Dynamo's code for a frame calls the graph before any other side effect, and a
graph undoes its updates if it raises. So it has then changed only the random generators.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from serried._errors import DataError
from serried.torch._capture.sites import Breaks, Sites, summary_of
from serried.torch._internals import Tracer, dynamo, graph_breaks, hooks


def can_rerun(tracer: Tracer) -> bool:
    """Not if Python's `random` draws for the graph, or an early part of it may update an input."""
    updates_early = hooks.may_be_cut(tracer) and dynamo.updated_inputs(dynamo.graph_of(tracer))
    return not (updates_early or dynamo.uses_python_random(tracer))


def undoing_draws(
    graph: Callable[..., Any], devices: Collection[torch.device]
) -> Callable[..., Any]:
    """If the graph raises, the generators of these devices are as they were before it."""
    owners = [
        (torch.get_device_module(d), [d]) if d.type != "cpu" else (torch, []) for d in devices
    ]

    def run(*inputs: Any) -> Any:
        states = [module.get_rng_state(*device) for module, device in owners]
        try:
            return graph(*inputs)
        except Exception:
            for state, (module, device) in zip(states, owners, strict=True):
                module.set_rng_state(state, *device)
            raise

    return run if devices else graph


def _call(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    return function(*arguments)


# Dynamo then starts at the frame of `function`, and does not inline it into this one.
dynamo.skip_code(_call.__code__)


class Rerun:
    """Handles the error of a graph. Its breaks are its own, so other calls keep the whole graph."""

    def __init__(self, sites: Sites, breaks: Breaks, backend_with: Callable[[Breaks], Any]) -> None:
        self._sites, self._breaks = sites, breaks.copy()
        compile_ = dynamo.optimize(backend_with(self._breaks), isolate_recompiles=True)
        self._call = compile_(_call)

    def __call__(self, error: BaseException, function: Any, arguments: Sequence[Any]) -> Any:
        if not isinstance(error, RuntimeError | ArithmeticError) or isinstance(error, DataError):
            raise error
        reason = f"the graph could not run whole with this size ({summary_of(error)})"
        self._breaks.add(self._sites.blamed_for(error), reason)
        try:
            return self._call(function, arguments)
        except graph_breaks.OperatorError as again:
            # The sizes really do not fit. The first error is better: it says where they come from.
            raise error from again
