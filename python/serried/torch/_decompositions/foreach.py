"""The operators on lists of tensors that optimisers use, as a call for each tensor."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten

_SAME_NAME_AND_ARGUMENTS = """
    abs acos add asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1 floor frac
    lerp log log10 log1p log2 mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub
    tan tanh trunc
"""


def _for_each(function: Callable[..., Tensor]) -> Callable[..., list[Tensor]]:
    def apply(*arguments: Any, **keywords: Any) -> list[Tensor]:
        count = next(len(a) for a in arguments if isinstance(a, list))
        columns = [a if isinstance(a, list) else [a] * count for a in arguments]
        return [function(*row, **keywords) for row in zip(*columns, strict=True)]

    return apply


def _with_factor(function: Callable[..., Tensor]) -> Callable[..., list[Tensor]]:
    return _for_each(lambda x, a, b, value=1: function(x, a, b, value=value))


FOREACH: dict[object, Callable[..., Any]] = {
    **{
        getattr(aten, f"_foreach_{name}"): _for_each(getattr(torch, name))
        for name in _SAME_NAME_AND_ARGUMENTS.split()
    },
    **{
        getattr(getattr(aten, f"_foreach_{name}"), overload): _with_factor(getattr(torch, name))
        for name in ("addcdiv", "addcmul")
        for overload in ("Scalar", "ScalarList")
    },
    aten._foreach_copy: _for_each(aten.copy),
    aten._foreach_maximum: _for_each(torch.clamp_min),
    aten._foreach_minimum: _for_each(torch.clamp_max),
    aten._foreach_norm: _for_each(
        lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype)
    ),
    aten._foreach_zero: _for_each(torch.zeros_like),
}
