"""Circular padding, which PyTorch decomposes before Serried sees the graph.

Its form copies each border within the result, so a corner is a copy of a copy, and the gradient
undoes each of those in turn. Joining three slices along each axis writes every element once.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule

from serried.torch._internals import operators
from serried.torch._internals.symbolic import guard_or_false


def _pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Tensor:
    if not all(guard_or_false(width >= 0) for width in pad):
        return F.pad(input, pad, mode, value)
    for place in range(0, len(pad), 2):
        axis, (before, after) = -1 - place // 2, pad[place : place + 2]
        last = input.narrow(axis, input.shape[axis] - before, before)
        input = torch.cat([last, input, input.narrow(axis, 0, after)], axis)
    return input.contiguous()


def pad_circles_by_slices(module: GraphModule) -> None:
    for target in (F.pad, operators.pad):
        for node in module.graph.find_nodes(op="call_function", target=target):
            if "circular" in (*node.args[2:3], node.kwargs.get("mode")):
                node.target = _pad
                module.recompile()
