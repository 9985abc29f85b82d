"""The shapes and strides of fake tensors, judged by their values in the call being traced."""

import torch

from serried.torch._internals import symbolic


def extents_of(tensor: torch.Tensor) -> list[symbolic.Integer]:
    """The shape, with a guard on each size that is 1 now, as that decides how it broadcasts."""
    return [*map(symbolic.guard_if_one, tensor.shape)]


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The axes from slowest to fastest."""
    shape, strides = (
        [*map(symbolic.hint_of, tensor.shape)],
        [*map(symbolic.hint_of, tensor.stride())],
    )
    axes = list(range(len(shape)))
    return axes if 0 in shape else sorted(axes, key=lambda a: (-strides[a], shape[a] == 1))


def reading_order(tensor: torch.Tensor) -> list[int]:
    """Like `memory_order`, but an axis along which no address changes keeps its place."""
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    moves = [symbolic.hint_of(size) > 1 and symbolic.hint_of(stride) > 0 for size, stride in axes]
    moving = (axis for axis in memory_order(tensor) if moves[axis])
    return [next(moving) if moves[axis] else axis for axis in range(tensor.dim())]


def is_packed(tensor: torch.Tensor) -> bool:
    """Whether the elements have no gaps between them, and no overlaps."""
    shape, expected = [*map(symbolic.hint_of, tensor.shape)], 1
    if 0 in shape:
        return True
    for axis in reversed(memory_order(tensor)):
        if shape[axis] != 1 and symbolic.hint_of(tensor.stride(axis)) != expected:
            return False
        expected *= shape[axis]
    return True


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether the elements fill the memory from its start."""
    is_empty = 0 in map(symbolic.hint_of, tensor.shape)
    return is_empty or (is_packed(tensor) and symbolic.hint_of(tensor.storage_offset()) == 0)
