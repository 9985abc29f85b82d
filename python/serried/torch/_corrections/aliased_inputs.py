"""Inputs that share memory with an input that the graph updates.

AOTAutograd merges such inputs into views of one base. But it misses some overlaps, and nothing
makes a later call keep to the offsets, or even the sharing, of the first. So every graph is traced
as if its inputs lay apart, and each call checks that they do.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from serried.torch._corrections.aliased_results import Compile
from serried.torch._internals import aot_autograd, dynamo, runtime
from serried.torch._internals.fake import FakeTensor
from serried.torch._internals.pytree import tree_leaves

# Which memory, the first byte, and the byte after the last. Memory 0 is the address space.
Range = tuple[int, int, int]

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def _ranges_of(x: Any) -> Iterator[Range]:
    if type(x) not in _PLAIN:
        if not isinstance(x, torch.Tensor) or isinstance(x, FakeTensor):
            return
        if hasattr(x, "__tensor_flatten__"):
            parts = [getattr(x, name) for name in x.__tensor_flatten__()[0]]
            # The other parts describe the values, like the offsets that nested tensors share.
            for part in [p for p in parts if getattr(p, "dtype", None) == x.dtype] or parts:
                yield from _ranges_of(part)
            return
    if not runtime.has_storage(x) or x.is_nested or x.numel() == 0:
        return
    last = sum((size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True))
    # Addresses also reveal memory that two storages share, as after `from_numpy`.
    if (x.is_cpu or x.is_cuda) and (first := x.const_data_ptr()):
        yield 0, first, first + (last + 1) * x.itemsize
    else:
        first = x.storage_offset() * x.itemsize
        yield runtime.memory_of(x), first, first + (last + 1) * x.itemsize


def _overlap(values: Sequence[Any], updated: Collection[int]) -> bool:
    """Whether the range of a value at one of the `updated` places meets that of another value."""
    ranges = []
    for place, x in enumerate(values):
        # The usual case is written out, because an optimiser's step has hundreds of inputs.
        if type(x) in _PLAIN and x.is_cpu and runtime.has_storage(x) and x.is_contiguous():
            if (first := x.const_data_ptr()) and (size := x.nbytes):
                ranges.append((0, first, first + size, place in updated))
        else:
            ranges += [(*one, place in updated) for one in _ranges_of(x)]
    ranges.sort()
    current = end_of_any = end_of_updated = 0
    for memory, first, end, is_updated in ranges:
        if memory != current:
            current, end_of_any, end_of_updated = memory, 0, 0
        if first < (end_of_any if is_updated else end_of_updated):
            return True
        end_of_any = max(end_of_any, end)
        if is_updated:
            end_of_updated = end
    return False


def _share_a_version(values: Sequence[Any], places: Sequence[int]) -> bool:
    """Whether a value at one of the `places` has the storage, and so the version, of another.

    An update by the wrappers follows the pass, and would outdate all that it saved of that storage.
    """
    users = Counter(runtime.memory_of(x) for x in values if isinstance(x, torch.Tensor))
    return any(users[runtime.memory_of(values[place])] > 1 for place in places)


def unless_inputs_overlap(
    compile_: Compile, on_overlap: Callable[[], None], module: GraphModule, inputs: Sequence[Any]
) -> Callable[..., Any]:
    """Compiles a graph. A call whose inputs overlap calls `on_overlap`, and then runs eagerly."""
    # Dynamo also sees what only a backward pass updates, but nothing under `inference_mode`.
    seen = {*map(id, dynamo.updated_inputs(module.graph))}
    examples = tree_leaves([*map(dynamo.example_of, module.graph.find_nodes(op="placeholder"))])
    updates: dict[int | str, bool] = {i: False for i, x in enumerate(examples) if id(x) in seen}
    # Compiled autograd passes a list of tensors as one input.
    has_lists = any(isinstance(x, list | tuple | dict) for x in inputs)
    with aot_autograd.keeping_inputs_apart(updates):
        compiled = compile_(module, inputs)
    if not updates:
        return compiled

    held: dict[str, torch.Tensor] = dict(module.named_parameters(remove_duplicate=False))
    held |= module.named_buffers(remove_duplicate=False)
    tensors = [*held.values()]
    places = {name: place for place, name in enumerate(held)}
    updated = {
        places[key] if isinstance(key, str) else len(held) + key: by_wrappers
        for key, by_wrappers in updates.items()
    }
    late = [place for place, by_wrappers in updated.items() if by_wrappers]

    def run(*arguments: Any) -> Any:
        values = [*tensors, *(tree_leaves(arguments) if has_lists else arguments)]
        if _overlap(values, updated) or (late and _share_a_version(values, late)):
            on_overlap()
            return module.forward(*arguments)
        return compiled(*arguments)

    return run
