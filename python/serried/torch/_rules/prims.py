"""The rules for the primitives in which PyTorch writes some of its decompositions."""

import math
from typing import Any

import torch

from serried._core import Value
from serried.torch._internals.operators import fma
from serried.torch._rules.rule import Call, Rule, named

prims = torch.ops.prims


def _broadcast_in_dim(c: Call, x: Value, _shape: Any, axes: list[int]) -> Any:
    shape = [x.shape[axes.index(a)] if a in axes else 1 for a in range(len(c.shape))]
    return c.expand(c.reshape(x, shape), c.shape)


def _reduction(name: str, *more: object) -> Rule:
    """For a primitive, an empty list of axes reduces none. For ATen, it reduces all."""
    return lambda c, x, axes, _dtype: getattr(c, name)(x, axes, False, *more) if axes else x


def _unless_nan(name: str) -> Rule:
    return lambda c, a, b: c.where(c.isnan(a), b, c.where(c.isnan(b), a, getattr(c, name)(a, b)))


_SAME_NAME_AND_ARGUMENTS = """
    abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor cat
    ceil cos cosh eq erf erfc exp exp2 expm1 floor fmod ge gt hypot le log log10 log1p log2 lt
    maximum minimum mul ne neg pow reciprocal remainder round rsqrt sign sin sinh sqrt tan tanh
    trunc where
"""

RULES: dict[object, Rule] = {
    **{getattr(prims, name): named(name) for name in _SAME_NAME_AND_ARGUMENTS.split()},
    **dict.fromkeys([prims.clone, prims.view_of], lambda _c, x, *_: x),
    **dict.fromkeys(
        [prims.collapse, prims.collapse_view, prims.reshape, prims.split_dim, prims.squeeze],
        lambda c, x, *_: c.reshape(x, c.shape),
    ),
    prims.convert_element_type: lambda c, x, *_: c.cast(x, c.dtype),
    prims.broadcast_in_dim: _broadcast_in_dim,
    prims.transpose: named("permute"),
    prims.rev: named("flip"),
    prims.iota: lambda c, _length, start, step, *_: c.arange(start, step, c.shape[0], c.dtype),
    prims.add: lambda c, a, b: c.add(a, b, 1),
    prims.sub: lambda c, a, b: c.sub(a, b, 1),
    prims.div: lambda c, a, b: c.div(a, b, None if c.results[0].is_floating_point() else "trunc"),
    # Dynamo writes `addcmul_` and the like with this.
    fma: lambda c, a, b, addend: c.add(c.mul(a, b), addend, 1),
    prims.fmax: _unless_nan("maximum"),
    prims.fmin: _unless_nan("minimum"),
    prims.isfinite: lambda c, x: c.lt(c.abs(x), math.inf),
    prims.sum: _reduction("sum", None),
    prims.amax: _reduction("amax"),
    prims.amin: _reduction("amin"),
}
