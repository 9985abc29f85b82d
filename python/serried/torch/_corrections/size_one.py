"""Checks PyTorch's assumption that a size that depends on data is not 1, wherever it matters.

The trace makes that assumption silently. Here it becomes an assertion, which fails in a call where
the size is 1. `serried.torch.compile` then runs that call again, with a graph break.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from serried.torch._internals import symbolic
from serried.torch._internals.fake import intercepting
from serried.torch._internals.operators import OpOverload, assert_size, written_by

aten = torch.ops.aten

_SQUEEZES = (aten.squeeze, aten.squeeze_, aten.squeeze_copy)


def _check_not_one(sizes: Iterable[Any]) -> None:
    for size in sizes:
        if symbolic.guard_or_true(size != 1):
            assert_size(size != 1)


def _check_squeeze(function: OpOverload, args: Sequence[Any], call: Callable[[], Any]) -> Any:
    """A traced `squeeze` keeps an axis whose size depends on data."""
    shape = args[0].shape if function.overloadpacket in _SQUEEZES else ()
    result = call()
    axes = args[1] if shape and len(args) > 1 else range(len(shape))
    _check_not_one(shape[axis] for axis in ([axes] if isinstance(axes, int) else axes))
    return result


def checking_squeezes() -> AbstractContextManager[None]:
    return intercepting(_check_squeeze)


def checking_copies() -> AbstractContextManager[None]:
    """`contiguous` and `reshape` copy where a size of 1 would have made them give a view.

    The difference shows only if the copy or its source is written, so the check waits for that.
    """
    sizes_behind: dict[StorageWeakRef, list[Any]] = {}

    def check(function: OpOverload, args: Sequence[Any], call: Callable[[], Any]) -> Any:
        result = call()
        if function is aten.clone.default and args[1] not in (None, torch.preserve_format):
            sizes = [*filter(symbolic.free_unbacked_symbols, result.shape)]
            if sizes and not symbolic.are_provably_equal(args[0].stride(), result.stride()):
                for x in (args[0], result):
                    sizes_behind.setdefault(StorageWeakRef(x.untyped_storage()), []).extend(sizes)
        for x in written_by(function, args) if sizes_behind else ():
            if x.layout is torch.strided:
                _check_not_one(sizes_behind.get(StorageWeakRef(x.untyped_storage()), ()))
        return result

    return intercepting(check)
