"""Finds the graphs that Dynamo can call without AOTAutograd's wrappers.

Those take a third of a small training step, and longer after a kernel has emptied the caches.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.schemas import OutputType
from torch._guards import TracingContext
from torch.autograd import Function

from serried._errors import Error
from serried.torch._aot.program import Compiled
from serried.torch._aot.saved import Private, plain_for_backward

_PLAIN = (torch.Tensor, torch.nn.Parameter, torch.SymInt)


@dataclasses.dataclass(frozen=True)
class Passes:
    """`forward` gives the outputs, what autograd saves, what is private, and sizes.

    `backward` takes the sizes, what was saved and the tangents, and gives the gradients that exist.
    """

    forward: Compiled
    backward: Compiled
    outputs: int
    saved: int
    private: int
    tangents: int
    has_gradient: Sequence[bool]  # for each input


class _SerriedStep(Function):
    @staticmethod
    def forward(ctx: Any, passes: Passes, *inputs: Any) -> tuple[Any, ...]:
        results = passes.forward.run([*inputs])
        end = passes.outputs + passes.saved
        ctx.save_for_backward(*results[passes.outputs : end])
        ctx.passes, ctx.sizes = passes, results[end + passes.private :]
        if passes.private:
            ctx.private = Private(results[end : end + passes.private])
        return tuple(results[: passes.outputs])

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *tangents: Any) -> tuple[Any, ...]:
        inputs = [*ctx.sizes, *map(plain_for_backward, ctx.saved_tensors)]
        if ctx.passes.private:
            inputs += ctx.private.take()
        inputs += map(plain_for_backward, tangents)
        ctx.maybe_clear_saved_tensors()  # so that each is freed after its last use
        if torch.is_grad_enabled():
            # What was saved may need no gradient, although the gradients depend on the inputs.
            anchor = torch.empty(0, requires_grad=True)
            gradients = iter(_LastDerivative.apply(ctx.passes.backward, anchor, *inputs))
        else:
            gradients = iter(ctx.passes.backward.run(inputs))
        return None, *[next(gradients) if exists else None for exists in ctx.passes.has_gradient]


class _LastDerivative(Function):
    """A backward pass under ``create_graph``, which fails only if it is differentiated."""

    @staticmethod
    def forward(_ctx: Any, backward: Compiled, _anchor: Any, *inputs: Any) -> tuple[Any, ...]:
        return tuple(backward.run([*inputs]))

    @staticmethod
    def backward(_ctx: Any, *_tangents: Any) -> None:
        raise Error(
            "torch.compile does not support double backward; "
            "take the first gradient inside the compiled function, with torch.func.grad"
        )


def _facts() -> Any:
    """About the graph that AOTAutograd has just traced."""
    return TracingContext.get().fw_metadata


def _wrappers_do_nothing(
    given: Sequence[Any], program: Compiled, inputs: int, outputs: int
) -> bool:
    context, facts = TracingContext.get(), _facts()
    return (
        not program.calls  # ATen's operators need the modes that the wrappers set
        and not program.updates
        and all(type(x) in _PLAIN for x in given)
        and len(given) == len(facts.input_info) == inputs
        and len(facts.output_info) == outputs
        and not any(x.mutates_data or x.mutates_metadata for x in facts.input_info)
        and all(x.output_type is OutputType.non_alias for x in facts.output_info)
        and facts.grad_enabled_mutation is None
        and not (facts.tokens or context.params_flat or context.fakify_first_call)
    )


def _marking_sizes(run: Callable[..., Any]) -> Callable[..., Any]:
    """Tells a graph that takes these outputs which sizes change, and so spares it a compilation."""
    marks = [(i, x.dynamic_dims) for i, x in enumerate(_facts().output_info) if x.dynamic_dims]

    def marking(*arguments: Any) -> Any:
        outputs = run(*arguments)
        for place, axes in marks:
            outputs[place]._dynamo_propagated_dynamic_indices = set(axes)
        return outputs

    return marking if marks else run


def direct_inference(
    given: Sequence[Any], program: Compiled, inputs: int, outputs: Sequence[Any]
) -> Callable[..., Any] | None:
    if not _wrappers_do_nothing(given, program, inputs, len(outputs)):
        return None
    run = program.as_boxed(outputs)
    return _marking_sizes(lambda *arguments: run([*arguments]))


def direct_training(given: Sequence[Any], passes: Passes) -> Callable[..., Any] | None:
    is_plain = (
        _wrappers_do_nothing(given, passes.forward, len(passes.has_gradient), passes.outputs)
        and not passes.backward.updates
        and passes.tangents == passes.outputs
        and [x.requires_grad for x in _facts().input_info] == passes.has_gradient
    )
    return _marking_sizes(lambda *inputs: _SerriedStep.apply(passes, *inputs)) if is_plain else None
