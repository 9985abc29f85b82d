"""Functions from functions: `compile`, and the derivatives."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from serried import _core
from serried._errors import Error
from serried._tensor import Tensor
from serried._trees import (
    Nesting,
    OnLeaves,
    flatten,
    flatten_results,
    is_argument,
    leaves_like,
    require_plain_values,
    unflatten,
)

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_MOST_NESTINGS = 256  # of one function's arguments, with the values that are no tensors


def _with_codegen(
    function: Callable[Parameters, Result], name: str
) -> Callable[Parameters, Result]:
    @functools.wraps(function)
    def traced(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        _core.prefer_codegen(name)
        return function(*args, **kwargs)

    return traced


def _new_cache(nesting: Nesting) -> _core.TraceCache:
    require_plain_values(nesting, "compile: an argument")
    return _core.TraceCache()


def compile(
    function: Callable[Parameters, Result], /, *, codegen: str | None = None
) -> Callable[Parameters, Result]:
    """Traces `function` when it is first called, and from then on runs it as fused kernels.

    Arguments and results may nest in tuples, lists, dicts and dataclasses. Tensors may change
    their sizes, and floats their values. For a new value of any other argument, the function is
    traced again. What it takes from elsewhere is fixed when it is traced. Many threads may call
    the result at once. `codegen` names a back end, by default the one in SERRIED_CODEGEN.
    """
    if codegen is not None:
        return compile(_with_codegen(function, _core.codegen_named(codegen)))
    on_tensors = _core.TraceCache()
    cache_for = functools.lru_cache(_MOST_NESTINGS)(_new_cache)
    untyped: Callable[..., Any] = function

    def trace_on_tensors(tensors: list[Tensor]) -> tuple[list[Tensor], Nesting]:
        return flatten_results(untyped(*tensors))

    def call_on_anything(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves, nesting = flatten((args, kwargs), is_argument)
        body = OnLeaves(function, nesting).with_nesting
        if _core.is_tracing():
            return body(leaves)
        try:
            cache = cache_for(nesting)
        except TypeError as error:
            raise Error(
                f"compile: an argument that is no tensor must be hashable ({error})"
            ) from None
        return cache.call(tuple(leaves), body)

    @functools.wraps(function)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        result = None if kwargs else on_tensors.call(args, trace_on_tensors)
        if result is None:
            result = call_on_anything(args, kwargs)
        return unflatten(*result) if type(result) is tuple else result

    return compiled


class _Differentiation:
    """One call of a function, with the tensors of the arguments at `argnums` as variables."""

    def __init__(
        self, argnums: int | Sequence[int], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.leaves, self.nesting = flatten((args, kwargs), is_argument)
        each = [flatten(argument, is_argument) for argument in args]
        starts = [0, *itertools.accumulate(len(leaves) for leaves, _ in each)]
        self._is_single = isinstance(argnums, int)
        chosen = [argnums] if isinstance(argnums, int) else list(argnums)
        self.numbers: list[int] = []
        for number in chosen:
            if not 0 <= number < len(args):
                raise Error(
                    f"grad: there is no argument {number} among {len(args)} positional ones"
                )
            if not each[number][0]:
                raise Error(f"grad: argument {number} has no tensor or float to differentiate by")
            self.numbers += range(starts[number], starts[number + 1])
        self._gradients = tuple, tuple(each[number][1] for number in chosen)

    def gradients(self, results: list[Tensor]) -> Any:
        gradients = unflatten(results[len(results) - len(self.numbers) :], self._gradients)
        return gradients[0] if self._is_single else gradients


def _giving_a_value(function: Callable[..., Any], has_aux: bool) -> Callable[..., Any]:
    def checked(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        is_pair = isinstance(result, tuple) and len(result) == 2
        if has_aux != is_pair or not isinstance(result[0] if is_pair else result, Tensor):
            wanted = (
                "a tensor and something else" if has_aux else "one tensor; or pass has_aux=True"
            )
            raise Error(
                f"grad: the function gave a {type(result).__name__}, but must give {wanted}"
            )
        return result

    return checked


def value_and_grad(
    function: Callable[..., Any], /, argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but gives the function's result and then the gradient."""

    @functools.wraps(function)
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call = _Differentiation(argnums, args, kwargs)
        body = OnLeaves(_giving_a_value(function, has_aux), call.nesting)
        results = _core.value_and_grad(body, call.numbers)(call.leaves)
        return unflatten(results, body.results), call.gradients(results)

    return differentiated


def grad(
    function: Callable[..., Any], /, argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """The gradient of a function that gives one float, by one argument or a tuple of several.

    It nests as that argument does. With `has_aux`, the function gives a second result, which comes
    back after the gradient. Each call traces the function, unless it is within `compile`.
    """

    @functools.wraps(function)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        if has_aux:
            (_, aux), gradients = value_and_grad(function, argnums, has_aux=True)(*args, **kwargs)
            return gradients, aux
        call = _Differentiation(argnums, args, kwargs)
        body = OnLeaves(_giving_a_value(function, False), call.nesting)
        return call.gradients(_core.grad(body, call.numbers)(call.leaves))

    return differentiated


def vjp(
    function: Callable[..., Any], /, *args: Any
) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """The result of a call, and a function from its cotangent to a tuple of the arguments'."""
    leaves, nesting = flatten((args, {}), is_argument)
    body = OnLeaves(function, nesting)
    results, pull = _core.vjp(body, leaves)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        by_argument, _ = unflatten(pull(leaves_like(cotangent, body.results)), nesting)
        return tuple(by_argument)

    return unflatten(results, body.results), pullback
