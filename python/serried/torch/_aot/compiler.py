"""Has AOTAutograd trace a graph of Dynamo's, and compiles its passes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.fx.experimental._backward_state import BackwardState

from serried import _core
from serried._errors import Error, NotCompiledError
from serried.torch._analysis import fx
from serried.torch._aot.direct import Passes, direct_inference, direct_training
from serried.torch._aot.program import Compiled, Wrapper, boxed, outputs_like, with_example
from serried.torch._aot.saved import hooks_left_to_autograd
from serried.torch._corrections.mixed_precision import WIDENED
from serried.torch._devices.placement import Placement
from serried.torch._options import Options
from serried.torch._report import AtenCall, Source
from serried.torch._rules.aten import stays_with_aten
from serried.torch._translation.translate import NUMBERS, Translation, translate, translate_joint
from serried.torch._translation.updates import PureGraph, Update, is_update, save_copies


def _why_left_whole(module: GraphModule, placement: Placement) -> str | None:
    examples = [fx.example_of(node) for node in module.graph.nodes]
    tensors = [example for example in examples if isinstance(example, torch.Tensor)]
    reasons = [placement.why_foreign(tensor) for tensor in tensors]
    if reasons and all(reasons):
        return reasons[0]
    if any(isinstance(example, BackwardState) for example in examples):
        return "the graph has hooks that run in the backward pass"
    for node in module.graph.nodes:
        is_mutable = isinstance(node.target, OpOverload) and node.target._schema.is_mutable
        if is_mutable and not is_update(node):
            return f"the graph changes a tensor in place with {fx.name_of(node)}"
        if getattr(node.target, "namespace", None) == "streams":
            return "the graph uses several streams"
        if fx.is_unique_along_last_axis(node):
            return "PyTorch traces a wrong shape for unique with dim=-1; count from the front"
    return None


def _own_example() -> torch.Tensor | None:
    """For a saved tensor that PyTorch never traced.

    To cut a graph for DistributedDataParallel, Dynamo calls each part once on examples alone.
    """
    context: Any = TracingContext.get()
    with context.fake_mode:
        return torch.empty(0) if context.fakify_first_call else None


def _count_computed(outputs: Sequence[Any]) -> int:
    return sum(isinstance(output, Node) for output in outputs)


def _declare_nothing_donated() -> None:
    """The backward pass reads this when it runs, where the setting `donated_buffer` is on again."""
    context: Any = TracingContext.get()
    context.fw_metadata.bw_donated_idxs = []


class AotCompiler:
    """Compiles what Dynamo hands over, and keeps the results for `explain`."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._passes: Passes | None = None  # of the graph that was last cut in two
        self.results: list[Compiled | list[AtenCall]] = []

    def __call__(self, module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        direct: Callable[..., Any] | None = None
        records = torch.is_grad_enabled()  # if not, the graph may turn gradients on for itself

        def compile_inference(traced: GraphModule, examples: list[Any]) -> Callable[..., Any]:
            nonlocal direct
            program = self._compile_inference(traced)
            if program is None:
                return boxed(traced, examples)
            outputs = fx.outputs_of(traced.graph)
            direct = direct_inference(inputs, program, len(examples), outputs)
            return program.as_boxed(outputs)

        def compile_forward(traced: GraphModule, examples: list[Any]) -> Callable[..., Any]:
            nonlocal direct
            _declare_nothing_donated()
            direct = direct_training(inputs, self._passes) if records and self._passes else None
            return boxed(traced, examples)

        compile_graph = aot_autograd(
            inference_compiler=compile_inference,
            partition_fn=self._compile_training,
            fw_compiler=compile_forward,
            bw_compiler=boxed,
            decompositions=WIDENED,
            # Or the wrappers would show autograd every update, even one made under `no_grad`.
            keep_inference_input_mutations=True,
        )
        settings = torch._functorch.config.patch(
            # A program never writes to what it saved, so a graph can always be retained.
            donated_buffer=False,
            # Or the gradient of returned windows is copied into overlapping memory, and is wrong.
            guess_tangent_strides_as_outputs=False,
        )
        with settings, hooks_left_to_autograd():
            wrapped = compile_graph(module, inputs)
        return direct or wrapped

    def _placement_of(self, module: GraphModule) -> Placement:
        return Placement.of(map(fx.example_of, module.graph.nodes), self._options.codegen)

    def _refuse_if_strict(self, fallbacks: Sequence[tuple[Node, str]]) -> None:
        if self._options.strict and fallbacks:
            lines = [
                f"{fx.name_of(node)} is not compiled: {reason}"
                + (f"\n  at {location}" if (location := fx.location_of(node)) else "")
                for node, reason in fallbacks
            ]
            raise NotCompiledError("\n".join(dict.fromkeys(lines)))

    def _leave_whole(self, module: GraphModule, reason: str) -> None:
        nodes = [n for n in module.graph.nodes if isinstance(n.target, torch._ops.OperatorBase)]
        lacking = [n for n in nodes if not stays_with_aten(n.target)]
        self._refuse_if_strict([(node, reason) for node in lacking])
        self.results.append(
            [
                AtenCall(Source(fx.name_of(n), fx.location_of(n)), reason if n in lacking else None)
                for n in nodes
            ]
        )

    def _keep(
        self,
        name: str,
        executable: _core.Executable,
        translation: Translation,
        updates: Sequence[Update],
    ) -> Compiled:
        compiled = Compiled(name, executable, translation, updates)
        self.results.append(compiled)
        return compiled

    def _compile_inference(self, module: GraphModule) -> Compiled | None:
        placement = self._placement_of(module)
        if reason := _why_left_whole(module, placement):
            self._leave_whole(module, reason)
            return None
        pure = PureGraph(module, len(fx.outputs_of(module.graph)))
        translation = translate(pure, placement)
        self._refuse_if_strict(translation.fallbacks)
        executable = _core.compile(translation.graph, placement.codegen)
        return self._keep("forward", executable, translation, pure.forward_updates)

    def _compile_training(
        self, joint: GraphModule, inputs: Any, *, num_fwd_outputs: int, **settings: Any
    ) -> tuple[GraphModule, GraphModule]:
        self._passes = None
        # The body of a higher-order operator comes with no inputs, and is traced again afterwards.
        if inputs:
            placement = self._placement_of(joint)
            result = _why_left_whole(joint, placement) or self._split(
                joint, placement, num_fwd_outputs
            )
            if not isinstance(result, str):
                return result
            self._leave_whole(joint, result)
        forward, backward = min_cut_rematerialization_partition(
            joint, inputs, num_fwd_outputs=num_fwd_outputs, **settings
        )
        if inputs:
            save_copies(forward, joint.graph, num_fwd_outputs)
        return forward, backward

    def _split(
        self, joint: GraphModule, placement: Placement, forward_count: int
    ) -> tuple[GraphModule, GraphModule] | str:
        """The two passes, or why there is no way to part them."""
        pure = PureGraph(joint, forward_count)
        translation = translate_joint(pure, placement)
        self._refuse_if_strict(translation.fallbacks)
        try:
            training = _core.compile_training(
                translation.graph, _count_computed(pure.outputs), placement.codegen
            )
        except Error as error:
            return str(error)

        all_outputs = fx.outputs_of(joint.graph)
        outputs, gradients = all_outputs[:forward_count], all_outputs[forward_count:]
        placeholders = joint.graph.find_nodes(op="placeholder")
        tangents = [*filter(fx.is_tangent, placeholders)]
        passes = self._passes = Passes(
            forward=self._keep("forward", training.forward, translation, pure.forward_updates),
            backward=self._keep("backward", training.backward, translation, pure.backward_updates),
            outputs=_count_computed(outputs),
            saved=len(training.saved) - training.private_count,
            private=training.private_count,
            tangents=len(tangents),
            has_gradient=[isinstance(gradient, Node) for gradient in gradients],
        )
        first = Wrapper()
        primals = [first.placeholder_like(node) for node in placeholders if node not in tangents]
        results = first.run(passes.forward, primals)
        returned = outputs_like(outputs, results)
        saved = []
        for (position, function), node in zip(training.saved, results, strict=False):
            example = _own_example() if function is None else translation.calls[function].example
            saved.append(with_example(node, example) if position is None else primals[position])
        sizes = [
            with_example(next(results), translation.sizes.example_of(s))
            for s in training.saved_symbols
        ]
        private = saved[passes.saved :] + [primals[position] for position in pure.states]
        box = [first.private(private)] if private else []

        # Autograd takes the numbers last, and gives them back first.
        kept = [*sizes, *saved[: passes.saved], *box]
        numbers = [node for node in kept if isinstance(fx.example_of(node), NUMBERS)]
        others = [node for node in kept if node not in numbers]
        second = Wrapper()
        restored = {
            n: second.placeholder(f"saved_{n.name}", fx.example_of(n)) for n in numbers + others
        }
        given = [*map(second.placeholder_like, tangents)]
        results = second.run(passes.backward, [*(restored[node] for node in kept), *given])
        return first.finish(returned + others + numbers), second.finish(
            outputs_like(gradients, results)
        )
