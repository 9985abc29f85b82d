"""Sizes that are known only when a function is called, or only as formulas."""

from __future__ import annotations

from typing import Any, TypeAlias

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


class Dim:
    """A symbolic size. Shapes hold these while a function is traced, and in what `infer` gives.

    Under `compile`, arithmetic on one is free. `int`, `range` and `len` fix its value, and a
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

    def __neg__(self) -> Any:
        return 0 - self

    def __pow__(self, exponent: float) -> Any:
        if isinstance(exponent, int) and exponent >= 0:
            return 1 if exponent == 0 else self * self ** (exponent - 1)
        return _core.number(self) ** float(exponent)

    def __index__(self) -> int:
        return self._handle.value()

    def __bool__(self) -> bool:
        return self != 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, int | Dim):
            return NotImplemented
        return self._handle.equals(DimHandle(other))

    def __le__(self, other: Size) -> bool:
        if not isinstance(other, int | Dim):
            return NotImplemented
        return self._handle.is_at_most(DimHandle(other))

    def __ge__(self, other: Size) -> bool:
        if not isinstance(other, int | Dim):
            return NotImplemented
        return DimHandle(other).is_at_most(self._handle)

    def __lt__(self, other: Size) -> bool:
        return not self >= other if isinstance(other, int | Dim) else NotImplemented

    def __gt__(self, other: Size) -> bool:
        return not self <= other if isinstance(other, int | Dim) else NotImplemented

    def __repr__(self) -> str:
        return repr(self._handle)


Size: TypeAlias = int | Dim
