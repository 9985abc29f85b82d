"""Batch, group and weight norms, in terms of other operators.

PyTorch's decompositions raise a deviation, or its inverse, to a power, which leaves the range of
the dtype long before a result does. These work with the normalised values.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from serried.torch._internals.operators import OpOverload, decomposition_table, parameters_of
from serried.torch._rules.parts import normalised

aten = torch.ops.aten


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _norm(
    x: Tensor, axes: Sequence[int], epsilon: float, gain: Tensor | None, bias: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Also gives the mean and the inverse of the deviation. All three are at least float32."""
    deviation, mean = torch.std_mean(_wide(x), tuple(axes), correction=0, keepdim=True)
    scale = deviation.hypot(deviation.new_full((), math.sqrt(epsilon))).reciprocal()
    y = normalised(x, mean, scale)
    y = y if gain is None else y * gain
    return y if bias is None else y + bias, mean, scale


def _shaped(x: Tensor | None, *shape: int) -> Any:
    return None if x is None else x.reshape(shape)


def _by_channel(x: Tensor, *vectors: Tensor | None) -> list[Any]:
    return [_shaped(vector, x.shape[1], *[1] * (x.dim() - 2)) for vector in vectors]


def _gradients(x: Tensor, gain: Tensor | None, wanted: Sequence[bool], *wide: Tensor) -> Any:
    """Those of the input, the gain and the bias, each in its own shape and dtype."""
    dtype = x.dtype if gain is None else gain.dtype
    each = wide[0].reshape(x.shape).to(x.dtype), *(one.flatten().to(dtype) for one in wide[1:])
    return tuple(one if is_wanted else None for one, is_wanted in zip(each, wanted, strict=True))


def _batch_norm(op: OpOverload) -> Callable[..., Any]:
    """The running statistics, and the whole of evaluation, are left to PyTorch's decomposition."""

    def batch_norm(x: Tensor, gain: Tensor | None, bias: Tensor | None, *rest: Any) -> Any:
        results = decomposition_table[op](x, gain, bias, *rest)
        named = dict(zip((one.name for one in parameters_of(op)[3:]), rest, strict=True))
        if not named.get("training", True):
            return results
        axes = 0, *range(2, x.dim())
        own = _norm(x, axes, named["eps"], *_by_channel(x, gain, bias))
        pairs = zip(own, results, strict=False)
        return *(one.reshape(like.shape).to(like.dtype) for one, like in pairs), *results[3:]

    return batch_norm


def _batch_norm_backward(gradient: Tensor, x: Tensor, gain: Tensor | None, *rest: Any) -> Any:
    running_mean, running_variance, mean, scale, is_training, epsilon, wanted = rest[:7]
    if not is_training:
        mean, scale = running_mean, (_wide(running_variance) + epsilon).rsqrt()
    mean, scale, factor = _by_channel(x, _wide(mean), _wide(scale), gain)
    g, normal, axes = _wide(gradient), normalised(x, mean, scale), (0, *range(2, x.dim()))
    of_gain, of_bias = (terms.sum(axes, keepdim=True) for terms in (g * normal, g))
    if is_training:
        count = math.prod(x.shape[axis] for axis in axes)
        g = g - of_bias / count - normal * (of_gain / count)
    of_x = g * (scale if factor is None else scale * factor)
    # PyTorch traces the first even if it is not wanted.
    return _gradients(x, gain, [True, *wanted[1:]], of_x, of_gain, of_bias)


def _group_norm(x: Tensor, gain: Tensor | None, bias: Tensor | None, *rest: Any) -> Any:
    batch, channels, area, groups, epsilon = rest
    layout = groups, channels // groups
    affine = (_shaped(one, *layout, 1) for one in (gain, bias))
    y, mean, scale = _norm(x.reshape(batch, *layout, area), (2, 3), epsilon, *affine)
    return y.reshape(x.shape).to(x.dtype), *(s[..., 0, 0].to(x.dtype) for s in (mean, scale))


def _group_norm_backward(
    gradient: Tensor, x: Tensor, mean: Tensor, scale: Tensor, gain: Tensor | None, *rest: Any
) -> Any:
    batch, channels, area, groups, wanted = rest
    layout = groups, channels // groups
    g, grouped = (_wide(one).reshape(batch, *layout, area) for one in (gradient, x))
    mean, scale = _wide(mean)[..., None, None], _wide(scale)[..., None, None]
    normal, factor = (
        normalised(grouped, mean, scale),
        1 if gain is None else gain.reshape(*layout, 1),
    )
    of_gain, of_bias = (terms.sum(3, keepdim=True) for terms in (g * normal, g))
    slope, offset = ((one * factor).mean(2, keepdim=True) / area for one in (of_gain, of_bias))
    of_x = (g * factor - offset - normal * slope) * scale
    return _gradients(x, gain, wanted, of_x, of_gain.sum(0), of_bias.sum(0))


def _weight_norm_backward(gradient: Tensor, v: Tensor, gain: Tensor, norm: Tensor, _: int) -> Any:
    g, direction = _wide(gradient), _wide(v) / norm
    of_gain = (g * direction).sum_to_size(gain.shape)
    of_v = (g - direction * of_gain) * (gain / norm)
    return of_v.to(v.dtype), of_gain.to(gain.dtype)


NORMS: dict[object, Callable[..., Any]] = {
    **{
        op: _batch_norm(op)
        for op in (
            aten._native_batch_norm_legit.no_stats,
            aten._native_batch_norm_legit_functional.default,
            aten._batch_norm_with_update_functional.default,
        )
    },
    aten.native_batch_norm_backward: _batch_norm_backward,
    aten.batch_norm_backward: _batch_norm_backward,
    aten._weight_norm_interface_backward: _weight_norm_backward,
    aten.native_group_norm: _group_norm,
    aten.native_group_norm_backward: _group_norm_backward,
}
