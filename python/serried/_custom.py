"""Operators of the user's own."""

from collections.abc import Callable, Sequence
from typing import Any

from serried import _core
from serried._arguments import Operand, size
from serried._creation import asarray, zeros_like
from serried._dim import Size
from serried._dtypes import as_device
from serried._errors import Error
from serried._inspection import Spec
from serried._tensor import Tensor, operands

Callback = Callable[..., Any]


def _as_list(result: Any) -> Sequence[Any]:
    return result if isinstance(result, tuple | list) else [result]


def _one_or_tuple(tensors: list[Tensor]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def _on_lists(function: Callback) -> Callback:
    return lambda arguments: [asarray(result) for result in _as_list(function(*arguments))]


def _meta_rule(name: str, meta: Callback) -> Callback:
    def rule(arguments: list[Any]) -> list[Any]:
        results = _as_list(meta(*(Spec(*argument) for argument in arguments)))
        if not all(isinstance(result, Spec) for result in results):
            raise Error(f"{name}: a meta rule must give a Spec for each result")
        return [(result.dtype, result.shape) for result in results]

    return rule


def _derivative_rule(derivative: Callback) -> Callback:
    def rule(
        cotangents: list[Tensor], results: list[Tensor], arguments: list[Tensor]
    ) -> list[Tensor]:
        pulled = _as_list(derivative(_one_or_tuple(cotangents), _one_or_tuple(results), *arguments))
        if len(pulled) != len(arguments):
            raise Error(
                f"a derivative gave {len(pulled)} cotangents for {len(arguments)} arguments"
            )
        return [
            zeros_like(x) if g is None else asarray(g)
            for g, x in zip(pulled, arguments, strict=True)
        ]

    return rule


class CustomOperator:
    """An operator from tensors to one tensor or a tuple. It works under every transform.

    A derivative is called as ``derivative(cotangent, result, *arguments)``, and is written with
    operators. It gives a cotangent for each argument, or None for a zero.
    """

    _handle: _core.OperatorHandle

    def __init__(self, *_: Any, **__: Any) -> None:
        raise TypeError("make an operator with from_composition or from_kernel")

    @staticmethod
    def _of(handle: _core.OperatorHandle) -> "CustomOperator":
        made = object.__new__(CustomOperator)
        made._handle = handle
        return made

    @staticmethod
    def from_composition(
        name: str, composition: Callback, *, derivative: Callback | None = None
    ) -> "CustomOperator":
        """It has its meta rule, its code and, by default, its derivative from its operators."""
        rule = None if derivative is None else _derivative_rule(derivative)
        return CustomOperator._of(
            _core.OperatorHandle.from_composition(name, _on_lists(composition), rule)
        )

    @staticmethod
    def from_kernel(
        name: str,
        kernel: Callback,
        meta: Callback | None = None,
        *,
        derivative: Callback | None = None,
    ) -> "CustomOperator":
        """`kernel` gets tensors with data, and gives dense arrays of any library.

        `meta`, which is required, gets a `Spec` for each argument and gives one for each result.
        """
        return CustomOperator._of(
            _core.OperatorHandle.from_kernel(
                name,
                _on_lists(kernel),
                None if meta is None else _meta_rule(name, meta),
                None if derivative is None else _derivative_rule(derivative),
            )
        )

    def register_kernel(self, device: str, kernel: Callback) -> None:
        """From now on, `kernel` runs on that device. Its results must fit the definition."""
        self._handle.register_kernel(as_device(device), _on_lists(kernel))

    def __call__(self, *arguments: Operand) -> Any:
        return _one_or_tuple(self._handle(operands(arguments)))


def data_dependent_size(at_most: Size | None = None) -> Size:
    """In a meta rule, a size that only the kernel can tell."""
    return _core.data_dependent_size(size(at_most))


def dispatch_table() -> str:
    """For each operator and device, what runs."""
    return _core.dispatch_table()
