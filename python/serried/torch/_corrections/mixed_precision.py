"""Normalisations of narrow floats with float32 parameters, as under autocast.

On a CPU, ATen saves their statistics in float32, but PyTorch traces them as narrow, which would
spoil the gradient. So these are traced in float32.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from serried.torch._internals.operators import OpOverload

aten = torch.ops.aten


def _in_float32(operator: OpOverload) -> Callable[..., Any]:
    def normalise(x: Tensor, *rest: Any) -> Any:
        is_mixed = x.dtype in (torch.float16, torch.bfloat16) and any(
            isinstance(other, Tensor) and other.dtype == torch.float32 for other in rest
        )
        if not is_mixed or x.device.type != "cpu":
            return NotImplemented
        y, *statistics = operator(x.float(), *rest)
        return y.to(x.dtype), *statistics

    return normalise


WIDENED: dict[Any, Callable[..., Any]] = {
    operator: _in_float32(operator)
    for operator in (
        aten._batch_norm_with_update_functional.default,
        aten._native_batch_norm_legit.no_stats,
        aten._native_batch_norm_legit_functional.default,
        aten.native_group_norm.default,
        aten.native_layer_norm.default,
    )
}
