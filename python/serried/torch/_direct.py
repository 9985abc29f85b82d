"""Finds the graphs that Dynamo can call without AOTAutograd's wrappers, which cost microseconds."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.schemas import OutputType
from torch._guards import TracingContext
from torch.fx import GraphModule

from serried.torch import _fx

_PLAIN = (torch.Tensor, torch.nn.Parameter, torch.SymInt)


def wrappers_do_nothing(given: Sequence[Any], traced: GraphModule) -> bool:
    """For a graph without gradients that AOTAutograd has just traced from the `given` inputs."""
    context: Any = TracingContext.get()
    facts = context.fw_metadata
    return (
        all(type(x) in _PLAIN for x in given)
        and len(given) == len(facts.input_info) == len(traced.graph.find_nodes(op="placeholder"))
        and len(facts.output_info) == len(_fx.outputs_of(traced.graph))
        and not any(x.mutates_data or x.mutates_metadata for x in facts.input_info)
        and all(x.output_type is OutputType.non_alias for x in facts.output_info)
        and all(not x.dynamic_dims for x in facts.output_info)
        and facts.grad_enabled_mutation is None
        and not (facts.tokens or context.params_flat or context.fakify_first_call)
    )
