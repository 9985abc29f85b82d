"""Finds programs that read memory by raw strides where PyTorch has traced a wrong layout.

For some operators the traced strides are not those of the kernel. A compiled graph, its gradient
included, has the traced ones, and so `as_strided` would pick other elements than in eager PyTorch.
"""

import dis
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Any

import torch
from torch._guards import TracingContext
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, Node, map_arg
from torch.utils._pytree import tree_leaves

from serried.torch import _fx
from serried.torch._sizes import hint_of, is_dense, memory_order

# For a size that depends on data. It is small, as the operator is really run.
_GUESS = 3


def _tensors_in(value: Any) -> list[torch.Tensor]:
    return [x for x in tree_leaves(value) if isinstance(x, torch.Tensor)]


def _is_row_major(tensor: torch.Tensor) -> bool:
    return is_dense(tensor) and memory_order(tensor) == sorted(range(tensor.dim()))


def _stand_in(node: Node) -> Any:
    """A real value with the traced layout. Zero is an index, and one is fit for most arithmetic."""
    example = _fx.example_of(node)
    if not isinstance(example, torch.Tensor):
        return hint_of(example, _GUESS) if isinstance(example, torch.SymInt) else example.node.hint
    shape, strides = ([hint_of(n, _GUESS) for n in ns] for ns in (example.shape, example.stride()))
    tensor = torch.empty_strided(shape, strides, dtype=example.dtype, device=example.device)
    memory = tensor.new_empty(0).set_(tensor.untyped_storage())
    memory.fill_(example.is_floating_point() or example.dtype == torch.bool)
    return tensor


def _have_one_layout(real: torch.Tensor, traced: torch.Tensor) -> bool:
    orders = [[axis for axis in memory_order(x) if real.shape[axis] > 1] for x in (real, traced)]
    return orders[0] == orders[1] and is_dense(real) == is_dense(traced)


def _is_traced_rightly(node: Node) -> bool:
    """Views follow from their strides, and the author of a custom operator vouches for it."""
    if not isinstance(node.target, OpOverload) or node.target.namespace != "aten":
        return True
    traced = _tensors_in(_fx.example_of(node))
    operands = _tensors_in([*map(_fx.example_of, node.all_input_nodes)])
    if _fx.base_of(node) or any(x.layout != torch.strided for x in traced + operands):
        return True
    if all(map(_is_row_major, traced + operands)):
        return True
    try:
        with unset_fake_temporarily(), torch.random.fork_rng([]), torch._C._DisableAutocast():
            arguments, keywords = map_arg((node.args, node.kwargs), _stand_in)
            real = _tensors_in(node.target(*arguments, **keywords))
    except Exception:  # of any class; an operator that refuses the stand-ins proves nothing
        return False
    return all(map(_have_one_layout, real, traced))


def _before_readers(graph: Graph) -> Iterator[Node]:
    """Readers in a backward pass are autograd's own, and use the traced strides."""
    read: set[Node] = set()
    for node in reversed(graph.nodes):
        if node in read:
            yield node
            read.update(node.all_input_nodes)
        elif _fx.reads_layout(node) and node.meta.get("partitioner_tag") != "is_backward":
            read.add(node.all_input_nodes[0])


def _calls_stride(code: CodeType) -> bool:
    # From Python 3.12 on, a method is loaded by the same instruction as an attribute.
    loads = (i for i in dis.get_instructions(code) if i.argval == "stride")
    return any(i.opname == "LOAD_METHOD" or "NULL|self" in i.argrepr for i in loads)


def has_traced_strides() -> bool:
    """Dynamo answers `stride()` with the traced strides, and puts those into its own graph."""
    return any(map(_calls_stride, TracingContext.get().traced_code))


def why_layout_is_misread(graph: Graph) -> str | None:
    mistraced = next(itertools.filterfalse(_is_traced_rightly, _before_readers(graph)), None)
    if mistraced is None:
        return None
    return f"the graph reads raw strides, and PyTorch traces others for {_fx.name_of(mistraced)}"
