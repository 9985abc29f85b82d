"""Which of Serried's operators each ATen operator is."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch._ops import OpOverload

from serried._core import DType, Graph, Size, Value
from serried._errors import Error

aten = torch.ops.aten

# These stay with ATen's libraries by design, and so are no fallbacks.
BY_DESIGN = frozenset(
    {
        aten.mm,
        aten.addmm,
        aten.bmm,
        aten.baddbmm,
        aten.mv,
        aten.dot,
        aten.convolution,
        aten.convolution_backward,
        aten._scaled_dot_product_flash_attention_for_cpu,
        aten._scaled_dot_product_flash_attention_for_cpu_backward,
    }
)


@dataclass(frozen=True)
class Call:
    """What a rule works with: Serried's operators as methods, and what PyTorch expects back."""

    graph: Graph
    shapes: list[list[Size]]
    dtype: DType

    @property
    def shape(self) -> list[Size]:
        return self.shapes[0]

    def __getattr__(self, name: str) -> Callable[..., Value]:
        return functools.partial(self.graph.apply, name)

    def filled(self, value: object) -> Value:
        return self.full(self.shape, value, self.dtype)


# A rule takes a Call, and then every argument in the schema's order, with defaults filled in.
Rule = Callable[..., Value | list[Value]]


def _named(name: str) -> Rule:
    return lambda c, *arguments: getattr(c, name)(*arguments)


def _slice(c: Call, x: Value, axis: int, start: Any, _end: Any, step: Any) -> Value:
    return c.slice(x, axis, 0 if start is None else start, c.shape[axis], step)


def _slice_scatter(
    c: Call, base: Value, x: Value, axis: int, start: Any, _end: Any, step: Any
) -> Value:
    return c.slice_scatter(base, x, axis, 0 if start is None else start, step)


def _split(c: Call, x: Value, _sizes: Any, axis: int) -> list[Value]:
    pieces, start = [], Size(0)
    for shape in c.shapes:
        pieces.append(c.slice(x, axis, start, shape[axis], 1))
        start += shape[axis]
    return pieces


def _only(levels: list[Any]) -> Any:
    if len(levels) != 1:
        raise Error(f"Serried takes one jagged level, not {len(levels)}")
    return levels[0]


_SAME_NAME_AND_ARGUMENTS = """
    abs acos acosh add addcdiv addcmul amax amin asin asinh atan atan2 atanh bitwise_and
    bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor cat ceil clamp
    copysign cos cosh cumprod cumsum elu elu_backward eq erf erfc exp exp2 expm1 flip floor fmod
    frac ge gelu gelu_backward gt hardtanh hardtanh_backward hypot index index_add index_copy
    index_fill index_put index_reduce index_select isinf isnan le leaky_relu leaky_relu_backward
    lerp log log10 log1p log2 logical_and logical_not logical_or logical_xor lt masked_fill maximum
    minimum mul ne neg permute pow reciprocal relu remainder repeat round rsqrt select
    select_scatter sigmoid sigmoid_backward sign silu silu_backward sin sinh softplus
    softplus_backward sqrt stack sub tan tanh tanh_backward threshold threshold_backward transpose
    trunc where
"""

