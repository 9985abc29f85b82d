"""Takes the tensors out of nested tuples, lists and dicts, and puts others in their place."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from serried._arguments import operand
from serried._creation import is_array
from serried._dim import Dim
from serried._tensor import Tensor

# None stands for a leaf. It is hashable if the values that are no leaves are.
Nesting: TypeAlias = tuple[Any, ...] | None


def is_argument(x: object) -> bool:
    """Floats count, so that a new value of one needs no new code."""
    return isinstance(x, float | np.floating) or is_array(x)


def is_result(x: object) -> bool:
    return isinstance(x, Dim) or is_array(x)


def split(tree: Any, is_leaf: Callable[[object], bool], leaves: list[Any]) -> Nesting:
    if is_leaf(tree):
        leaves.append(tree)
        return None
    if isinstance(tree, tuple | list):
        return type(tree), tuple(split(item, is_leaf, leaves) for item in tree)
    if isinstance(tree, dict):
        return dict, tuple(split(item, is_leaf, leaves) for item in tree.values()), tuple(tree)
    return None, type(tree), tree


def flatten(tree: Any, is_leaf: Callable[[object], bool]) -> tuple[list[Tensor], Nesting]:
    leaves: list[Any] = []
    nesting = split(tree, is_leaf, leaves)
    return [operand(leaf) for leaf in leaves], nesting


def _rebuilt(nesting: Nesting, leaves: Iterator[Any]) -> Any:
    if nesting is None:
        return next(leaves)
    kind = nesting[0]
    if kind is None:
        return nesting[2]
    items = [_rebuilt(item, leaves) for item in nesting[1]]
    if kind is dict:
        return dict(zip(nesting[2], items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def unflatten(leaves: Iterable[Any], nesting: Nesting) -> Any:
    return _rebuilt(nesting, iter(leaves))


class OnLeaves:
    """A function as one from a list of tensors to another. It keeps how its last results nested."""

    def __init__(self, function: Callable[..., Any], args_and_kwargs: Nesting) -> None:
        self._function, self._arguments = function, args_and_kwargs
        self.results: Nesting = None

    def with_nesting(self, leaves: list[Tensor]) -> tuple[list[Tensor], Nesting]:
        args, kwargs = unflatten(leaves, self._arguments)
        return flatten(self._function(*args, **kwargs), is_result)

    def __call__(self, leaves: list[Tensor]) -> list[Tensor]:
        results, self.results = self.with_nesting(leaves)
        return results
