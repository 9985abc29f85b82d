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
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import torch

from serried.torch._internals import aot_autograd, fake, operators, pytree, symbolic
from serried.torch._internals.operators import OpOverload, written_by
from serried.torch._internals.symbolic import hint_of
from serried.torch._rules.aten import BY_DESIGN

aten = torch.ops.aten

# For a size that depends on data. It stays above 1 if it is halved a few times.
_GUESS = 64
_LEAST_CAP = 8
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

    def packed(self, shape: Sequence[Any]) -> list[Any]:
        """Strides for another shape that compare as these do, those of axes of size 1 too.

        Such an axis has no say in where an element lies, but it does decide a later memory format.
        """
        steps = [
            (step, n)
            for step, n, own in zip(self.strides, shape, self.shape, strict=True)
            if own > 1
        ]
        return [
            math.prod(n for step, n in steps if 0 < step < stride) if stride else 0
            for stride in self.strides
        ]

    def shrunk(self, smaller: Mapping[int, int]) -> Self:
        shape = tuple(smaller.get(n, n) for n in self.shape)
        if shape == self.shape:
            return self
        return dataclasses.replace(self, shape=shape, strides=tuple(self.packed(shape)))


def _stand_in(operator: OpOverload, layout: _Layout) -> torch.Tensor:
    """A real tensor of this layout. Indices are zeros, which are in range, and numbers are ones."""
    x = torch.empty_strided(layout.shape, layout.strides, dtype=layout.dtype, device=layout.device)
    memory = x.new_empty(0).set_(x.untyped_storage())
    if operator in _UNIQUES:
        memory.random_(generator=torch.Generator(x.device))
    elif x.dtype == torch.bool:
        memory.fill_(operator is aten.index.Tensor)
    else:
        is_arithmetic = (
            torch.Tag.pointwise in operator.tags or operator is aten.floor_divide.default
        )
        memory.fill_(x.is_floating_point() or is_arithmetic)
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


def _true_layouts(operator: OpOverload, args: Sequence[Any], count: int) -> list[_Layout | None]:
    """One for each of `count` results. Empty if no check is needed, or the kernel cannot run."""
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
    # An operand may be too large for memory, if the compiled program never stores it.
    cap = _cap_for(operator, args)
    # Sizes keep their order, by which ATen breaks a tie between strides.
    large = sorted({n for layout in layouts for n in layout.shape if n > cap})
    smaller = {n: min(n, cap * rank) for rank, n in enumerate(large, 2)}
    for given in ([x.shrunk(smaller) if isinstance(x, _Layout) else x for x in leaves], leaves):
        if len(found := _kernels_layouts(operator, spec, *given)) == count:
            return found
    return []


def _cap_for(operator: OpOverload, args: Sequence[Any]) -> int:
    """A size for stand-ins, well above any size, window or count among the arguments."""
    pairs = zip(operators.parameters_of(operator), args, strict=True)
    integers = pytree.tree_leaves([x for one, x in pairs if "int" in str(one.type)])
    sizes = [abs(hint_of(n, _GUESS)) for n in integers if isinstance(n, int | torch.SymInt)]
    return max(_LEAST_CAP, 4 * max(sizes, default=0))


def _laid_out(traced: Any, true: _Layout | None) -> Any:
    if true is None or not _is_strided(traced):
        return traced
    own = _Layout.of(traced)
    # Where a size came out as 0 or 1 by chance, the kernel has shown no order for its axis.
    is_long = [
        n > 1 or bool(symbolic.free_unbacked_symbols(size))
        for n, size in zip(own.shape, traced.shape, strict=True)
    ]
    if 0 in true.shape or 0 in true.strides or is_long != [n > 1 for n in true.shape]:
        return traced
    if own.packed(own.shape) == true.packed(own.shape):
        return traced
    with fake.fake_mode_of(traced):
        extents = [torch.sym_max(size, 1) for size in traced.shape]
        return traced.new_empty_strided(traced.shape, true.packed(extents))


def _makes_its_own_results(operator: OpOverload) -> bool:
    """The traces of products, convolutions and custom operators are trusted, and not checked."""
    is_trusted = operator.namespace != "aten" or operator.overloadpacket in BY_DESIGN
    # Such a kernel would read its workspace with no check.
    is_trusted |= "rnn" in operator.name() and "backward" in operator.name()
    return not (is_trusted or operators.returns_alias(operator))


def traced_with_true_layouts() -> contextlib.AbstractContextManager[None]:
    is_inside = False

    def correct(operator: OpOverload, args: Sequence[Any], call: Callable[[], Any]) -> Any:
        nonlocal is_inside
        # No code of the user's sees a layout within the backward pass that AOTAutograd adds.
        if is_inside or aot_autograd.is_tracing_backward():
            return call()
        is_inside = True
        try:
            result = call()
            if not _makes_its_own_results(operator):
                return result
            leaves, spec = pytree.tree_flatten(result)
            true = _true_layouts(operator, args, len(leaves))
            return pytree.tree_unflatten([*map(_laid_out, leaves, true)], spec) if true else result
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
