"""The arguments of operators that are not tensors, and the line of the user's that calls them."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from types import FrameType
from typing import Any, TypeAlias

from serried._core import DimHandle
from serried._dim import Size

Operand: TypeAlias = Any  # a Tensor, a number, a Dim, or whatever `asarray` takes
Axis: TypeAlias = int | Sequence[int] | None
Shape: TypeAlias = Size | Sequence[Size]

_PACKAGE = f"{PurePath(__file__).parent}{os.sep}"


def spelled_line(path: str | PurePath, line: object) -> str:
    """Such as "model.py:41". Bytes of the name that are not valid Unicode are escaped."""
    return f"{PurePath(path).name}:{line}".encode(errors="backslashreplace").decode()


def callers_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return "" if frame is None else spelled_line(frame.f_code.co_filename, frame.f_lineno)


def size(value: Size | None) -> DimHandle | None:
    """Passes an integer as a symbolic size, so that a new value needs no new code."""
    return None if value is None else DimHandle(value)


def sizes(shape: Shape) -> list[DimHandle]:
    return [DimHandle(value) for value in (shape if isinstance(shape, Iterable) else [shape])]
