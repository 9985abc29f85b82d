"""A function as one graph for each set of guesses that its calls have needed."""

import itertools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch

from serried._errors import NotCompiledError
from serried.torch._internals import dynamo, extensions, graph_breaks
from serried.torch._options import Options
from serried.torch._whole.backend import GraphCompiler, WholeBackend
from serried.torch._whole.detection import Gradients
from serried.torch._whole.guesses import WrongGuessError
from serried.torch._whole.histories import HistoryError

_MOST_VARIANTS = 8
# A bad call should not end a function's time as one graph, but each failed trace takes long.
_MOST_FAILURES = 4

_numbers = itertools.count()


def _entry_to(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Dynamo keeps its graphs with a code object, and the sizes that change with a name."""

    def entry(args: Any, kwargs: Any) -> Any:
        return function(*args, **kwargs)

    code = entry.__code__.replace(co_name=name)
    return FunctionType(code, entry.__globals__, closure=entry.__closure__)


def fallback(
    function: Callable[..., Any],
    in_pieces: Callable[..., Any],
    gradients: Gradients,
    options: Options | None = None,
) -> Callable[..., Any] | None:
    """What may run if it cannot be one graph. A compiled piece cannot be differentiated twice."""
    if gradients is not Gradients.DIFFERENTIABLE:
        return in_pieces
    return None if options and options.strict else function


class WholeFunction:
    """Calls `otherwise`, if any, where `function` cannot be one graph. `failure` then says why."""

    def __init__(
        self,
        function: Callable[..., Any],
        otherwise: Callable[..., Any] | None,
        compile_graph: GraphCompiler,
        dynamic: bool | None = None,
        options: Options | None = None,
    ) -> None:
        def compile_backward(gradients: Callable[..., Any]) -> WholeFunction:
            uncompiled = fallback(gradients, gradients, Gradients.DIFFERENTIABLE, options)
            free = None if dynamic else dynamic  # its numbers name inputs, and never change
            self.backwards.append(
                WholeFunction(gradients, uncompiled, compile_graph, free, options)
            )
            self.backwards[-1].is_backward = True
            return self.backwards[-1]

        self._function, self._otherwise, self._dynamic = function, otherwise, dynamic
        self._backend = WholeBackend(
            compile_graph, compile_backward, expects_changes=dynamic is None
        )
        self.backwards: list[WholeFunction] = []
        self._name = f"whole_{next(_numbers)}"
        self._variants: list[Callable[..., Any]] = []  # the one that served last comes first
        self._failures = 0
        self.is_backward = False
        self.failure: Exception | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return self._function(*args, **kwargs)
        if self._failures < (_MOST_FAILURES if self._variants else 1):
            try:
                return self._run(args, kwargs)
            except HistoryError as error:
                self.failure = error.with_traceback(None)
            except (WrongGuessError, *extensions.TRACE_ERRORS) as error:
                if isinstance(graph_breaks.cause_of(error), NotCompiledError):
                    raise
                self._failures += 1
                self.failure = graph_breaks.cause_of(error).with_traceback(None)
        if self._otherwise is None:
            what = "the backward pass of the function" if self.is_backward else "the function"
            reason = graph_breaks.reason_in(str(self.failure))
            raise NotCompiledError(
                f"{what} takes a gradient, but cannot be one graph: {reason}"
            ) from self.failure
        return self._otherwise(*args, **kwargs)

    def _run(self, args: Any, kwargs: Any) -> Any:
        known = self._variants
        for place in range(min(len(known) + 1, _MOST_VARIANTS)):
            variant = known[place] if place < len(known) else self._new_variant()
            try:
                result = variant(args, kwargs)
            except WrongGuessError:
                continue
            self._variants = [variant, *known[:place], *known[place + 1 :]]
            return result
        raise WrongGuessError(f"it branches on data in more than {_MOST_VARIANTS} ways, or fails")

    def _new_variant(self) -> Any:
        compile_ = dynamo.optimize(self._backend, nopython=True, dynamic=self._dynamic)
        return compile_(_entry_to(self._function, self._name))
