"""The rules for `embedding_bag` and its backward operators."""

from typing import Any

import torch

from serried._core import Value
from serried._errors import Error
from serried.torch._devices.framework import DTYPES
from serried.torch._rules.rule import Call, Rule

aten = torch.ops.aten

_MODES = ("sum", "mean", "max")


def _forward(c: Call, table: Value, ids: Value, offsets: Value, *options: Any) -> list[Value]:
    _by_frequency, mode, _sparse, weights, _has_last_offset, padding_id = options
    bags, *for_backward = c.embedding_bag(
        table, ids, offsets, c.shape[0], _MODES[mode], weights, padding_id
    )
    # Where ATen's backward operators have no use for one of these, its size is arbitrary.
    resized = [
        c.pad(x, [0, like[0] - x.shape[0]], 0) if len(like) == 1 else x
        for x, like in zip(for_backward, c.shapes[1:], strict=True)
    ]
    return [bags, *(c.cast(x, DTYPES[c.results[1].dtype]) for x in resized)]


def _backward(c: Call, gradient: Value, ids: Value, offsets: Value, *rest: Any) -> Any:
    _bags, _sizes, winners, rows, by_frequency, mode, sparse, weights, padding_id = rest
    if sparse:
        raise Error("its result is sparse")
    if by_frequency:
        raise Error("Serried has no scale_grad_by_freq for bags")
    return c.embedding_bag_backward(
        gradient, ids, offsets, winners, rows, _MODES[mode], weights, padding_id
    )


def _weights_backward(
    c: Call, gradient: Value, table: Value, ids: Value, offsets: Value, *rest: Any
) -> Any:
    _bags, _mode, padding_id = rest
    return c.embedding_bag_weights_backward(gradient, table, ids, offsets, padding_id)


RULES: dict[object, Rule] = {
    aten._embedding_bag: _forward,
    aten._embedding_bag_forward_only: _forward,
    aten._embedding_bag_backward: _backward,
    aten._embedding_bag_per_sample_weights_backward: _weights_backward,
}
