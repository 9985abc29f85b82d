"""Keeps the winners of maxima and minima under hooks that round what is saved.

A backward pass finds a winner by its equality with the result. Eager PyTorch saves both, and they
stay equal when both are rounded. A value that is computed again from rounded inputs would not.
"""

from typing import Any

import torch
from torch._dynamo.guards import install_guard
from torch._dynamo.source import GlobalStateSource
from torch._functorch._aot_autograd.utils import top_saved_tensors_hooks
from torch._guards import Guard
from torch.fx import Graph, Node

from serried.torch._analysis import fx

aten = torch.ops.aten


def _compared_by(node: Node) -> list[Any]:
    if node.target is aten.eq.Tensor:
        return [*node.args]
    if node.target is aten._segment_reduce_backward.default and node.args[3] in ("max", "min"):
        return [*node.args[1:3]]
    return []


def _holds_floats(node: Any) -> bool:
    example = fx.example_of(node) if isinstance(node, Node) else None
    return isinstance(example, torch.Tensor) and example.is_floating_point()


def _compared_values(backward: set[Node]) -> set[Node]:
    """What the forward pass computes, and the backward pass compares, as it is or rearranged."""
    reached: set[Node] = set()
    pending = [operand for node in backward for operand in _compared_by(node)]
    while pending:
        node = pending.pop()
        if _holds_floats(node) and node not in reached:
            reached.add(node)
            pending += node.all_input_nodes if node in backward else []
    return {node for node in reached - backward if fx.root_of(node).op == "call_function"}


def _guard_against_hooks(builder: Any, guard: Guard) -> None:
    builder.guard_manager.root.add_lambda_guard(
        lambda _: top_saved_tensors_hooks() is None,
        ["no hooks for saved tensors are set"],
        guard.user_stack,
    )


def keep_compared(joint: Graph, backward: set[Node]) -> dict[Node, Node]:
    """Under hooks, has compared values saved, and gives the barrier that does so for each.

    That costs memory and time, so a call without hooks gets a compilation of its own.
    """
    compared = _compared_values(backward)
    if compared and top_saved_tensors_hooks() is None:
        install_guard(Guard(GlobalStateSource(), _guard_against_hooks))
        return {}
    barriers = {}
    for node in compared:
        with joint.inserting_after(node):
            barrier = barriers[node] = joint.call_function(fx.barrier, (node,))
        barrier.meta = {"val": fx.example_of(node), "stack_trace": node.meta.get("stack_trace")}
        node.replace_all_uses_with(barrier, lambda user: user in backward and user.op != "output")
    return barriers
