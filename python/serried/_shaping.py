"""Operators that move elements about, and the matrix product."""

from collections.abc import Sequence

from serried import _arguments
from serried._arguments import Axis, Operand, Shape, sizes
from serried._dim import Size
from serried._tensor import Tensor, call_for_one, integers, operand, operands, optional


def reshape(x: Operand, /, shape: Shape) -> Tensor:
    """One size may be -1."""
    return call_for_one("reshape", operand(x), sizes(shape))


def broadcast_to(x: Operand, /, shape: Shape) -> Tensor:
    return call_for_one("broadcast_to", operand(x), sizes(shape))


def expand_dims(x: Operand, /, axis: int = 0) -> Tensor:
    return call_for_one("expand_dims", operand(x), axis)


def squeeze(x: Operand, /, axis: int | Sequence[int]) -> Tensor:
    return call_for_one("squeeze", operand(x), axis)


def permute_dims(x: Operand, /, axes: Sequence[int]) -> Tensor:
    return call_for_one("permute_dims", operand(x), axes)


def matrix_transpose(x: Operand, /) -> Tensor:
    return call_for_one("matrix_transpose", operand(x))


def flip(x: Operand, /, axis: Axis = None) -> Tensor:
    return call_for_one("flip", operand(x), axis)


def unfold(x: Operand, axis: int, size: Size, step: Size) -> Tensor:
    """The windows of `size` elements, `step` apart, along a new last axis. It is a view."""
    return call_for_one("unfold", operand(x), axis, *sizes([size, step]))


def concat(tensors: Sequence[Operand], /, axis: int = 0) -> Tensor:
    """Along a ragged axis, each row is the tensors' rows, one after another."""
    return call_for_one("concat", operands(tensors), axis)


def stack(tensors: Sequence[Operand], /, axis: int = 0) -> Tensor:
    return call_for_one("stack", operands(tensors), axis)


def repeat(
    x: Operand, repeats: Operand, /, axis: int | None = None, *, output_size: Size | None = None
) -> Tensor:
    """Repeats each entry of an axis, or of the flattened `x`. `output_size` is the repeats' sum."""
    x = operand(x)
    if output_size is None and isinstance(repeats, Size):
        if axis is None:
            output_size = x.size * repeats
        elif -x.ndim <= axis < x.ndim and x.shape[axis] is not None:
            output_size = x.shape[axis] * repeats
    return call_for_one("repeat", x, integers(repeats), axis, _arguments.size(output_size))


def take(x: Operand, indices: Operand, /, axis: int | None = None) -> Tensor:
    """Only a vector needs no axis."""
    return call_for_one("take", operand(x), integers(indices), axis)


def take_along_axis(
    x: Operand, indices: Operand, /, axis: int = -1, *, fill_value: Operand | None = None
) -> Tensor:
    """With a `fill_value`, an index that is out of range gives that, and no error."""
    return call_for_one(
        "take_along_axis", operand(x), integers(indices), axis, optional(fill_value)
    )


def index_add(x: Operand, indices: Operand, values: Operand, /, axis: int = 0) -> Tensor:
    """`x`, with each entry of `values` added at its index."""
    return call_for_one("index_add", operand(x), axis, integers(indices), operand(values), 1)


def index_copy(x: Operand, indices: Operand, values: Operand, /, axis: int = 0) -> Tensor:
    """`x`, with each entry of `values` put at its index. Where one repeats, the last stays."""
    return call_for_one("index_copy", operand(x), axis, integers(indices), operand(values))


def index_reduce(
    x: Operand,
    indices: Operand,
    values: Operand,
    /,
    reduce: str,
    axis: int = 0,
    *,
    include_self: bool = True,
) -> Tensor:
    """Like `index_add`, by "sum", "mean", "max", "min" or "prod"."""
    tensors = integers(indices), operand(values)
    return call_for_one("index_reduce", operand(x), axis, *tensors, reduce, include_self)


def matmul(x: Operand, y: Operand, /) -> Tensor:
    """`x` may be ragged, if `y` is a matrix or a vector."""
    return call_for_one("matmul", operand(x), operand(y))
