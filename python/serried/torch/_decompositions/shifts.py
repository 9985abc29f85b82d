"""Operators that move runs of elements: rolls, paddings that mirror or repeat, and image patches.

PyTorch's decompositions compute an index for each element. These use slices and windows, whose
loads are whole vectors, and whose gradients need no scatter.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from serried.torch._analysis.strides import memory_order
from serried.torch._internals.operators import OpOverload, decomposition_table
from serried.torch._internals.symbolic import guard_or_false

aten = torch.ops.aten


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    if x.numel() == 0 or x.dim() == 0:
        return x.clone()
    if not dims:
        return _roll(x.flatten(), shifts, [0]).reshape(x.shape)
    # The gathers come first, as they fuse into the concatenation, which would not fuse into them.
    fastest = memory_order(x)[-1]
    rolls = zip(shifts, (axis % x.dim() for axis in dims), strict=True)
    for shift, axis in sorted(rolls, key=lambda one: one[1] == fastest):
        moved = shift % x.shape[axis]
        rest = x.shape[axis] - moved
        if axis == fastest:
            x = torch.cat([x.narrow(axis, rest, moved), x.narrow(axis, 0, rest)], axis)
        else:
            places = torch.arange(x.shape[axis], device=x.device)
            x = x.index_select(axis, torch.where(places < moved, places + rest, places - moved))
    return x


def _padded_axes(widths: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Each axis, from the last on, with its widths before and after."""
    return ((-1 - i // 2, widths[i], widths[i + 1]) for i in range(0, len(widths), 2))


def _only_adds(widths: Sequence[int]) -> bool:
    return all(guard_or_false(width >= 0) for width in widths)


def _sources(like: Tensor, start: int, end: int, length: int, mirrors: bool) -> Tensor:
    """The position that each of a range of them is copied from, on an axis of `length`."""
    places, last = torch.arange(start, end, device=like.device), length - 1
    return last - (last - places.abs()).abs() if mirrors else places.clamp(0, last)


def _pad(op: OpOverload, *, mirrors: bool) -> Callable[..., Any]:
    def border(x: Tensor, axis: int, width: int, *, is_first: bool) -> Tensor:
        if mirrors:
            return x.narrow(axis, 1 if is_first else x.shape[axis] - 1 - width, width).flip(axis)
        shape = list(x.shape)
        shape[axis] = width
        return x.narrow(axis, 0 if is_first else x.shape[axis] - 1, 1).expand(shape)

    def pad(x: Tensor, widths: Sequence[int]) -> Any:
        if not _only_adds(widths):
            return decomposition_table[op](x, widths)
        # Along the other axes, whole runs are gathered, so that each element is written once.
        fastest = memory_order(x)[-1] - x.dim()
        for axis, before, after in sorted(_padded_axes(widths), key=lambda one: one[0] == fastest):
            length = x.shape[axis]
            if axis == fastest:
                first = border(x, axis, before, is_first=True)
                x = torch.cat([first, x, border(x, axis, after, is_first=False)], axis)
            else:
                x = x.index_select(axis, _sources(x, -before, length + after, length, mirrors))
        return x

    return pad


def _pad_backward(*, mirrors: bool) -> Callable[..., Tensor]:
    def by_places(gradient: Tensor, axis: int, before: int, length: int) -> Tensor:
        sources = _sources(gradient, -before, gradient.shape[axis] - before, length, mirrors)
        shape = list(gradient.shape)
        shape[axis] = length
        return gradient.new_zeros(shape).index_add(axis, sources, gradient)

    def by_runs(gradient: Tensor, axis: int, before: int, length: int, after: int) -> Tensor:
        first, inner, last = gradient.split([before, length, after], axis)
        if mirrors:
            runs = [*inner.split([1, before, length - before - after - 2, after, 1], axis)]
            runs[1], runs[3] = runs[1] + first.flip(axis), runs[3] + last.flip(axis)
        else:
            runs = [*inner.split([1, length - 2, 1], axis)]
            runs[0], runs[2] = runs[0] + first.sum(axis, True), runs[2] + last.sum(axis, True)
        return torch.cat(runs, axis)

    def backward(gradient: Tensor, x: Tensor, widths: Sequence[int]) -> Tensor:
        for axis, before, after in _padded_axes(widths):
            length = x.shape[axis]
            are_apart = guard_or_false(length >= (before + after if mirrors else 0) + 2)
            if are_apart and _only_adds([before, after]):
                gradient = by_runs(gradient, axis, before, length, after)
            else:
                gradient = by_places(gradient, axis, before, length)
        return gradient

    return backward


def _windows(
    kernel: Sequence[int], dilation: Sequence[int], stride: Sequence[int]
) -> list[tuple[int, int, int]]:
    """For the height and the width: the span of a window, its dilation and its stride."""
    return [((k - 1) * d + 1, d, s) for k, d, s in zip(kernel, dilation, stride, strict=True)]


def _im2col(
    x: Tensor,
    kernel: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
) -> Tensor:
    x = F.pad(x, (padding[1], padding[1], padding[0], padding[0]))
    for span, gap, step in _windows(kernel, dilation, stride):
        x = x.unfold(-2, span, step)[..., ::gap]
    return x.movedim((-2, -1), (-4, -3)).flatten(-2).flatten(-4, -2)


def _col2im(
    columns: Tensor,
    size: Sequence[int],
    kernel: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
) -> Tensor:
    windows = _windows(kernel, dilation, stride)
    padded = [length + 2 * width for length, width in zip(size, padding, strict=True)]
    counts = [(n - span) // step + 1 for n, (span, _, step) in zip(padded, windows, strict=True)]
    channels = columns.shape[-2] // (kernel[0] * kernel[1])
    x = columns.reshape(*columns.shape[:-2], channels, *kernel, *counts).movedim((-4, -3), (-2, -1))
    x = x.to(torch.promote_types(x.dtype, torch.float32)) if x.is_floating_point() else x
    for length, (span, gap, step) in zip(padded[::-1], windows[::-1], strict=True):
        x = x.new_zeros(*x.shape[:-1], span).slice_scatter(x, -1, step=gap)
        shape = [*x.shape[:-3], length, x.shape[-2]]
        x = aten.unfold_backward(x, shape, len(shape) - 2, span, step)
    return x.narrow(-2, padding[0], size[0]).narrow(-1, padding[1], size[1]).to(columns.dtype)


SHIFTS: dict[object, Callable[..., Any]] = {
    aten.roll: _roll,
    aten.im2col: _im2col,
    aten.col2im: _col2im,
}
for _kind, _mirrors in (("reflection", True), ("replication", False)):
    for _name in (f"{_kind}_pad{rank}d" for rank in (1, 2, 3)):
        SHIFTS[getattr(aten, _name)] = _pad(getattr(aten, _name).default, mirrors=_mirrors)
        SHIFTS[getattr(aten, f"{_name}_backward")] = _pad_backward(mirrors=_mirrors)
