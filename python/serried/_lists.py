"""From Python's lists and iterators, and the arrays within them, to tensors."""

from __future__ import annotations

import contextlib
import itertools
import sys
from array import array as TypedList
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serried as sr
from serried import _core
from serried._core import DType
from serried._dim import Dim
from serried._dtypes import FLOATS, INTEGERS, NAMES, require_fit
from serried._errors import DataDependentError, Error
from serried._exchange import from_numpy, is_array, require_unmasked

_NUMBERS = frozenset({bool, int, float, *np.sctypeDict.values()})


def _imported(x: Any) -> Any:
    """Iterating over another library's array would lose its dtype, and NumPy its nulls."""
    try:
        return sr.asarray(x)
    except Error:
        # These have no dtype in Serried, but their values fit in one.
        with contextlib.suppress(TypeError, ValueError):
            array = np.asarray(x)
            if array.dtype.kind == "u" or array.size == 0:
                return array
        raise


def _rows_of(x: sr.Tensor) -> list[Any]:
    return [_rows_of(row) for row in x] if x.ragged_rank > 0 else list(x._as_numpy())


def _items_of(x: Iterable[Any], depth: int, copies: bool) -> list[Any]:
    """An iterator may fill one buffer again for each item, so what it gives is copied."""
    return [_listed(item, depth, copies or not isinstance(x, list | tuple)) for item in x]


def _listed(x: Any, depth: int = 0, copies: bool = False) -> Any:
    """As nested lists of numbers, NumPy arrays and dense tensors.

    An iterator is read to its end before the one around it moves on, as `groupby` needs.
    """
    if type(x) in (list, tuple) and _NUMBERS.issuperset(map(type, x)):
        return x[:] if copies else x
    if depth > _core.MOST_AXES:
        raise Error(f"the lists nest beyond Serried's limit of {_core.MOST_AXES} axes")
    if x is None:
        raise Error("an element is None, and Serried has no nulls; fill or drop them first")
    if isinstance(x, np.ndarray):
        require_unmasked(x)
        if x.dtype == object:
            return _listed(x.tolist(), depth, copies)
        return np.array(x) if copies else np.asarray(x)
    if is_array(x):
        if not isinstance(x, sr.Tensor):
            x = _imported(x)
            if copies and not isinstance(x, sr.Ragged):
                x = x.copy() if isinstance(x, np.ndarray) else sr.from_dlpack(x, copy=True)
        return _rows_of(x) if isinstance(x, sr.Ragged) else x
    if isinstance(x, int | np.generic | str | bytes | Mapping | Set):
        return x
    if hasattr(x, "__array__") or isinstance(x, TypedList | memoryview | bytearray):
        return _listed(np.asanyarray(x), depth, copies)
    return _items_of(x, depth + 1, copies) if isinstance(x, Iterable) else x


def _samples(x: Any) -> Iterator[Any]:
    """The arrays in nested lists, and at least one number of each type."""
    if not isinstance(x, list | tuple):
        yield x
        return
    by_type = dict(zip(map(type, x), x, strict=True))
    for item in by_type.values() if _NUMBERS.issuperset(by_type) else x:
        yield from _samples(item)


def _is_float64(item: Any) -> bool:
    """By a dtype of its own, as a Python float has none."""
    if isinstance(item, sr.Tensor):
        return item.dtype is DType.f64 and not item._handle.is_number
    return type(item) is not float and np.asarray(item).dtype.type is np.float64


def _has_wide_integers(item: Any) -> bool:
    """Whether it is an array of integers that float32 might round."""
    return isinstance(item, np.ndarray) and item.dtype.kind in "iu" and item.itemsize > 2


def _stacked(x: Any, dtype: DType | None) -> sr.Tensor:
    """Of lists that hold traced values or sizes."""
    if dtype is None and any(map(_is_float64, _samples(x))):
        dtype = DType.f64
    return sr.stack([sr.asarray(item, dtype=dtype) for item in x])


