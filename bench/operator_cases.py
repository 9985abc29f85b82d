"""A small program for each native operator. The names of its parameters say what it takes.

Views, aliases and other spellings of one operator have no case of their own.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

ROWS, COLUMNS = 2048, 1024
IMAGES = (16, 32, 56, 56)


def _numbers(dtype: torch.dtype, *shape: int) -> Tensor:
    return (
        torch.randn(shape, dtype=dtype)
        if dtype.is_floating_point
        else torch.randint(1, 10**6, shape)
    )


def _matrix(dtype: torch.dtype) -> Tensor:
    return _numbers(dtype, ROWS, COLUMNS)


def _shares(dtype: torch.dtype) -> Tensor:
    if not dtype.is_floating_point:
        return torch.randint(1, 20, (ROWS, COLUMNS))
    return torch.rand(ROWS, COLUMNS, dtype=dtype) * 0.98 + 0.01


# Each takes the dtype. A matrix or a batch of images is also timed in its other layout.
ARGUMENTS: dict[str, Callable[[torch.dtype], Tensor]] = {
    **dict.fromkeys(["x", "y", "z"], _matrix),
    **dict.fromkeys(["p", "q"], _shares),  # between 0 and 1, or small integers
    **dict.fromkeys(["w", "b"], lambda dtype: _numbers(dtype, COLUMNS)),
    **dict.fromkeys(["u", "v"], lambda dtype: _numbers(dtype, ROWS * COLUMNS // 4)),
    **dict.fromkeys(["points", "others"], lambda dtype: _numbers(dtype, 2**18, 3)),
    "gains": lambda dtype: _numbers(dtype, ROWS, 1),
    "few": lambda dtype: _numbers(dtype, 512, 16),
    "square": lambda dtype: _numbers(dtype, 256, 256),
    "image": lambda dtype: _numbers(dtype, *IMAGES),
    "channels": lambda dtype: _numbers(dtype, IMAGES[1]),
    "patches": lambda dtype: _numbers(dtype, 8, 16 * 9, 56 * 56),
    "table": lambda dtype: _numbers(dtype, 50_000, 64),
    "edges": lambda dtype: _numbers(dtype, COLUMNS).sort().values,
    "mask": lambda _: torch.rand(ROWS, COLUMNS) < 0.5,
    "rows": lambda _: torch.randint(ROWS, (ROWS,)),
    "columns": lambda _: torch.randint(COLUMNS, (COLUMNS,)),
    "shuffle": lambda _: torch.randperm(ROWS),
    "places": lambda _: torch.rand(ROWS, COLUMNS).argsort(1),
    "labels": lambda _: torch.randint(COLUMNS, (ROWS,)),
    "pixels": lambda _: torch.randint(IMAGES[1], (IMAGES[0], *IMAGES[2:])),
    "ids": lambda _: torch.randint(50_000, (2500, 20)),
    "lengths": lambda _: torch.randint(5000, (50_000,)).bincount(minlength=5000),
}

_OF_ANY = """abs angle asinh atan bitwise_not ceil clone cos cosh deg2rad erf erfc exp exp2 expm1
    floor frac isinf isnan isneginf isposinf logical_not nan_to_num neg ones_like rad2deg reciprocal
    relu round sgn sigmoid sign signbit sin sinc sinh tan tanh trunc tril triu zeros_like"""
_OF_SHARES = "acos asin atanh log log10 log1p log2 logit rsqrt sqrt"
_OF_TWO = """add atan2 bitwise_and bitwise_or bitwise_xor copysign div eq floor_divide fmax fmin
    fmod ge gt heaviside hypot le logaddexp logaddexp2 logical_and logical_or logical_xor lt maximum
    minimum mul ne remainder rsub sub"""
_ACTIVATIONS = """celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid
    mish silu softplus softshrink"""
_LOSSES = "huber_loss mse_loss smooth_l1_loss soft_margin_loss"
_ALONG_AN_AXIS = """all amax amin aminmax any argmax argmin count_nonzero cummax cummin cumsum
    log_softmax logcumsumexp logsumexp max mean median min nanmedian nansum softmax sort std
    std_mean sum var var_mean"""
_RESIZINGS = "nearest", "nearest-exact", "bilinear", "bicubic"
_OF_THE_WHOLE = "argmax max mean min nonzero norm sum trace var"

Case = Callable[..., Any]


def _of_any(function: Case) -> Case:
    return lambda x: function(x)


def _of_shares(function: Case) -> Case:
    return lambda p: function(p)


def _of_two(function: Case) -> Case:
    return lambda x, y: function(x, y)


def _along(function: Case, axis: int) -> Case:
    return lambda x: function(x, dim=axis)


def _resized(mode: str) -> Case:
    return lambda image: F.interpolate(image, scale_factor=2, mode=mode)


def _padded(mode: str) -> Case:
    return lambda image: F.pad(image, (2, 2, 2, 2), mode=mode)


CASES: dict[str, Case] = {
    **{name: _of_any(getattr(torch, name)) for name in f"{_OF_ANY} {_OF_THE_WHOLE}".split()},
    **{name: _of_shares(getattr(torch, name)) for name in _OF_SHARES.split()},
    **{name: _of_two(getattr(torch, name)) for name in _OF_TWO.split()},
    **{name: _of_any(getattr(F, name)) for name in _ACTIVATIONS.split()},
    **{name: _of_two(getattr(F, name)) for name in _LOSSES.split()},
    **{f"{name}_of_rows": _along(getattr(torch, name), 1) for name in _ALONG_AN_AXIS.split()},
    **{f"interpolate_{mode}": _resized(mode) for mode in _RESIZINGS},
    **{f"pad_{mode}": _padded(mode) for mode in ("constant", "reflect", "replicate", "circular")},
    # Elementwise
    "acosh": lambda p: (1 + p).acosh(),
    "addcdiv": lambda x, y, p: x.addcdiv(y, p),
    "addcmul": lambda x, y, z: x.addcmul(y, z),
    "clamp": lambda x: x.clamp(0, 1),
    "clamp_max": lambda x: x.clamp_max(0),
    "clamp_min": lambda x: x.clamp_min(0),
    "contiguous": lambda x: x.t().contiguous() + 1,
    "dropout": lambda x: F.dropout(x, 0.1),
    "entr": lambda p: torch.special.entr(p),
    "foreach_add": lambda x, y: tuple(torch._foreach_add(x.chunk(16), y.chunk(16))),
    "ldexp": lambda x, p: x.ldexp(p),
    "lerp": lambda x, y, p: x.lerp(y, p),
    "masked_fill": lambda x, mask: x.masked_fill(mask, 0),
    "pow": lambda p, q: p**q,
    "pow_of_number": lambda x: x**3,
    "prelu": lambda x, w: F.prelu(x, w),
    "shift_left": lambda x, p: x << p,
    "shift_right": lambda x, p: x >> p,
    "threshold": lambda x: F.threshold(x, 1, 0),
    "to_bfloat16": lambda x: x.bfloat16(),
    "where": lambda mask, x, y: torch.where(mask, x, y),
    "xlog1py": lambda x, p: torch.special.xlog1py(x, p),
    "xlogy": lambda x, p: x.xlogy(p),
    # Creation
    "affine_grid": lambda few: F.affine_grid(few[:32, :3].reshape(16, 2, 3), [16, 1, 224, 224]),
    "arange": lambda x: torch.arange(x.numel(), dtype=x.dtype),
    "eye": lambda x: torch.eye(ROWS, dtype=x.dtype),
    "full_like": lambda x: torch.full_like(x, 3),
    "logspace": lambda x: torch.logspace(0, 1, x.numel(), dtype=x.dtype),
    "tril_indices": lambda x: torch.tril_indices(*x.shape),
    "linspace": lambda x: torch.linspace(0, 1, x.numel(), dtype=x.dtype),
    "triu_indices": lambda x: torch.triu_indices(*x.shape),
    # Reductions, norms and losses
    "batch_norm": lambda image, channels: F.batch_norm(image, None, None, channels, training=True),
    "batch_norm_in_evaluation": lambda image, channels: F.batch_norm(
        image, channels.detach(), channels.detach().abs(), channels
    ),
    "binary_cross_entropy": lambda p, q: F.binary_cross_entropy(p, q.detach()),
    "binary_cross_entropy_with_logits": lambda x, p: F.binary_cross_entropy_with_logits(x, p),
    "cdist": lambda few: torch.cdist(few, few + 1, 1),
    "cdist_euclidean": lambda square: torch.cdist(square.repeat(4, 1), square + 1),
    "cross_entropy_of_images": lambda image, pixels: F.cross_entropy(image, pixels),
    "cross_entropy": lambda x, labels: F.cross_entropy(x, labels),
    "cumprod": lambda p: (0.9 + p / 5).cumprod(1),
    "dist": lambda x, y: x.dist(y),
    "foreach_norm": lambda x: tuple(torch._foreach_norm(x.chunk(16))),
    "group_norm": lambda image, channels: F.group_norm(image, 8, channels),
    "layer_norm": lambda x, w, b: F.layer_norm(x, [COLUMNS], w, b),
    "median": lambda v: v.median(),
    "multi_margin_loss": lambda x, labels: F.multi_margin_loss(x, labels),
    "nll_loss": lambda x, labels: F.nll_loss(x, labels),
    "norm_of_points": lambda points: points.norm(dim=1),
    "pdist": lambda few: F.pdist(few),
    "prod": lambda p: (0.9 + p / 5).prod(1),
    "renorm": lambda x: x.renorm(2, 0, 1),
    "rms_norm": lambda x, w: F.rms_norm(x, [COLUMNS], w),
    "soft_margin_loss_of_labels": lambda x, y: F.soft_margin_loss(x, y.detach().sign()),
    "sum_of_images": lambda image: image.sum((2, 3)),
    "weight_norm": lambda x, gains: torch._weight_norm(x, gains),
    # Products
    "addbmm": lambda image: image[0, 0].addbmm(image[1], image[2]),
    "baddbmm": lambda image: image[0].baddbmm(image[1], image[2]),
    "addmm": lambda x, square: x[:, :256].addmm(x[:, 256:512], square),
    "addmv": lambda x, w: x[:, 0].addmv(x, w),
    "addr": lambda x, w: x.addr(x[:, 0], w),
    "bmm": lambda image: image.flatten(0, 1) @ image.flatten(0, 1),
    "cross": lambda points, others: torch.linalg.cross(points, others),
    "dot": lambda u, v: u @ v,
    "mm": lambda x, square: x[:, :256] @ square,
    "mv": lambda x, w: x @ w,
    # Moving elements
    "block_diag": lambda square: torch.block_diag(*[square] * 6),
    "cat_columns": lambda x, y: torch.cat([x, y], 1),
    "cat_rows": lambda x, y: torch.cat([x, y]),
    "channel_shuffle": lambda image: F.channel_shuffle(image, 4),
    "diag_embed": lambda w: w.diag_embed(),
    "diagonal": lambda x: x.diagonal() + 1,
    "diagonal_scatter": lambda x, w: x.diagonal_scatter(w),
    "flip": lambda x: x.flip(1),
    "fold": lambda patches: F.fold(patches, 56, 3, padding=1),
    "pad_of_signals": lambda x: F.pad(x, (8, 8), "reflect"),
    "pad_of_volumes": lambda image: F.pad(image, (1,) * 6, "replicate"),
    "pixel_shuffle": lambda image: F.pixel_shuffle(image, 2),
    "pixel_unshuffle": lambda image: F.pixel_unshuffle(image, 2),
    "repeat": lambda square: square.repeat(8, 4),
    "roll": lambda x: x.roll((3, 5), (0, 1)),
    "rot90": lambda x: x.rot90(),
    "select_scatter": lambda x, w: x.select_scatter(w, 0, 5),
    "slice": lambda x: x[:, 1::2] + 1,
    "slice_scatter": lambda x, y: x.slice_scatter(y[:, :500], 1, 0, 500),
    "split": lambda x: torch.add(*x.chunk(2, 1)),
    "stack": lambda x, y: torch.stack([x, y], -1),
    "unbind": lambda points: sum(points.unbind(1)),
    "unfold": lambda image: F.unfold(image, 3, padding=1),
    "windows": lambda x: x.unfold(1, 8, 4) + 1,
    # Gathers and scatters
    "embedding": lambda ids, table: F.embedding(ids, table),
    "embedding_bag": lambda ids, table: F.embedding_bag(ids, table),
    "embedding_bag_max": lambda ids, table: F.embedding_bag(ids, table, mode="max"),
    "embedding_bag_weighted": lambda ids, table, v: F.embedding_bag(
        ids, table, mode="sum", per_sample_weights=v[: ids.numel()].view_as(ids)
    ),
    "gather": lambda x, places: x.gather(1, places),
    "index": lambda x, rows: x[rows],
    "index_add": lambda x, rows, y: x.index_add(0, rows, y),
    "index_add_of_columns": lambda x, columns, y: x.index_add(1, columns, y),
    "index_copy": lambda x, shuffle, y: x.index_copy(0, shuffle, y),
    "index_fill": lambda x, rows: x.index_fill(0, rows, 0),
    "index_put": lambda x, rows, y: x.index_put((rows,), y, accumulate=True),
    "index_reduce": lambda x, rows, y: x.index_reduce(0, rows, y, "amax"),
    "index_select_of_columns": lambda x, columns: x.index_select(1, columns),
    "masked_scatter": lambda x, mask, y: x.masked_scatter(mask, y),
    "masked_select": lambda x, mask: x.masked_select(mask),
    "put": lambda v, ids, table: v.put(ids, table[:, 0], accumulate=True),
    "repeat_interleave": lambda table, lengths: table[:5000].repeat_interleave(lengths, 0),
    "scatter": lambda x, places, y: x.scatter(1, places, y),
    "scatter_add": lambda x, places, y: x.scatter_add(1, places, y),
    "scatter_reduce": lambda x, places, y: x.scatter_reduce(1, places, y, "amax"),
    "segment_reduce": lambda table, lengths: torch.segment_reduce(table, "sum", lengths=lengths),
    "take": lambda v, places: v.take(places),
    # Sorts, searches and counts
    "bincount": lambda v: v.bincount(),
    "bucketize": lambda v, edges: torch.bucketize(v, edges),
    "isin": lambda v, edges: torch.isin(v, edges),
    "nonzero_static": lambda mask: mask.nonzero_static(size=ROWS * COLUMNS // 2),
    "searchsorted": lambda edges, v: torch.searchsorted(edges, v),
    "sort": lambda v: v.sort(),
    "sort_of_points": lambda points: points.sort(),
    "topk": lambda x: x.topk(10),
    "topk_of_many": lambda x: x.topk(200),
    "unique": lambda v: v.detach().unique(return_inverse=True, return_counts=True),
    "unique_rows": lambda points: points[:30_000].detach().unique(dim=0),
    "unique_consecutive": lambda v: v.detach().unique_consecutive(return_counts=True),
}
