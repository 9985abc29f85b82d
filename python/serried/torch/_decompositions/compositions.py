"""ATen operators in terms of others, where PyTorch has no decomposition that Serried can use."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from serried.torch._analysis.strides import memory_order
from serried.torch._internals.operators import OpOverload, assert_tensor, decomposition_table
from serried.torch._internals.symbolic import hint_of
from serried.torch._rules.parts import position_of_rank

aten = torch.ops.aten

_MEAN = 1  # as ATen numbers the reductions of a loss


def dropout_scale(p: float) -> float:
    return 0.0 if p == 1 else 1 / (1 - p)


def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    """Only the draw is ATen's, so a seed gives the same mask as in eager PyTorch."""
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    if p == 1:  # eager draws nothing
        return x * 0, torch.zeros_like(x, dtype=torch.bool)
    if x.device.type != "cpu":  # there, eager's mask comes from a kernel of its own
        return NotImplemented
    order = memory_order(torch.empty_like(x))  # eager draws in this order
    like = x.new_empty((), dtype=torch.bool).expand([x.shape[axis] for axis in order])
    kept = aten.bernoulli.p(like, 1 - p).permute([*map(order.index, range(x.dim()))])
    return x * kept * dropout_scale(p), kept


def _binary_cross_entropy(x: Tensor, target: Tensor, *rest: Any) -> Any:
    for name, values in (("input", x), ("target", target)):
        is_probability = ((values >= 0) & (values <= 1)).all()
        assert_tensor(is_probability, f"all elements of {name} should be between 0 and 1")
    return decomposition_table[aten.binary_cross_entropy.default](x, target, *rest)


