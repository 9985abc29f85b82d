"""The operators of `torch.ops.fbgemm`, in terms of `serried.torch.jagged`."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from serried.torch import jagged
from serried.torch._rules import rows


def _values_of(function: Callable[..., tuple[Tensor, Any]]) -> Callable[..., Tensor]:
    return lambda *arguments, **keywords: function(*arguments, **keywords)[0]


def _mul_backward(gradient: Tensor, offsets: list[Tensor], y: Tensor, x: Tensor) -> Any:
    widths = y.shape[1 : len(offsets) + 1]
    return (
        jagged.jagged_dense_elementwise_mul(gradient, offsets, y)[0],
        jagged.jagged_to_padded_dense(gradient * x, offsets, widths),
    )


def _vector_mul_backward(gradient: Tensor, v: Tensor, values: Tensor, offsets: Tensor) -> Any:
    weights, vectors = rows.by_head(v, values, offsets)
    each = gradient.reshape(offsets.shape[0] - 1, *vectors.shape[1:])
    of_weights = rows.row_matmul(vectors, each[..., None], offsets, v.shape[1])[..., 0]
    return (
        jagged.jagged_2d_to_dense(of_weights, offsets, v.shape[1]).mT.flatten(0, 1),
        rows.row_matmul(weights, each[..., None, :], offsets, v.shape[1]).flatten(1),
    )


def _pack_segments_backward(gradient: Tensor, lengths: Tensor, total: int, _width: int) -> Tensor:
    return rows.to_jagged(gradient, [jagged.asynchronous_complete_cumsum(lengths.long())], total)


# FBGEMM's autograd functions are traced, and call operators of these further names.
FBGEMM: dict[str, Callable[..., Any]] = {
    **{name: getattr(jagged, name) for name in jagged.__all__},
    **{
        f"{name}_forward": getattr(jagged, name)
        for name in (
            "batched_dense_vec_jagged_2d_mul",
            "jagged_jagged_bmm",
            "jagged_to_padded_dense",
        )
    },
    **{
        f"{name}_forward": _values_of(getattr(jagged, name))
        for name in (
            "dense_to_jagged",
            "jagged_dense_bmm",
            "jagged_dense_dense_elementwise_add_jagged_output",
            "jagged_dense_elementwise_mul",
            "jagged_softmax",
        )
    },
    "batched_dense_vec_jagged_2d_mul_backward": _vector_mul_backward,
    "jagged_dense_elementwise_mul_backward": _mul_backward,
    "jagged_softmax_backward": rows.row_softmax_backward,
    "jagged_to_padded_dense_backward": rows.to_jagged,
    "pack_segments_backward": _pack_segments_backward,
}
