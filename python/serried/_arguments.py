"""From what users pass to what operators take."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

import serried
from serried import _core
from serried._core import Device, DimHandle, DType
from serried._dim import Dim, Size

if TYPE_CHECKING:
    from serried._tensor import Tensor

Operand: TypeAlias = Any  # a Tensor, a number, a Dim, or whatever `asarray` takes
Axis: TypeAlias = int | Sequence[int] | None
Shape: TypeAlias = Size | Sequence[Size]

_PACKAGE = f"{PurePath(__file__).parent}{os.sep}"


def spelled_line(path: str | PurePath, line: object) -> str:
    """The name of a file need not be valid Unicode, but a message must."""
    return f"{PurePath(path).name}:{line}".encode(errors="backslashreplace").decode()


def callers_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return "" if frame is None else spelled_line(frame.f_code.co_filename, frame.f_lineno)


def operand(x: Operand) -> Tensor:
    """A number stays one, and so does not widen a tensor's dtype."""
    if isinstance(x, serried.Tensor):
        return x
    if isinstance(x, np.bool_ | np.integer):
        x = x.item()
    is_number = isinstance(x, int | float | Dim) and not isinstance(x, np.floating)
    return _core.number(x) if is_number else serried.asarray(x)


def integers(x: Operand) -> Tensor:
    """An empty list is one of integers too."""
    is_empty_list = isinstance(x, list | tuple) and not x
    return serried.asarray(x, dtype=DType.i64) if is_empty_list else operand(x)


def optional(x: Operand | None) -> Tensor | None:
    return None if x is None else operand(x)


def operands(tensors: Iterable[Operand]) -> list[Tensor]:
    return [operand(x) for x in tensors]


def size(value: Size | None) -> DimHandle | None:
    """It may then change from call to call, without new code."""
    return None if value is None else DimHandle(value)


def sizes(shape: Shape) -> list[DimHandle]:
    return [DimHandle(value) for value in (shape if isinstance(shape, Iterable) else [shape])]


def call(name: str, *arguments: object) -> tuple[Any, ...]:
    return tuple(_core.apply(name, arguments, Device.cpu))


def call_for_one(name: str, *arguments: object, device: Device = Device.cpu) -> Tensor:
    return _core.apply(name, arguments, device)[0]