def _joined(join: Callable[..., NDArray[Any]], x: Any, dtype: DType | None) -> sr.Tensor:
    """NumPy's `join` makes one array of `x`, but may choose a dtype that changes its values."""
    try:
        array = join(x)
    except DataDependentError:
        return _stacked(x, dtype)
    except ValueError as error:
        raise Error(
            "the lists differ in length, or nest too deeply; `Ragged.from_lists` takes the former"
        ) from error
    samples = list(_samples(x))
    if any(isinstance(item, Dim) for item in samples):
        return _stacked(x, dtype)
    if array.dtype == object:
        for item in samples:
            if np.asarray(item).dtype == object and not isinstance(item, int):
                raise Error(f"the type {type(item).__name__} is neither a number nor a list")
        if dtype not in FLOATS:
            raise Error("an integer does not fit in 64 bits")
        array = array.astype(np.float64)
    if dtype in INTEGERS and array.dtype.kind == "f" and array.size > 0:
        require_fit(array.min().item(), array.max().item(), dtype)
        array = join(x, dtype=NAMES[dtype])  # as floats, large integers were rounded
    if dtype is None and array.dtype == np.float64:
        if samples and all(np.asarray(item).dtype.kind != "f" for item in samples):
            raise Error("some of the integers need uint64, which Serried lacks")
        if not any(_is_float64(item) or _has_wide_integers(item) for item in samples):
            array = array.astype(np.float32)
    return sr.asarray(from_numpy(array, dtype), dtype=dtype)


def dense_of(x: Any, dtype: DType | None) -> sr.Tensor:
    return _joined(np.asarray, _listed(x), dtype)


def _as_row(row: Any) -> Any:
    if isinstance(row, str) or not hasattr(row, "__len__") or getattr(row, "ndim", 1) == 0:
        raise Error("from_lists: numbers and lists are mixed on one level, or there are no rows")
    row = row._as_numpy() if isinstance(row, sr.Tensor) else row
    if isinstance(row, np.ndarray) and row.dtype.kind == "u" and row.itemsize > 1:
        return row.astype(np.int64) if np.all(row < 2**63) else row
    return row


def _ragged_of(rows: list[Any], dtype: DType | None, ragged_rank: int | None) -> sr.Ragged:
    if rows and all(isinstance(row, sr.Tensor) and row.dtype is DType.bf16 for row in rows):
        dtype = dtype or DType.bf16  # which NumPy lacks
    rows = [_as_row(row) for row in rows]
    # The dtype of an empty row is often an accident, and must not promote the others.
    telling = [row for row in rows if len(row)] or [row for row in rows if hasattr(row, "dtype")]
    if telling and ragged_rank in (None, 1) and all(type(row) is np.ndarray for row in telling):
        if len({row.shape[1:] for row in telling}) > 1:
            raise Error("from_lists: the arrays differ in shape beyond their first axis")
        values = _joined(partial(np.concatenate, casting="unsafe"), telling, dtype)
    else:
        items = [*itertools.chain.from_iterable(rows)]
        nests = not {list, tuple}.isdisjoint(map(type, items))
        if nests if ragged_rank is None else ragged_rank > 1:
            values = _ragged_of(items, dtype, ragged_rank and ragged_rank - 1)
        else:
            values = dense_of(items, dtype)
    return sr.Ragged.from_lengths(values, [len(row) for row in rows])


def _joined_by_pytorch(rows: Iterable[Any]) -> Any:
    """Its tensors of one dtype as one row, or None. To import each takes ten times as long."""
    torch: Any = sys.modules.get("torch")
    if not torch or not isinstance(rows, list | tuple) or {*map(type, rows)} != {torch.Tensor}:
        return None
    try:
        return torch.cat(rows) if len({row.dtype for row in rows}) == 1 else None
    except RuntimeError:  # the rows do not fit together, which the usual path explains
        return None


def ragged_of(rows: Iterable[Any], dtype: DType | None, ragged_rank: int | None) -> sr.Ragged:
    if ragged_rank is not None and not 1 <= ragged_rank < _core.MOST_AXES:
        raise Error(
            f"from_lists: the ragged rank must be at least 1, and below Serried's limit of "
            f"{_core.MOST_AXES} axes, not {ragged_rank}"
        )
    if ragged_rank in (None, 1) and (joined := _joined_by_pytorch(rows)) is not None:
        values = _ragged_of([_listed(joined)], dtype, ragged_rank).values
        return sr.Ragged.from_lengths(values, [row.shape[0] for row in rows])
    return _ragged_of(_items_of(rows, 1, False), dtype, ragged_rank)
