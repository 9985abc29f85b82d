"""Updates the tensors of a list one after another, where they share memory.

Eager PyTorch runs an operator such as `_foreach_add_` from the first tensor to the last. Its trace
computes all of them from the old values, and so loses an update of a tensor that is listed twice.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from serried.torch._internals import aot_autograd, dynamo, operators


def _meet_across_places(written: Sequence[torch.Tensor], operands: Sequence[Any]) -> bool:
    places: dict[StorageWeakRef, set[int]] = {}
    for operand in operands:
        # A tensor outside the lists is read at every place.
        for place, x in (
            enumerate(operand) if isinstance(operand, list | tuple) else [(-1, operand)]
        ):
            if isinstance(x, torch.Tensor) and x.layout is torch.strided:
                places.setdefault(StorageWeakRef(x.untyped_storage()), set()).add(place)
    strided = (x for x in written if x.layout is torch.strided)
    return any(len(places.get(StorageWeakRef(x.untyped_storage()), ())) > 1 for x in strided)


def _one_by_one(record: Callable[..., Any], operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not operator.name().startswith(("aten::_foreach_", "aten::_fused_")):
        return record(operator, *args, **kwargs)
    operands = operators.in_schema_order(operator, args, kwargs)
    if not _meet_across_places(operators.written_by(operator, operands), operands):
        return record(operator, *args, **kwargs)

    def part(name: str, x: Any, place: int) -> Any:
        if isinstance(x, list | tuple):
            return x[place : place + 1]
        is_listed = name == "scalars"  # a tensor with a number for each place
        return record(torch.ops.aten.slice_copy.Tensor, x, 0, place, place + 1) if is_listed else x

    names = [one.name for one in operators.parameters_of(operator)]
    for place in range(len(operands[0])):
        parts = [part(name, x, place) for name, x in zip(names, args, strict=False)]
        record(operator, *parts, **{name: part(name, x, place) for name, x in kwargs.items()})
    return None


def updating_aliased_lists_in_order() -> contextlib.AbstractContextManager[Any]:
    return aot_autograd.rewriting_updates(_one_by_one)


def _lerp_one_by_one(
    starts: Sequence[torch.Tensor], ends: Sequence[torch.Tensor], weight: torch.Tensor
) -> None:
    weight = weight.clone()  # Eager reads it once, before it updates anything.
    for start, end in zip(starts, ends, strict=True):
        dynamo.foreach_lerp_inplace([start], [end], weight)


def interpolating_lists_in_order() -> contextlib.AbstractContextManager[Any]:
    """Dynamo takes `_foreach_lerp_` apart if its weight is a tensor, before AOTAutograd sees it."""
    return dynamo.replacing_foreach_lerp(_lerp_one_by_one)
