"""FBGEMM's jagged operators, with the same names and signatures, and no need for FBGEMM.

Values are ``[total, ...]``, with one vector of offsets for each jagged level. What a greatest
length cuts off has no effect, and gets a zero result and a zero gradient. Each function works
eagerly, on meta and fake tensors and under autograd, and fuses when Serried compiles it.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from serried._errors import DataDependentError, Error
from serried.torch._internals.operators import assert_size, assert_tensor
from serried.torch._rules import rows as _rows

__all__ = [
    "asynchronous_batched_complete_cumsum",
    "asynchronous_complete_cumsum",
    "asynchronous_exclusive_cumsum",
    "asynchronous_inclusive_cumsum",
    "batched_dense_vec_jagged_2d_mul",
    "dense_to_jagged",
    "invert_permute",
    "jagged_1d_to_dense",
    "jagged_2d_to_dense",
    "jagged_dense_bmm",
    "jagged_dense_dense_elementwise_add_jagged_output",
    "jagged_dense_elementwise_add",
    "jagged_dense_elementwise_add_jagged_output",
    "jagged_dense_elementwise_mul",
    "jagged_jagged_bmm",
    "jagged_softmax",
    "jagged_to_padded_dense",
    "lengths_range",
    "offsets_range",
    "pack_segments",
    "segment_sum_csr",
]


def _require_rank(name: str, x: Tensor, *ranks: int) -> None:
    if x.dim() not in ranks:
        raise Error(f"{name} must have rank {' or '.join(map(str, ranks))}, but has {x.dim()}")


def _total_of(offsets: Tensor, operator: str, parameter: str) -> int:
    _require_rank("the offsets", offsets, 1)
    if offsets.is_meta:
        raise DataDependentError(
            f"{operator}: the number of elements depends on data, which the meta device lacks; "
            f"pass {parameter}"
        )
    total: int = offsets[-1].item()  # type: ignore[assignment]
    assert_size(total >= 0, lambda: "the number of elements must not be negative")
    return total


def _require_alike(x_values: Tensor, x_offsets: Sequence[Tensor], y: Tensor) -> None:
    if x_values.shape[1:] != y.shape[len(x_offsets) + 1 :]:
        raise Error(
            f"values of shape {list(x_values.shape)} with {len(x_offsets)} jagged "
            f"levels do not fit a dense tensor of shape {list(y.shape)}"
        )


def _as_jagged(y: Tensor, x_values: Tensor, x_offsets: Sequence[Tensor]) -> Tensor:
    _require_alike(x_values, x_offsets, y)
    return _rows.to_jagged(y, x_offsets, x_values.shape[0])


# Offsets


def asynchronous_complete_cumsum(t_in: Tensor) -> Tensor:
    """``[a, b]`` gives ``[0, a, a + b]``, in the same dtype; a matrix does so row by row."""
    _require_rank("t_in", t_in, 1, 2)
    return torch.constant_pad_nd(t_in.cumsum(-1, dtype=t_in.dtype), (1, 0))


def asynchronous_batched_complete_cumsum(values: Tensor) -> Tensor:
    """The complete cumulative sum of each row of a matrix."""
    _require_rank("values", values, 2)
    return asynchronous_complete_cumsum(values)


def asynchronous_inclusive_cumsum(t_in: Tensor) -> Tensor:
    """``[a, b]`` gives ``[a, a + b]``, over all elements, in the same shape and dtype."""
    return t_in.flatten().cumsum(0, dtype=t_in.dtype).view(t_in.shape)


def asynchronous_exclusive_cumsum(t_in: Tensor) -> Tensor:
    """``[a, b]`` gives ``[0, a]``, over all elements, in the same shape and dtype."""
    return asynchronous_complete_cumsum(t_in.flatten())[:-1].view(t_in.shape)


def offsets_range(offsets: Tensor, range_size: int) -> Tensor:
    """The place of each of `range_size` elements in its row. `offsets` has each row's start."""
    _require_rank("offsets", offsets, 1)
    bounds = torch.cat([offsets, offsets.new_full((1,), range_size)])
    positions = torch.arange(range_size, dtype=offsets.dtype, device=offsets.device)
    return positions - _rows.row_spread(offsets, bounds, range_size)


def lengths_range(t_in: Tensor, shape: Sequence[int] | None = None) -> Tensor:
    """``[2, 3]`` gives ``[0, 1, 0, 1, 2]``. The product of `shape` is the sum of the lengths."""
    _require_rank("t_in", t_in, 1)
    offsets = asynchronous_complete_cumsum(t_in)
    total = _total_of(offsets, "lengths_range", "shape") if shape is None else math.prod(shape)
    assert_tensor(offsets[-1] == total, "the lengths do not fill the shape")
    positions = torch.arange(total, dtype=t_in.dtype, device=t_in.device)
    return positions - _rows.row_spread(offsets[:-1], offsets, total)


def invert_permute(permute: Tensor) -> Tensor:
    """The permutation that undoes this one."""
    _require_rank("permute", permute, 1)
    positions = torch.arange(permute.shape[0], dtype=permute.dtype, device=permute.device)
    inverse = torch.full_like(permute, -1).scatter_reduce(0, permute, positions, "amax")
    assert_tensor((inverse >= 0).all(), "a permutation must not repeat a value")
    return inverse


# Padding


def jagged_to_padded_dense(
    values: Tensor,
    offsets: Sequence[Tensor],
    max_lengths: Sequence[int],
    padding_value: float = 0.0,
) -> Tensor:
    """``[total, ...]`` gives ``[rows, *max_lengths, ...]``."""
    return _rows.to_padded(values, offsets, max_lengths, float(padding_value))


