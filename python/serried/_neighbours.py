"""Pairs of points that lie close together."""

from typing import NamedTuple, cast

import serried as sr
from serried._arguments import Operand
from serried._arguments import size as _size
from serried._dim import Size
from serried._tensor import Ragged, call, call_for_one, operand, optional


class Neighbours(NamedTuple):
    """Each has a row for each point, or for each query."""

    indices: Ragged  # among the points of all sets together
    shifts: Ragged  # how often each vector of the cell is added to the neighbour
    vectors: Ragged  # from the row's point to the neighbour, after that shift


def _in_float64(x: Operand | None) -> Operand | None:
    """Python's floats keep their digits, where the library would usually take them as float32."""
    return sr.asarray(x, dtype=sr.float64) if isinstance(x, list | tuple) else optional(x)


def neighbours(
    points: Operand,
    cutoff: Operand,
    /,
    *,
    cell: Operand | None = None,
    periodic: Operand | None = None,
    queries: Operand | None = None,
) -> Neighbours:
    """For each point, the others of its set that are less than `cutoff` away.

    `points` is `[points, 3]`, or `[sets, ragged, 3]`. `cell` has a vector in each row, and
    `periodic` says which of those repeat the set; by default all do. Either may be given for each
    set. With `queries`, the rows are theirs.
    """
    given = (
        _in_float64(points),
        operand(cutoff),
        _in_float64(cell),
        optional(periodic),
        _in_float64(queries),
    )
    return Neighbours(*call("neighbours", *given))


def nearest_neighbours(points: Operand, k: Size, /, *, queries: Operand | None = None) -> Ragged:
    """For each point, the indices of up to `k` others of its set, nearest first."""
    found = call_for_one("nearest_neighbours", _in_float64(points), _size(k), _in_float64(queries))
    return cast(Ragged, found)
