"""What autograd knows of a call's arguments, and a traced graph does not."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd.graph import get_gradient_edge
from torch.fx import Graph

from serried.torch._internals import dynamo, extensions
from serried.torch._internals.pytree import tree_leaves


class HistoryError(Exception):
    """The graph cannot serve this call, and has not run."""


def places_of_targets(graph: Graph) -> list[int]:
    """The inputs with respect to which the graph takes a gradient."""
    calls = graph.find_nodes(op="call_function", target=torch.autograd.grad)
    given = [call.args[1] if len(call.args) > 1 else call.kwargs["inputs"] for call in calls]
    targets = {id(dynamo.example_of(node)) for node in tree_leaves(given)}
    inputs = enumerate(graph.find_nodes(op="placeholder"))
    return [place for place, node in inputs if id(dynamo.example_of(node)) in targets]


def require_plain_histories(arguments: Sequence[Any], places: Sequence[int]) -> None:
    targets = [arguments[place] for place in places if arguments[place].requires_grad]
    if any(map(extensions.has_gradient_hooks, targets)):
        raise HistoryError("an argument has a hook on its gradient")
    steps = [x.grad_fn for x in arguments if torch.is_tensor(x) and x.grad_fn] if targets else []
    ends = {get_gradient_edge(x)[0] for x in targets if steps}
    seen = set(steps)
    while steps:
        earlier = {step for step, _ in steps.pop().next_functions if step}
        if earlier & ends:
            raise HistoryError("an argument was computed from one whose gradient is taken")
        steps += earlier - seen
        seen |= earlier
