"""Traces PyTorch's zero tensors, which have no memory, as ordinary zeros.

Autograd makes one for a derivative that is zero, as of a constant in forward mode. PyTorch's trace
forgets that a view of one has no memory either, so a kernel would read it.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from serried.torch._internals import aot_autograd, fake
from serried.torch._internals.operators import OpOverload
from serried.torch._internals.pytree import tree_leaves

aten = torch.ops.aten


def _with_memory(operator: OpOverload, _args: Sequence[Any], call: Callable[[], Any]) -> Any:
    result = call()
    if operator is not aten._efficientzerotensor.default:
        return result
    with fake.fake_mode_of(result):
        return torch.zeros(result.shape, dtype=result.dtype, device=result.device)


def faked_with_memory() -> contextlib.AbstractContextManager[None]:
    return fake.intercepting(_with_memory)


@contextlib.contextmanager
def recorded_as_zeros() -> Iterator[None]:
    """As in eager PyTorch, a product with one is zero even if the other factor is not finite."""
    zeros = WeakIdKeyDictionary()

    def rewrite(record: Callable[..., Any], operator: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_made = operator is aten._efficientzerotensor.default
        result = record(aten.zeros.default if is_made else operator, *args, **kwargs)
        is_zero = [isinstance(x, torch.Tensor) and x in zeros for x in args[:2]]
        if not (is_made or any(is_zero)):
            return result
        if operator is aten.mul.Tensor or (operator is aten.div.Tensor and is_zero[0]):
            result = record(aten.zeros_like.default, result)
        elif not (
            is_made
            or (operator.is_view and is_zero[0])
            or (operator in (aten.add.Tensor, aten.sub.Tensor) and all(is_zero))
        ):
            return result
        for tensor in tree_leaves(result):
            zeros[tensor] = True
        return result

    with faked_with_memory(), aot_autograd.rewriting(rewrite):
        yield
