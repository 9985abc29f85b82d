"""The layouts in which a backward pass writes its results."""

from collections.abc import Callable

from torch.fx import Node

from serried.torch._analysis.strides import reading_order
from serried.torch._internals.nodes import example_of, is_tangent
from serried.torch._translation.updates import PureGraph


def orders_of_gradients(
    pure: PureGraph, is_native: Callable[[object], bool]
) -> dict[Node, list[int]]:
    """A gradient that is traced in row-major order takes the order of its input instead.

    The trace often has that order only from the zeros in a formula, and autograd would copy it.
    """
    inputs = [n for n in pure.module.graph.find_nodes(op="placeholder") if not is_tangent(n)]
    gradients = pure.gradients[2 * len(pure.backward_updates) :]
    return {
        gradient: reading_order(example_of(x))
        for x, gradient in zip(inputs, gradients, strict=False)
        if isinstance(gradient, Node)
        and all(user.op == "output" for user in gradient.users)
        and all(is_native(example_of(node)) for node in (x, gradient))
        and reading_order(example_of(gradient)) == [*range(example_of(x).dim())]
    }
