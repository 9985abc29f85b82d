"""PyTorch's symbolic integers as Serried's sizes."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sympy
import torch
from torch._guards import TracingContext
from torch.utils._sympy import functions

from serried._core import Graph, Size

Integer = int | torch.SymInt

UNKNOWN_SIZE_GUESS = 4096


def _remainder(a: Size, b: Size) -> Size:
    return a - a // b * b


_FOLDS: dict[type, Callable[[Size, Size], Size]] = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    sympy.Max: Size.max,
    sympy.Min: Size.min,
    functions.Max: Size.max,
    functions.Min: Size.min,
    functions.FloorDiv: operator.floordiv,
    functions.CleanDiv: operator.floordiv,
    functions.Mod: _remainder,
    functions.PythonMod: _remainder,
}


class UnknownSizeError(Exception):
    """A size that does not follow from those of the inputs and of earlier results."""


def hint_of(number: Integer, guess: int = UNKNOWN_SIZE_GUESS) -> int:
    """A typical value. Unlike `int`, this puts no guard on the compiled function."""
    if isinstance(number, int):
        return number
    if isinstance(number.node.hint, int):
        return number.node.hint
    expression = number.node.expr
    return int(expression.xreplace(dict.fromkeys(expression.free_symbols, guess)))


def extents_of(tensor: torch.Tensor) -> list[Integer]:
    """The shape, with a guard on each size that is 1 now, as that decides how it broadcasts."""

    def is_one(size: Integer) -> bool:
        return bool(isinstance(size, torch.SymInt) and size.node.hint == 1 and size == 1)

    return [1 if is_one(size) else size for size in tensor.shape]


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The axes from slowest to fastest."""
    shape, strides = [*map(hint_of, tensor.shape)], [*map(hint_of, tensor.stride())]
    axes = list(range(len(shape)))
    return axes if 0 in shape else sorted(axes, key=lambda a: (-strides[a], shape[a] == 1))


def is_packed(tensor: torch.Tensor) -> bool:
    """Whether the elements have no gaps between them, and no overlaps."""
    shape, expected = [*map(hint_of, tensor.shape)], 1
    if 0 in shape:
        return True
    for axis in reversed(memory_order(tensor)):
        if shape[axis] != 1 and hint_of(tensor.stride(axis)) != expected:
            return False
        expected *= shape[axis]
    return True


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether the elements fill the memory from its start."""
    is_empty = 0 in map(hint_of, tensor.shape)
    return is_empty or (is_packed(tensor) and hint_of(tensor.storage_offset()) == 0)


class Sizes:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[sympy.Expr, Size] = {}
        self._numbers: dict[int | None, torch.SymInt] = {}  # by symbol

    def of(self, number: Integer) -> Size:
        return Size(number) if isinstance(number, int) else self._translated(number.node.expr)

    def shape(self, numbers: Sequence[Integer]) -> list[Size]:
        return [self.of(number) for number in numbers]

    def revealed(self, number: Integer) -> Size:
        """The size of something that PyTorch hands over, which may be a new symbol."""
        known = self.known(number)
        return (
            self.learned(number, self._graph.add_symbol(hint_of(number)))
            if known is None
            else known
        )

    def known(self, number: Integer) -> Size | None:
        try:
            return self.of(number)
        except UnknownSizeError:
            return None

    def learned(self, number: Integer, size: Size) -> Size:
        """The size that PyTorch means by `number`. If that is new to Serried, it is `size`."""
        if (known := self.known(number)) is not None:
            return known
        assert isinstance(number, torch.SymInt)
        self._numbers.setdefault(size.symbol, number)
        return self._known.setdefault(number.node.expr, size)

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """If the body raises, what it has learned and required is forgotten."""
        mark, known = self._graph.mark(), dict(self._known)
        try:
            yield
        except Exception:
            self._graph.rewind(mark)
            self._known = known
            raise

    def example_of(self, symbol: int) -> torch.SymInt:
        """PyTorch's name for a symbol, or a new one."""
        if symbol in self._numbers:
            return self._numbers[symbol]
        shapes: Any = TracingContext.get().fake_mode.shape_env  # type: ignore[union-attr]
        with shapes.ignore_fresh_unbacked_symbols():
            number: torch.SymInt = shapes.create_unbacked_symint()
        return number

    def guard_coinciding(self) -> bool:
        """Has PyTorch guard on the equalities that help fusion. Says whether there were any."""
        pairs = [
            (self.example_of(a), self.example_of(b)) for a, b in self._graph.coinciding_sizes()
        ]
        known = [(a, b) for a, b in pairs if a.node.has_hint() and b.node.has_hint()]
        return sum(bool(a == b) for a, b in known) > 0

    def _translated(self, expression: sympy.Expr) -> Size:
        if expression in self._known:
            return self._known[expression]
        if expression.is_Integer:
            return Size(int(expression))
        if type(expression) in _FOLDS:
            return functools.reduce(
                _FOLDS[type(expression)], map(self._translated, expression.args)
            )
        if isinstance(expression, sympy.Pow) and expression.exp.is_Integer and expression.exp > 0:
            factors = [self._translated(expression.base)] * int(expression.exp)
            return functools.reduce(operator.mul, factors)
        raise UnknownSizeError(f"the size {expression} is known only to PyTorch")
