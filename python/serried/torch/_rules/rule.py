"""A rule is a function that writes one of PyTorch's operators in terms of Serried's."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from serried._core import DType, Graph, Size, Value
from serried.torch._analysis.strides import extents_of
from serried.torch._devices.framework import DTYPES
from serried.torch._rules.sizes import Sizes


@dataclass(frozen=True)
class Call:
    """A rule's first argument. It has the shapes and dtypes of the results that PyTorch expects.

    Any other attribute is the C++ operator of that name, so `c.exp(x)` adds a node to the graph.
    """

    graph: Graph
    sizes: Sizes
    results: list[Any]  # fake tensors, or None

    @property
    def shapes(self) -> list[list[Size]]:
        return [self.sizes.shape(extents_of(result)) for result in self.results]

    @property
    def shape(self) -> list[Size]:
        return self.sizes.shape(extents_of(self.results[0]))

    @property
    def dtype(self) -> DType:
        return DTYPES[self.results[0].dtype]

    def known_extent(self, axis: int) -> Size | None:
        return self.sizes.known(self.results[0].shape[axis])

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self.graph.apply, name)

    def filled(self, value: object) -> Any:
        """A constant of the result's shape and dtype."""
        return self.full(self.shape, value, self.dtype)

    def narrowed(self, values: list[Value]) -> list[Value]:
        """Casts each value to the dtype of its result."""
        pairs = zip(values, self.results, strict=True)
        return [x if like is None else self.cast(x, DTYPES[like.dtype]) for x, like in pairs]


# A rule takes a Call, and then every argument in the schema's order, with defaults filled in.
# It gives a value, or a list of them.
Rule = Callable[..., Any]


def named(name: str) -> Rule:
    """The rule that passes its arguments unchanged to Serried's operator of this name."""
    return lambda c, *arguments: getattr(c, name)(*arguments)