def _diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    matrices = x.movedim((dim1, dim2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    along = torch.arange(torch.sym_min(*matrices.shape[-2:]), device=x.device)
    return matrices[..., along, along]


def _diagonal_scatter(
    base: Tensor, x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    # The result is a copy of the base, which should not have to be transposed.
    if hint_of(base.stride(dim1)) < hint_of(base.stride(dim2)):
        dim1, dim2, offset = dim2, dim1, -offset
    matrices = base.movedim((dim1, dim2), (-2, -1))
    along = torch.arange(x.shape[-1], device=x.device)
    places = [*[None] * (x.dim() - 1), along + max(-offset, 0), along + max(offset, 0)]
    laid: Tensor = aten.index_put(matrices, places, x.to(base.dtype))
    return laid.movedim((-2, -1), (dim1, dim2))


def _take(x: Tensor, index: Tensor) -> Tensor:
    return x.flatten()[index[None]][0]


def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put((index.flatten(),), source.flatten(), accumulate).reshape(x.shape)


def _median(*, skips_nan: bool) -> Callable[..., Any]:
    def along(x: Tensor, axis: int, keep: bool) -> Any:
        values = torch.atleast_1d(x)
        numbers = (values == values).sum(axis, keepdim=True)  # NaN comes after them
        middle = (numbers - 1).clamp(min=0) // 2
        rank = middle if skips_nan else middle.where(numbers == values.shape[axis], numbers)
        position = position_of_rank(values, rank, axis)
        picked = values.gather(axis, position), position
        return tuple(one if keep and x.dim() else one.squeeze(axis) for one in picked)

    def median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        if dim is not None:
            return along(x, dim, keepdim)
        return along(x.flatten(), 0, False)[0] if x.numel() else NotImplemented

    return median


def _evenly_spaced(op: OpOverload) -> Callable[..., Any]:
    """For integers and narrow floats, PyTorch's decomposition and its kernel round differently."""

    def spaced(*arguments: Any, **keywords: Any) -> Any:
        result = decomposition_table[op](*arguments, **keywords)
        return result if result.dtype in (torch.float32, torch.float64) else NotImplemented

    return spaced


def _nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Any:
    found = x.nonzero()
    return aten.constant_pad_nd(found, (0, 0, 0, size - found.shape[0]), fill_value)


def _addbmm(x: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return x.addmm(a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


def _cdist(a: Tensor, b: Tensor, p: float, _compute_mode: int | None) -> Any:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, dim=-1)


def _cdist_backward(gradient: Tensor, a: Tensor, b: Tensor, p: float, distance: Tensor) -> Tensor:
    if 0 in gradient.shape or 0 in a.shape:
        return torch.zeros_like(a)
    gap, distance = a.unsqueeze(-2) - b.unsqueeze(-3), distance.unsqueeze(-1)
    if p == math.inf:
        slope = gap.sign() * (gap.abs() == distance)
    elif p in (0, 1):
        slope = gap.sign() * p
    else:
        slope = gap / distance if p == 2 else gap.sign() * (gap.abs() / distance) ** (p - 1)
        slope = slope.where((gap != 0) & (distance != 0), 0)
    return (gradient.unsqueeze(-1) * slope).sum(-2)


def _pairs_of(x: Tensor) -> tuple[Tensor, Tensor]:
    first, second = torch.triu_indices(x.shape[0], x.shape[0], 1, device=x.device)
    return first, second


def _pdist(x: Tensor, p: float = 2) -> Any:
    first, second = _pairs_of(x)
    return torch.linalg.vector_norm(x[first] - x[second], p, dim=1)


def _pdist_backward(gradient: Tensor, x: Tensor, p: float, distance: Tensor) -> Tensor:
    first, second = _pairs_of(x)
    gradient, a, b, distance = (y.unsqueeze(1) for y in (gradient, x[first], x[second], distance))
    pulls = _cdist_backward(gradient[..., None], a, b, p, distance[..., None])[:, 0]
    return torch.zeros_like(x).index_add(0, first, pulls).index_add(0, second, -pulls)


def _loss_backward(slope: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`slope` takes the input, the target and the loss's own parameters."""

    def backward(gradient: Tensor, x: Tensor, target: Tensor, reduction: int, *rest: Any) -> Tensor:
        wide = torch.promote_types(torch.result_type(x, target), torch.float32)
        each = slope(x.to(wide), target.to(wide), *rest)
        share = gradient.to(wide) / each.numel() if reduction == _MEAN else gradient.to(wide)
        return (each * share).to(torch.result_type(x, target))

    return backward


def _smooth_l1_slope(x: Tensor, target: Tensor, beta: float) -> Tensor:
    return ((x - target) / beta).clamp(-1, 1)


def _angle(x: Tensor) -> Tensor:
    x = x if x.is_floating_point() else x.to(torch.get_default_dtype())
    return x.where(x != x, (x < 0).to(x.dtype) * math.pi)


def _unique(x: Tensor, sorted: bool = True, return_inverse: bool = False) -> Any:
    return aten._unique2(x, sorted, return_inverse)[:2]


COMPOSITIONS: dict[object, Callable[..., Any]] = {
    aten.native_dropout: _dropout,
    aten.binary_cross_entropy: _binary_cross_entropy,
    **dict.fromkeys([aten.diagonal.default, aten.diagonal_copy], _diagonal),
    aten.diagonal_scatter: _diagonal_scatter,
    aten.diagonal_backward: lambda g, shape, *at: _diagonal_scatter(g.new_zeros(shape), g, *at),
    aten.take: _take,
    aten.put: _put,
    **{
        op: _evenly_spaced(op)
        for packet in (aten.linspace, aten.logspace)
        for op in (packet.default, packet.Scalar_Tensor, packet.Tensor_Scalar, packet.Tensor_Tensor)
    },
    aten._pdist_forward: _pdist,
    aten._pdist_backward: _pdist_backward,
    aten.median: _median(skips_nan=False),
    aten.nanmedian: _median(skips_nan=True),
    aten.nonzero_static: _nonzero_static,
    aten.addbmm: _addbmm,
    aten._cdist_forward: _cdist,
    aten._cdist_backward: _cdist_backward,
    # PyTorch's decompositions lose a NaN, and the digits of a small slope.
    aten.smooth_l1_loss_backward: _loss_backward(_smooth_l1_slope),
    aten.soft_margin_loss_backward: _loss_backward(lambda x, y: -y * (-x * y).sigmoid()),
    aten.angle: _angle,
    aten._unique: _unique,
}
