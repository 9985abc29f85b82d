"""Finds writes through views that PyTorch cannot turn into a pure program.

To do so it inverts the view, and two inverses are wrong. That of `expand` adds the change to the
base, which loses digits and makes NaN of an infinity. That of `unfold` builds the base from the
windows, with zeros where no window lies.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from serried.torch._internals import symbolic
from serried.torch._internals.fake import intercepting
from serried.torch._internals.operators import OpOverload, written_by
from serried.torch._internals.pytree import tree_leaves

aten = torch.ops.aten

_written_views: contextvars.ContextVar[Sequence[str]] = contextvars.ContextVar("views", default=())


def _windows_tile(x: torch.Tensor, axis: int, size: int, step: int) -> bool:
    return x.dim() > 0 and size == step and symbolic.guard_or_false(x.shape[axis] % size == 0)


def _has_no_inverse(operator: OpOverload, args: Sequence[Any]) -> bool:
    if operator is aten.unfold.default:
        return not _windows_tile(*args)
    return operator is aten.expand.default


@contextlib.contextmanager
def watching_writes() -> Iterator[None]:
    views = WeakIdKeyDictionary()  # each with the name of the operator that has no inverse
    written: list[str] = []

    def watch(operator: OpOverload, args: Sequence[Any], call: Callable[[], Any]) -> Any:
        before = len(written)
        result = call()
        del written[before:]  # what a shape rule does inside is no part of the program
        written.extend(views[x] for x in written_by(operator, args) if x in views)
        if operator.is_view:
            own = operator.overloadpacket.__name__ if _has_no_inverse(operator, args) else None
            if name := own or views.get(args[0]):
                views.update((view, name) for view in tree_leaves(result))
        return result

    token = _written_views.set(written)
    try:
        with intercepting(watch):
            yield
    finally:
        _written_views.reset(token)


def why_write_is_mistraced() -> str | None:
    """The reason, if the frame that Dynamo is tracing has such a write."""
    names = _written_views.get()
    return f"PyTorch mistraces a write through a view from {names[0]}" if names else None
