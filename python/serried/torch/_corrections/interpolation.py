"""Linear and nearest interpolation, which PyTorch decomposes before Serried sees the graph.

Its linear form has a gather for each corner of a cell. That repeats the work along the other axes,
and for neighbours that are infinite gives NaN. So this interpolates one axis at a time.
"""

import itertools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from serried.torch._internals import operators
from serried.torch._internals.fake import FakeTensor
from serried.torch._internals.symbolic import guard_or_false, hint_of


def _by_aten(name: str, x: Tensor, sizes: Sequence[int], *rest: Any) -> Tensor:
    with operators.without_decompositions():
        result: Tensor = getattr(torch.ops.aten, f"{name}{len(sizes)}d").default(x, sizes, *rest)
    return result


def _along(x: Tensor, axis: int, size: int, aligns_corners: bool, factor: float | None) -> Tensor:
    length = x.shape[axis]
    if guard_or_false(size == length):  # as in eager, whatever the factor
        return x
    targets = torch.arange(size, device=x.device).to(x.dtype)
    if aligns_corners:
        places = targets * ((length - 1) / (size - 1) if size > 1 else 0)
    else:
        places = ((targets + 0.5) * (1 / factor if factor else length / size) - 0.5).clamp(min=0)
    before = places.long().clamp(max=length - 1)
    share = (places - before).clamp(0, 1)
    # Both neighbours come from one gather, so that the gradient is one scatter.
    neighbours = torch.cat([before, (before + 1).clamp(max=length - 1)])
    weights = torch.stack([1 - share, share]).reshape(2, size, *[1] * (x.dim() - 1 - axis))
    return (torch.unflatten(x.index_select(axis, neighbours), axis, (2, size)) * weights).sum(axis)


def _interpolated(
    usual: Callable[..., Tensor],
    x: Tensor,
    sizes: Sequence[int],
    aligns_corners: bool,
    factors: Sequence[float | None],
) -> Tensor:
    if isinstance(x, FakeTensor):  # only the shape of ATen's result is wanted
        return usual(x, sizes, aligns_corners, factors)
    if not x.is_floating_point():
        # ATen rounds integers after each axis, in some of its kernels.
        name = ("linear", "bilinear", "trilinear")[len(sizes) - 1]
        return _by_aten(f"upsample_{name}", x, sizes, aligns_corners, *factors)
    y = x.to(torch.promote_types(x.dtype, torch.float32))
    for axis in range(x.dim() - 1, 1, -1):
        y = _along(y, axis, sizes[axis - 2], aligns_corners, factors[axis - 2])
    return y.to(x.dtype).clone(memory_format=operators.suggest_memory_format(x))


def _repeated(
    usual: Callable[..., Tensor],
    x: Tensor,
    sizes: Sequence[int],
    factors: Sequence[float | None],
    exact: bool = False,
) -> Tensor:
    """By whole factors, each element is just repeated, and its gradient is a plain sum."""
    lengths = x.shape[2:]
    times = [max(hint_of(size) // hint_of(n), 1) for size, n in zip(sizes, lengths, strict=True)]
    each = [*zip(sizes, lengths, times, factors, strict=True)]
    # Where a factor is not whole, but keeps or doubles a size, ATen's kernels disagree on its use.
    if not exact and any(
        f not in (None, k) and k <= 2 and guard_or_false(size == k * n) for size, n, k, f in each
    ):
        return _by_aten("upsample_nearest", x, sizes, *factors)
    if not all(f in (None, k) and guard_or_false(size == k * n) for size, n, k, f in each):
        return usual(x, sizes, factors, exact)
    y = x
    for axis in range(x.dim() - 1, 1, -1):
        y = y.unsqueeze(axis + 1)
    y = y.expand(*x.shape[:2], *itertools.chain(*zip(lengths, times, strict=True)))
    return y.reshape(*x.shape[:2], *sizes).clone(memory_format=operators.suggest_memory_format(x))


def interpolating_by_axes() -> AbstractContextManager[None]:
    return operators.wrapping_interpolation(linear=_interpolated, nearest=_repeated)
