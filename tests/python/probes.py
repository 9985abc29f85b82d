"""Ways to look at what Dynamo and AOTAutograd trace, without compiling it."""

import contextlib
import types

import torch

from serried.torch._internals import (
    aot_autograd,
    dynamo,
    nodes,
    symbolic,
)


class Probe:
    """A back end that runs graphs eagerly, and keeps what `look` finds while each is compiled."""

    def __init__(self, look=lambda module, inputs: module, around=contextlib.nullcontext):
        self.look, self.around, self.found = look, around, []

    def serried_tracing(self, tracer):
        self.tracer = tracer
        return self.around(tracer)

    def __call__(self, module, inputs):
        self.found.append(self.look(module, inputs))
        return module.forward

    def run(self, function, *arguments, fullgraph=True, **settings):
        self.result = torch.compile(function, backend=self, fullgraph=fullgraph, **settings)(
            *arguments
        )
        return self.found[-1]


def through_aot(function, *arguments, context=contextlib.nullcontext, **settings):
    """The graph that AOTAutograd traces, joint if it has a backward pass, and its signature."""
    seen = types.SimpleNamespace()

    def note_signature():
        seen.signature = aot_autograd.plain_signature()

    def inference(module, _examples):
        seen.graph = module.graph
        note_signature()
        return aot_autograd.boxed(module)

    def partition(joint, inputs, **rest):
        seen.graph = joint.graph
        nodes.require_descriptions(joint.graph)
        return aot_autograd.default_partition(joint, inputs, **rest)

    def backend(module, inputs):
        with context():
            return aot_autograd.compile_graph(
                module,
                inputs,
                compile_inference=inference,
                partition=partition,
                after_partition=note_signature,
                decompositions={},
            )

    seen.result = torch.compile(function, backend=backend, fullgraph=True, **settings)(*arguments)
    return seen


def calls(graph, target):
    return graph.find_nodes(op="call_function", target=target)


def leaf(*shape):
    return torch.ones(shape, requires_grad=True)


def first_output(module):
    return dynamo.example_of(module.graph.output_node().all_input_nodes[0])


def bound_of_masked_select(module, _inputs):
    return symbolic.bounds_of(first_output(module).shape[0], lambda _: (0, 999))[1]


SMALL_AND_LARGE = torch.ones(3), torch.ones(4, 3, dtype=torch.bool)
