"""Gives each traced result the layout that ATen's kernel gives it.

For some operators PyTorch traces other strides than the kernel makes, as for `roll` or `group_norm`
of a `channels_last` tensor. The trace decides the layout of a compiled result, the answer of
`stride()`, and whether `contiguous` copies. So where an operand is not in row-major order, the
kernel is run once on stand-ins, and the traced result takes the order of axes that it gave.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import torch

from serried.torch._internals import aot_autograd, fake, operators, pytree, runtime, symbolic
from serried.torch._internals.operators import OpOverload, written_by
from serried.torch._internals.symbolic import hint_of
from serried.torch._rules.aten import BY_DESIGN

aten = torch.ops.aten

# For a size that depends on data. It is small, as the kernel is really run.
_GUESS = 3
# Along an inner axis, these permute even an operand in row-major order.
_UNIQUES = (aten.unique_dim.default, aten.unique_consecutive.default)


@dataclasses.dataclass(frozen=True)
class _Layout:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    @classmethod
    def of(cls, x: torch.Tensor) -> Self:
        shape, strides = (tuple(hint_of(n, _GUESS) for n in ns) for ns in (x.shape, x.stride()))
        return cls(shape, strides, x.dtype, x.device)

    def is_permuted(self) -> bool:
        steps = [*filter(None, self.strides)]
        return steps != sorted(steps, reverse=True)

    def order(self, axes: Sequence[int]) -> list[int]:
        return sorted(axes, key=self.strides.__getitem__)

    def shrunk(self) -> Self:
        """At most two elements on each axis, with strides that compare as these do."""
        ranks = sorted({0, *self.strides})
        strides = tuple(2 ** ranks.index(stride) // 2 for stride in self.strides)
        return dataclasses.replace(
            self, shape=tuple(min(n, 2) for n in self.shape), strides=strides
        )


def _stand_in(operator: OpOverload, layout: _Layout) -> torch.Tensor:
    """A real tensor of this layout. Indices are zeros, which are in range, and numbers are ones."""
    x = torch.empty_strided(layout.shape, layout.strides, dtype=layout.dtype, device=layout.device)
    memory = x.new_empty(0).set_(x.untyped_storage())
    if operator in _UNIQUES:
        memory.random_(generator=torch.Generator(x.device))
    elif x.dtype == torch.bool:
        memory.fill_(operator is aten.index.Tensor)
    else:
        memory.fill_(x.is_floating_point() or torch.Tag.pointwise in operator.tags)
    return x


@functools.lru_cache(maxsize=1024)
def _kernels_layouts(operator: OpOverload, spec: Any, *leaves: Any) -> list[_Layout | None]:
    """Empty if the kernel refuses the stand-ins."""

    def run() -> list[_Layout | None]:
        real = [_stand_in(operator, x) if isinstance(x, _Layout) else x for x in leaves]
        device = next(x.device for x in leaves if isinstance(x, _Layout))
        draws = torch.Tag.nondeterministic_seeded in operator.tags
        others = [] if device.type == "cpu" else [device]
        with torch.random.fork_rng(others, enabled=draws, device_type=device.type):
            results = pytree.tree_leaves(operator(**pytree.tree_unflatten(real, spec)))
        return [_Layout.of(x) if _is_strided(x) else None for x in results]

    # A new thread has none of the modes and transforms that are on while PyTorch traces.
    with ThreadPoolExecutor(1) as thread, contextlib.suppress(RuntimeError, IndexError, ValueError):
        return thread.submit(run).result()
    return []


def _is_strided(x: object) -> bool:
    return isinstance(x, torch.Tensor) and x.layout is torch.strided and not x.is_nested


def _described(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return _Layout.of(leaf)
    if isinstance(leaf, torch.SymInt):
        return hint_of(leaf, _GUESS)
    if isinstance(leaf, torch.SymFloat | torch.SymBool):
        return symbolic.hint_or_one(leaf)
    return None if isinstance(leaf, torch.Generator) else leaf


def _true_layouts(operator: OpOverload, args: Sequence[Any]) -> list[_Layout | None]:
    """One for each result. Empty if the trace needs no check, or the kernel cannot be run."""
    tensors = [x for x in pytree.tree_leaves(args) if isinstance(x, torch.Tensor)]
    if not all(map(_is_strided, tensors)):
        return []
    layouts = [*map(_Layout.of, tensors)]
    is_doubtful = operator in _UNIQUES or any(layout.is_permuted() for layout in layouts)
    if not is_doubtful or any(0 in x.shape or x.device.type == "meta" for x in layouts):
        return []
    pairs = zip(operators.parameters_of(operator), args, strict=True)
    named = {one.name: x for one, x in pairs if x is not None or not one.has_default_value()}
    leaves, spec = pytree.tree_flatten(named)
    leaves = [*map(_described, leaves)]
    # These may be too large for memory, as a compiled program never stores them.
    if {torch.Tag.pointwise, torch.Tag.reduction}.intersection(operator.tags):
        leaves = [x.shrunk() if isinstance(x, _Layout) else x for x in leaves]
    return _kernels_layouts(operator, spec, *leaves)


def _laid_out(traced: Any, true: _Layout | None) -> Any:
    if true is None or not _is_strided(traced):
        return traced
    own = _Layout.of(traced)
    axes = [axis for axis, size in enumerate(own.shape) if size > 1]
    if len(own.shape) != len(true.shape) or any(true.shape[axis] < 2 for axis in axes):
        return traced
    if own.order(axes) == true.order(axes):
        return traced
    extents = [torch.sym_max(size, 1) for size in traced.shape]
    strides = [math.prod(extents[a] for a in axes if true.strides[a] < s) for s in true.strides]
    with fake.fake_mode_of(traced):
        return traced.new_empty_strided(traced.shape, strides)


def _makes_its_own_results(operator: OpOverload) -> bool:
    """The traces of products, convolutions and custom operators are trusted, and not checked."""
    is_trusted = operator.namespace != "aten" or operator.overloadpacket in BY_DESIGN
    return not (is_trusted or operators.returns_alias(operator))


def traced_with_true_layouts() -> contextlib.AbstractContextManager[None]:
    is_inside = False

    def correct(operator: OpOverload, args: Sequence[Any], call: Callable[[], Any]) -> Any:
        nonlocal is_inside
        # Backward kernels trust their operands, and autograd gives a gradient its own layout.
        if is_inside or runtime.is_in_backward():
            return call()
        is_inside = True
        try:
            result = call()
            if _makes_its_own_results(operator) and (true := _true_layouts(operator, args)):
                leaves, spec = pytree.tree_flatten(result)
                return pytree.tree_unflatten([*map(_laid_out, leaves, true)], spec)
            return result
        finally:
            is_inside = False

    return fake.intercepting(correct)


def _update_a_copy(record: Callable[..., Any], operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    """PyTorch replaces an update by the pure operator, whose result may have another layout.

    It does keep the layout under `copy_`.
    """
    operands = operators.in_schema_order(operator, args, kwargs)
    tensors = [x for x in pytree.tree_leaves(operands) if _is_strided(x)]
    is_doubtful = operator.namespace == "aten" and any(_Layout.of(x).is_permuted() for x in tensors)
    if not is_doubtful or operator is aten.copy_.default:
        return record(operator, *args, **kwargs)
    written = [x for x in written_by(operator, operands) if _is_strided(x) and x.dim() > 1]
    copies = {id(x): record(aten.clone.default, x) for x in written}
    args, kwargs = pytree.tree_map(lambda x: copies.get(id(x), x), (args, kwargs))
    result = record(operator, *args, **kwargs)
    originals = {id(copies[id(x)]): x for x in written}
    for x in originals.values():
        record(aten.copy_.default, x, copies[id(x)])
    return pytree.tree_map(lambda x: originals.get(id(x), x), result)


def updates_keeping_layouts() -> contextlib.AbstractContextManager[Any]:
    return aot_autograd.rewriting_updates(_update_a_copy)
