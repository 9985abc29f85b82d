"""Sizes that are known only when a function is called, or only as formulas."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from serried import _core
from serried._core import DimHandle


def _arithmetic(name: str, *, reflected: bool = False) -> Any:
    def method(self: Dim, other: Any) -> Any:
        a, b = (other, self) if reflected else (self, other)
        if isinstance(other, int | Dim) and hasattr(DimHandle, name):
            return getattr(DimHandle(a), name)(DimHandle(b))
        if not isinstance(other, int | float | Dim):
            return NotImplemented
        return _core.apply(name, [_core.number(a), _core.number(b)], _core.Device.cpu)[0]

    return method


def _comparison(holds: Callable[[Any, Any], bool]) -> Any:
    def method(self: Dim, other: Any) -> Any:
        if isinstance(other, float | np.generic):
            return bool(holds(int(self), other))
        if not isinstance(other, int | Dim):
            return NotImplemented
        a, b = self._handle, DimHandle(other)
        if holds in (operator.eq, operator.ne):
            return a.equals(b) == (holds is operator.eq)
        if holds in (operator.le, operator.gt):
            return a.is_at_most(b) == (holds is operator.le)
        return b.is_at_most(a) == (holds is operator.ge)

    return method


class Dim:
    """A symbolic size. Shapes hold these while a function is traced, and in what `infer` gives.

    Under `compile`, integer arithmetic is free. `int`, `range` and `len` fix its value, and a
    comparison its outcome: the function is traced again for a call where that differs.
    """

    __slots__ = ("_handle",)
    _handle: DimHandle

    def __init__(self) -> None:
        raise TypeError("a Dim comes from the shape of a traced tensor, or from `infer`")

    @property
    def lower_bound(self) -> Size:
        """In terms of the sizes of the arguments."""
        return self._handle.lower_bound()

    @property
    def upper_bound(self) -> Size | None:
        """The same, or None if there is none."""
        return self._handle.upper_bound()

    def substitute(self, **sizes: int) -> Size:
        """With numbers in place of the sizes of these names."""
        return self._handle.substitute(sizes)

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", reflected=True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", reflected=True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", reflected=True)
    __floordiv__ = _arithmetic("floor_divide")
    __rfloordiv__ = _arithmetic("floor_divide", reflected=True)

    def __mod__(self, other: Size) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Any:
        return other - other // self * self

    def __neg__(self) -> Any:
        return 0 - self

    def __pow__(self, exponent: float) -> Any:
        if isinstance(exponent, int) and exponent >= 0:
            return 1 if exponent == 0 else self * self ** (exponent - 1)
        return _core.number(self) ** float(exponent)

    def __index__(self) -> int:
        return self._handle.value()

    def __bool__(self) -> bool:
        return not self._handle.equals(DimHandle(0))

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __le__, __lt__ = _comparison(operator.le), _comparison(operator.lt)
    __ge__, __gt__ = _comparison(operator.ge), _comparison(operator.gt)

    def __repr__(self) -> str:
        return repr(self._handle)


Size: TypeAlias = int | Dim
