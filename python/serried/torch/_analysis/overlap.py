"""Whether real tensors may share bytes. A "no" is always right, and a "yes" nearly always."""

import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeGuard

import torch

from serried.torch._internals import runtime
from serried.torch._internals.fake import FakeTensor

# Which memory, the first byte, the byte after the last, and the tensor. Memory 0 is the process's
# address space, which also reveals what two storages share, as after `from_numpy`.
Range = tuple[int, int, int, torch.Tensor]

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def _axes_of(x: torch.Tensor) -> list[tuple[int, int]]:
    """The stride in bytes and the last index of each axis with several entries, innermost first."""
    axes = zip(x.stride(), x.shape, strict=True)
    return sorted((stride * x.itemsize, size - 1) for stride, size in axes if size > 1)


def _ranges_of(x: Any) -> Iterator[Range]:
    if not isinstance(x, torch.Tensor) or isinstance(x, FakeTensor):
        return
    if hasattr(x, "__tensor_flatten__"):
        parts = [getattr(x, name) for name in x.__tensor_flatten__()[0]]
        # The other parts describe the values, like the offsets that nested tensors share.
        for part in [p for p in parts if getattr(p, "dtype", None) == x.dtype] or parts:
            yield from _ranges_of(part)
    elif runtime.has_storage(x) and not x.is_nested and x.numel() > 0:
        size = x.itemsize + sum(stride * last for stride, last in _axes_of(x))
        if (x.is_cpu or x.is_cuda) and (first := runtime.address_of(x)):
            yield 0, first, first + size, x
        else:
            first = int(x.storage_offset()) * x.itemsize
            yield runtime.memory_of(x), first, first + size, x


def _overlaps_itself(x: torch.Tensor) -> bool:
    inner = x.itemsize
    for stride, last in _axes_of(x):
        if stride < inner:
            return True
        inner += stride * last
    return False


def _interleave(a: torch.Tensor, b: torch.Tensor, distance: int) -> bool:
    """Whether `b`, which starts `distance` bytes after `a`, lies in its gaps, as columns do.

    Modulo a stride, each tensor lies in one interval. If the two are apart, so are the tensors.
    """

    def width(x: torch.Tensor, period: int) -> int:
        return x.itemsize + sum(stride % period * last for stride, last in _axes_of(x))

    periods = {stride for stride, _ in _axes_of(a) + _axes_of(b) if stride > 0}
    return any(width(a, p) <= distance % p <= p - width(b, p) for p in periods)


def is_plain(x: object) -> TypeGuard[torch.Tensor]:
    """Whether it is a tensor with a simple address. Dynamo's guards keep it so in later calls."""
    return type(x) in _PLAIN and isinstance(x, torch.Tensor) and x.is_cpu and runtime.has_storage(x)


def lie_apart(tensors: Sequence[torch.Tensor]) -> bool:
    """A quick test for the usual case: plain tensors that are contiguous, and share nothing."""
    end = 0
    for first, size in sorted([(runtime.address_of(x), x.nbytes) for x in tensors]):
        if first < end:
            return False
        end = first + size
    return all(map(torch.Tensor.is_contiguous, tensors))


def any_overlap(values: Sequence[Any], places: Collection[int]) -> bool:
    """Whether a tensor at one of the `places` overlaps another of the values, or itself."""
    ranges: list[tuple[int, int, int, torch.Tensor, bool]] = []
    for place, x in enumerate(values):
        # This case is written out, because an optimiser's step has hundreds of inputs.
        if is_plain(x) and x.is_contiguous():
            if (first := runtime.address_of(x)) and (size := x.nbytes):
                ranges.append((0, first, first + size, x, place in places))
            continue
        for one in _ranges_of(x):
            if place in places and _overlaps_itself(one[3]):
                return True
            ranges.append((*one, place in places))
    ranges.sort(key=operator.itemgetter(0, 1))
    for at, (memory, first, end, a, is_chosen) in enumerate(ranges):
        for later in range(at + 1, len(ranges)):
            its_memory, its_first, _, b, it_is_chosen = ranges[later]
            if its_first >= end or its_memory != memory:
                break
            if (is_chosen or it_is_chosen) and not _interleave(a, b, its_first - first):
                return True
    return False
