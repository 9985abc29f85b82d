"""Gradients of the results of a graph that takes a gradient itself, as in training on forces.

Most callers of such a graph never ask for them, though its parameters require gradients. So the
forward pass keeps only its inputs, and a backward pass is compiled when one is first needed. That
computes the graph again, and is itself a function that takes a gradient.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from serried.torch._whole.retracing import Retraceable

Compile = Callable[[Callable[..., Any]], Callable[..., Any]]


_recorded: ContextVar[list[Callable[[], object]] | None] = ContextVar("recorded", default=None)


@contextlib.contextmanager
def recording_backward_passes() -> Iterator[list[Callable[[], object]]]:
    """Gives a function for each call that expects a backward pass, which runs that pass on ones."""
    passes: list[Callable[[], object]] = []
    token = _recorded.set(passes)
    try:
        yield passes
    finally:
        _recorded.reset(token)


@contextlib.contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(usual)


class LazyBackward:
    """`graph` changes the inputs at `updated`, and its outputs at `places` need gradients."""

    def __init__(
        self,
        graph: Retraceable,
        places: Sequence[int],
        updated: Collection[int],
        compile_: Compile,
    ) -> None:
        def gradients(parts: Any, wanted: Any, tangents: Any, create_graph: bool) -> Any:
            inputs = graph.joined(*parts)
            own = [x.clone() if at in updated else x for at, x in enumerate(inputs)]
            # Each gradient ends at a view, even if one input was computed from another.
            for at in wanted:
                own[at] = own[at].view_as(own[at])
            outputs = graph.function(*own)
            used = [(at, x) for at, x in zip(places, tangents, strict=True) if x is not None]
            return torch.autograd.grad(
                [outputs[at] for at, _ in used],
                [own[at] for at in wanted],
                [tangent for _, tangent in used],
                create_graph=create_graph,
                allow_unused=True,
            )

        self._graph, self._places, self._updated = graph, places, updated
        self._gradients = compile_(gradients)
        self._default_dtype = torch.get_default_dtype()

    def kept(self, inputs: Sequence[Any]) -> list[Any]:
        """The inputs as `attach` needs them. Call this before the graph runs."""
        return [x.clone() if at in self._updated else x for at, x in enumerate(inputs)]

    def attach(self, outputs: Sequence[Any], kept: Sequence[Any]) -> list[Any]:
        results = [*outputs]
        # The anchor makes autograd record the step even if only the graph's own leaves need it.
        anchor = torch.empty(0, requires_grad=True)
        with torch.enable_grad():
            attached = _Step.apply(self, [outputs[at] for at in self._places], anchor, *kept)
        for at, output in zip(self._places, attached, strict=True):
            results[at] = output
        if self._graph.creates_graph and (passes := _recorded.get()) is not None:
            run = torch.no_grad()(attached[0].grad_fn.apply)
            passes.append(lambda: run(*map(torch.ones_like, attached)))
        return results

    def gradients(self, inputs: list[Any], wanted: list[int], tangents: Any) -> dict[int, Any]:
        create_graph = torch.is_grad_enabled()
        if not wanted or all(tangent is None for tangent in tangents):
            return {}
        with (
            torch.enable_grad(),
            torch.autocast("cpu", enabled=False),
            _default_dtype(self._default_dtype),
        ):
            found = self._gradients(self._graph.split(inputs), wanted, tangents, create_graph)
        return dict(zip(wanted, found, strict=True))


class _Step(Function):
    @staticmethod
    def forward(ctx: Any, owner: LazyBackward, outputs: list[Tensor], _: Any, *inputs: Any) -> Any:
        # A gradient of zeros for an unused output would make NaN where that output is infinite.
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*(x if torch.is_tensor(x) else None for x in inputs))
        ctx.owner, ctx.numbers = owner, [None if torch.is_tensor(x) else x for x in inputs]
        return tuple(output.detach() for output in outputs)

    @staticmethod
    @torch.compiler.disable(recursive=False)  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *tangents: Any) -> Any:
        pairs = zip(ctx.saved_tensors, ctx.numbers, strict=True)
        inputs = [number if tensor is None else tensor for tensor, number in pairs]
        wanted = [at for at, needs in enumerate(ctx.needs_input_grad[3:]) if needs]
        gradients = ctx.owner.gradients(inputs, wanted, tangents)
        return None, None, None, *map(gradients.get, range(len(inputs)))