def jagged_1d_to_dense(
    values: Tensor, offsets: Tensor, max_sequence_length: int, padding_value: int
) -> Tensor:
    """``[total]`` gives ``[rows, max_sequence_length]``."""
    _require_rank("values", values, 1)
    if float(padding_value) == padding_value:
        return jagged_to_padded_dense(values, [offsets], [max_sequence_length], padding_value)
    padded = jagged_to_padded_dense(values, [offsets], [max_sequence_length])
    places = torch.arange(max_sequence_length, device=values.device)
    return padded.where(places < offsets.diff()[:, None], padding_value)


def jagged_2d_to_dense(values: Tensor, offsets: Tensor, max_sequence_length: int) -> Tensor:
    """``[total, D]`` gives ``[rows, max_sequence_length, D]``, padded with zeros."""
    _require_rank("values", values, 2)
    return jagged_to_padded_dense(values, [offsets], [max_sequence_length])


def dense_to_jagged(
    dense: Tensor, x_offsets: Sequence[Tensor], total_L: int | None = None
) -> tuple[Tensor, list[Tensor]]:
    """The values of a padded tensor, and the offsets. `total_L` is the last offset by default."""
    total = _total_of(x_offsets[-1], "dense_to_jagged", "total_L") if total_L is None else total_L
    return _rows.to_jagged(dense, x_offsets, total), list(x_offsets)


def pack_segments(t_in: Tensor, lengths: Tensor, max_length: int) -> Tensor:
    """``[total, ...]`` gives ``[rows, max_length, ...]``. The lengths must add up to the total."""
    _require_rank("lengths", lengths, 1)
    offsets = asynchronous_complete_cumsum(lengths.long())
    is_whole = offsets[-1] == t_in.shape[0]
    assert_tensor(is_whole, "the lengths must add up to the number of elements")
    return jagged_to_padded_dense(t_in, [offsets], [max_length])


# Elementwise


def jagged_dense_elementwise_add(
    x_values: Tensor, x_offsets: Sequence[Tensor], y: Tensor
) -> Tensor:
    """The sum, padded like `y`."""
    _require_alike(x_values, x_offsets, y)
    _require_rank("the offsets", x_offsets[0], 1)
    if (rows := x_offsets[0].shape[0] - 1) != y.shape[0]:
        raise Error(f"the offsets have {rows} rows, but y has {y.shape[0]}")
    return jagged_to_padded_dense(x_values, x_offsets, y.shape[1 : len(x_offsets) + 1]) + y


def jagged_dense_elementwise_add_jagged_output(
    x_values: Tensor, x_offsets: Sequence[Tensor], y: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """The values of the sum, and the offsets. Past its end, `y` is zero."""
    return x_values + _as_jagged(y, x_values, x_offsets), list(x_offsets)


def jagged_dense_dense_elementwise_add_jagged_output(
    x_values: Tensor, x_offsets: Sequence[Tensor], y_0: Tensor, y_1: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """The values of the sum of all three, and the offsets."""
    first, second = _as_jagged(y_0, x_values, x_offsets), _as_jagged(y_1, x_values, x_offsets)
    return x_values + first + second, list(x_offsets)


def jagged_dense_elementwise_mul(
    x_values: Tensor, x_offsets: Sequence[Tensor], y: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """The values of the product, and the offsets. Past its end, `y` is zero."""
    return x_values * _as_jagged(y, x_values, x_offsets), list(x_offsets)


# Row algebra


def jagged_softmax(values: Tensor, x_offsets: Tensor, max_L: int) -> tuple[Tensor, Tensor]:
    """The softmax of each column over the elements of each row, and the offsets."""
    return _rows.row_softmax(values, x_offsets, max_L), x_offsets


def jagged_dense_bmm(
    x_values: Tensor, x_offsets: Tensor, y: Tensor, max_L: int
) -> tuple[Tensor, Tensor]:
    """``[total, K]`` times ``[rows, K, N]`` gives ``[total, N]``, and the offsets."""
    return _rows.row_matmul(x_values, y, x_offsets, max_L), x_offsets


def jagged_jagged_bmm(x_values: Tensor, y_values: Tensor, x_offsets: Tensor, max_L: int) -> Tensor:
    """``[total, M]`` and ``[total, N]`` give ``[rows, M, N]``: ``x.T @ y`` for each row."""
    return _rows.row_outer(x_values, y_values, x_offsets, max_L)


def batched_dense_vec_jagged_2d_mul(v: Tensor, a_values: Tensor, a_offsets: Tensor) -> Tensor:
    """``[rows * H, max_L]`` times ``[total, H * D]`` gives ``[rows * H, D]``, for H heads."""
    for name, x, rank in (("v", v, 2), ("a_values", a_values, 2), ("a_offsets", a_offsets, 1)):
        _require_rank(name, x, rank)
    rows = a_offsets.shape[0] - 1
    heads = v.shape[0] // rows if rows else 1
    if heads < 1 or heads * rows != v.shape[0] or a_values.shape[1] % heads:
        raise Error(
            f"v has {v.shape[0]} vectors for {rows} rows of width {a_values.shape[1]}, "
            "which makes no whole number of heads"
        )
    weights, vectors = _rows.by_head(v, a_values, a_offsets)
    return _rows.row_outer(weights, vectors, a_offsets, v.shape[1]).flatten(0, 2)


def segment_sum_csr(batch_size: int, csr_seg: Tensor, values: Tensor) -> Tensor:
    """The sums of a vector between the offsets ``csr_seg * batch_size``."""
    _require_rank("values", values, 1)
    return _rows.row_sum(values, csr_seg.long() * batch_size)
