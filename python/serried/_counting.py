"""Sorting, counting and pairing.

Where the size of a result depends on data, `size` cuts it, or pads it with `fill_value`.
"""

from typing import NamedTuple, cast

from serried._arguments import Operand
from serried._arguments import size as _size
from serried._dim import Size
from serried._tensor import (
    Ragged,
    Tensor,
    call,
    call_for_one,
    integers,
    operand,
    operands,
    optional,
)


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def sort(x: Operand, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """Always stable. NaN is the greatest value."""
    return call_for_one("sort", operand(x), axis, descending)


def argsort(
    x: Operand, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    return call_for_one("argsort", operand(x), axis, descending)


def searchsorted(table: Operand, values: Operand, /, *, side: str = "left") -> Tensor:
    """Where each value would go in a sorted vector."""
    return call_for_one("searchsorted", operand(table), operand(values), side)


def nonzero(x: Operand, /, *, size: Size | None = None, fill_value: int = 0) -> tuple[Tensor, ...]:
    """For each axis, the positions of the elements that are not zero, in order."""
    return call("nonzero", operand(x), _size(size), operand(fill_value))


def unique_values(x: Operand, /, *, size: Size | None = None, fill_value: Operand = 0) -> Tensor:
    """In ascending order."""
    return call_for_one("unique_values", operand(x), _size(size), operand(fill_value))


def unique_counts(
    x: Operand, /, *, size: Size | None = None, fill_value: Operand = 0
) -> UniqueCounts:
    return UniqueCounts(*call("unique_counts", operand(x), _size(size), operand(fill_value)))


def unique_inverse(
    x: Operand, /, *, size: Size | None = None, fill_value: Operand = 0
) -> UniqueInverse:
    return UniqueInverse(*call("unique_inverse", operand(x), _size(size), operand(fill_value)))


def bincount(x: Operand, /, weights: Operand | None = None, *, size: Size | None = None) -> Tensor:
    """How often each integer from 0 occurs, or its total weight. None may reach `size`."""
    return call_for_one("bincount", integers(x), optional(weights), _size(size))


def histogram(
    x: Operand, /, bins: Size, range: tuple[Operand, Operand], *, weights: Operand | None = None
) -> Tensor:
    """The count or the weight in each of `bins` of equal width. The last holds its upper edge too.

    The weights broadcast against `x`, so there may be one for each row.
    """
    low, high = operands(range)
    return call_for_one("histogram", operand(x), _size(bins), low, high, optional(weights))


def lengths(x: Operand, /, axis: int = 1) -> Tensor:
    """The length of each row of a ragged axis."""
    return call_for_one("lengths", operand(x), axis)


def positions(x: Operand, /, axis: int = 1) -> Ragged:
    """The place of each element in its row of a ragged axis."""
    return cast(Ragged, call_for_one("positions", operand(x), axis))


def combinations(
    x: Operand, n: int, /, axis: int = 1, *, output_size: Size | None = None
) -> tuple[Ragged, ...]:
    """All sets of `n` elements of each row, in lexical order, as one tensor for each member."""
    return call("combinations", operand(x), n, axis, _size(output_size))


def cartesian(
    x: Operand,
    y: Operand,
    /,
    axis: int = 1,
    *,
    nested: bool = False,
    output_size: Size | None = None,
) -> tuple[Ragged, ...]:
    """All pairs from the rows of two tensors. If `nested`, each element of `x` has a row."""
    return call("cartesian", operand(x), operand(y), axis, nested, _size(output_size))
