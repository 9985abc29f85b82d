"""Finds the constants that are mostly zeros, such as tables of Clebsch-Gordan coefficients.

The count is a hint. Compiled code looks for the zeros again in each call.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from serried.torch._internals import aot_autograd, dynamo

_MOST_ENTRIES = 1 << 24
_NONZEROS = "serried_nonzeros"


def count_nonzeros(x: object) -> int | None:
    """None unless it is such a constant. A parameter is none, even if it starts as zeros."""
    if type(x) is not torch.Tensor or x.requires_grad or not x.is_floating_point():
        return None
    is_plain = x.device.type == "cpu" and x.layout is torch.strided and not x.is_nested
    if not is_plain or x.dim() < 2 or x.numel() > _MOST_ENTRIES:
        return None
    with dynamo.on_real_tensors():
        count = int(x.count_nonzero())
    return count if 2 * count < x.numel() else None


def sparse_inputs(graph: Graph, inputs: Sequence[Any]) -> dict[int, int]:
    """The count for each input of Dynamo's graph that has one. An argument is no constant."""
    pairs = enumerate(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    counts = {i: count_nonzeros(x) for i, (node, x) in pairs if dynamo.is_held_by_function(node)}
    return {place: count for place, count in counts.items() if count is not None}


def note_nonzeros(traced: Graph, counts: dict[int, int]) -> None:
    """Passes those counts on to a graph that AOTAutograd has traced."""
    for node in traced.find_nodes(op="placeholder") if counts else ():
        node.meta[_NONZEROS] = counts.get(aot_autograd.place_of_input(node))


def nonzeros_of(node: Node) -> int | None:
    return node.meta.get(_NONZEROS)