# By overload, or else by name.
_RULES: dict[object, Rule] = {
    **{getattr(aten, name): _named(name) for name in _SAME_NAME_AND_ARGUMENTS.split()},
    # Copies and views
    **dict.fromkeys(
        [aten.alias, aten.detach, aten.clone, aten.lift_fresh_copy], lambda _c, x, *_: x
    ),
    **dict.fromkeys(
        [aten.view.default, aten._unsafe_view, aten.squeeze, aten.unsqueeze],
        lambda c, x, *_: c.reshape(x, c.shape),
    ),
    aten._to_copy: lambda c, x, *_: c.cast(x, c.dtype),
    aten.copy: lambda c, _base, x, *_: c.expand(c.cast(x, c.dtype), c.shape),
    aten.expand: lambda c, x, *_: c.expand(x, c.shape),
    aten.t: lambda c, x: c.transpose(x, 0, -1),
    aten.slice.Tensor: _slice,
    aten.split.Tensor: _split,
    aten.split_with_sizes: _split,
    aten.unbind.int: lambda c, x, axis: [c.select(x, axis, i) for i in range(len(c.shapes))],
    # Creation
    **dict.fromkeys(
        [aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero], lambda c, *_: c.filled(0)
    ),
    **dict.fromkeys(
        [aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided, aten.new_empty_strided],
        lambda c, *_: c.filled(0),
    ),
    **dict.fromkeys([aten.ones, aten.ones_like, aten.new_ones], lambda c, *_: c.filled(1)),
    **dict.fromkeys(
        [aten.full, aten.full_like, aten.fill], lambda c, _, value, *__: c.filled(value)
    ),
    aten.new_full: lambda c, _x, _shape, value, *_: c.filled(value),
    aten.scalar_tensor: lambda c, value, *_: c.filled(value),
    aten.arange.default: lambda c, *_: c.arange(0, 1, c.shape[0], c.dtype),
    aten.arange.start: lambda c, start, *_: c.arange(start, 1, c.shape[0], c.dtype),
    aten.arange.start_step: lambda c, start, _, step, *__: c.arange(
        start, step, c.shape[0], c.dtype
    ),
    # Elementwise
    aten.rsub: lambda c, a, b, alpha: c.sub(b, a, alpha),
    aten.div: lambda c, a, b, rounding=None: c.div(a, b, rounding),
    aten.floor_divide: lambda c, a, b: c.div(a, b, "floor"),
    aten.clamp_min: lambda c, x, low: c.clamp(x, low, None),
    aten.clamp_max: lambda c, x, high: c.clamp(x, None, high),
    aten.sgn: _named("sign"),
    aten.__lshift__: _named("bitwise_left_shift"),
    aten.__rshift__: _named("bitwise_right_shift"),
    # Reductions
    aten.sum.default: lambda c, x, dtype: c.sum(x, None, False, dtype),
    aten.sum.dim_IntList: _named("sum"),
    aten.mean.default: lambda c, x, dtype: c.mean(x, None, False, dtype),
    aten.mean.dim: _named("mean"),
    aten.prod.default: lambda c, x, dtype: c.prod(x, None, False, dtype),
    aten.prod.dim_int: _named("prod"),
    aten.max.default: lambda c, x: c.amax(x, None, False),
    aten.min.default: lambda c, x: c.amin(x, None, False),
    aten.any: lambda c, x, axes=None, keep=False: c.any(x, axes, keep),
    aten.all: lambda c, x, axes=None, keep=False: c.all(x, axes, keep),
    # Padding
    aten.constant_pad_nd: _named("pad"),
    aten.slice_scatter: _slice_scatter,
    aten.slice_backward: lambda c, g, _, *bounds: _slice_scatter(c, c.filled(0), g, *bounds),
    aten.select_backward: lambda c, g, _, axis, at: c.select_scatter(c.filled(0), g, axis, at),
    # Gathers and scatters
    aten.gather: lambda c, x, axis, index, _sparse: c.gather(x, axis, index),
    aten.embedding: lambda c, table, ids, *_: c.embedding(table, ids),
    aten.embedding_dense_backward: _named("embedding_backward"),
    aten._unsafe_index: _named("index"),
    aten._unsafe_index_put: _named("index_put"),
    aten.scatter: lambda c, x, axis, index, source, how=None: c.scatter(
        x, axis, index, source, how, True
    ),
    aten.scatter_add: lambda c, *arguments: c.scatter(*arguments, "sum", True),
    aten.scatter_reduce: _named("scatter"),
    # Rows
    aten.segment_reduce: lambda c, x, how, lengths, _, *rest: c.segment_reduce(
        x, how, lengths, *rest
    ),
    aten._segment_reduce_backward: _named("segment_reduce_backward"),
    aten.repeat_interleave.Tensor: lambda c, lengths, _: c.repeat_interleave(lengths, c.shape[0]),
    aten._jagged_to_padded_dense_forward: lambda c, x, offsets, widths, padding: c.jagged_to_padded(
        x, _only(offsets), _only(widths), padding
    ),
    aten._padded_dense_to_jagged_forward: lambda c, x, offsets, _: c.padded_to_jagged(
        x, _only(offsets), c.shape[0]
    ),
}


def rule_for(op: OpOverload) -> Rule | None:
    return _RULES.get(op) or _RULES.get(op.overloadpacket)
