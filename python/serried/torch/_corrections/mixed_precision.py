"""Normalisations of narrow floats with float32 parameters, as under autocast.

On a CPU, ATen saves their statistics in float32, but PyTorch traces them as narrow, which would
spoil the gradient. So these are traced in float32.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from serried.torch._internals.operators import OpOverload

aten = torch.ops.aten


def _is_mixed(x: Tensor, rest: Sequence[Any]) -> bool:
    is_narrow = x.dtype in (torch.float16, torch.bfloat16) and x.device.type == "cpu"
    return is_narrow and any(isinstance(y, Tensor) and y.dtype == torch.float32 for y in rest)


def _in_float32(operator: OpOverload) -> Callable[..., Any]:
    def normalise(x: Tensor, *rest: Any) -> Any:
        if not _is_mixed(x, rest):
            return NotImplemented
        y, *statistics = operator(x.float(), *rest)
        return y.to(x.dtype), *statistics

    return normalise


def _group_norm_backward(gradient: Tensor, x: Tensor, *rest: Any) -> Any:
    """PyTorch traces a float32 gradient for a narrow input, where the kernel gives a narrow one."""
    if not _is_mixed(x, rest):
        return NotImplemented
    of_x, *others = aten.native_group_norm_backward.default(gradient.float(), x.float(), *rest)
    return None if of_x is None else of_x.to(x.dtype), *others


WIDENED: dict[Any, Callable[..., Any]] = {
    operator: _in_float32(operator)
    for operator in (
        aten._batch_norm_with_update_functional.default,
        aten._native_batch_norm_legit.no_stats,
        aten._native_batch_norm_legit_functional.default,
        aten.native_group_norm.default,
        aten.native_layer_norm.default,
    )
} | {aten.native_group_norm_backward.default: _group_norm_backward}
