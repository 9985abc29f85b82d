"""Results that share the memory of an input, where AOTAutograd gets them wrong."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C._autograd import CreationMeta, _get_creation_meta
from torch.fx import GraphModule, Node

from serried.torch._rules.sizes import is_packed

Compile = Callable[[GraphModule, Sequence[Any]], Callable[..., Any]]


def _identity_of(node: Any) -> int | None:
    example = node.meta.get("example_value") if isinstance(node, Node) else None
    return id(example) if isinstance(example, torch.Tensor) else None


def _is_recorded(view: Any) -> bool:
    try:
        return view.grad_fn is not None
    except RuntimeError:  # its base has changed since, and so autograd refuses any use of it
        return False


def _set_outputs(module: GraphModule, outputs: Sequence[Any]) -> None:
    module.graph.output_node().args = (tuple(outputs),)
    module.recompile()


def _tensors_of(nodes: Sequence[Node]) -> list[torch.Tensor]:
    examples = (node.meta.get("example_value") for node in nodes)
    return [x for x in examples if isinstance(x, torch.Tensor) and x.layout is torch.strided]


def why_view_is_mistraced(module: GraphModule) -> str | None:
    """The wrappers make a returned view anew from its base.

    So gradients reach that base, and the strides of its new value, which has no gaps, are used
    on it.
    """
    inputs = _tensors_of(module.graph.find_nodes(op="placeholder"))
    updated = [x for x in inputs if not x.is_inference() and x._version and not is_packed(x)]
    for x in _tensors_of(module.graph.output_node().all_input_nodes):
        if x._is_view() and _get_creation_meta(x) == CreationMeta.NO_GRAD_MODE and _is_recorded(x):
            return "PyTorch mistraces a result that is a view of a view made under no_grad"
        if any(x is not base and x.untyped_storage() is base.untyped_storage() for base in updated):
            return "PyTorch mistraces a result that is a view of an updated input with gaps"
    return None


def without_returned_inputs(
    compile_: Compile, module: GraphModule, inputs: Sequence[Any]
) -> Callable[..., Any]:
    """Hides from AOTAutograd that a graph returns one of its own inputs.

    If the graph updates that input, and the wrappers update another, AOTAutograd miscounts the
    results, and puts the input in the place of an earlier one.
    """
    placeholders = module.graph.find_nodes(op="placeholder")
    places = {key: place for place, node in enumerate(placeholders) if (key := _identity_of(node))}
    outputs: Any = module.graph.output_node().args[0]
    sources = [places.get(_identity_of(output) or 0) for output in outputs]
    if all(source is None for source in sources):
        return compile_(module, inputs)
    _set_outputs(module, [o for o, source in zip(outputs, sources, strict=True) if source is None])
    graph = compile_(module, inputs)

    def run(*arguments: Any) -> list[Any]:
        results = iter(graph(*arguments))
        return [next(results) if source is None else arguments[source] for source in sources]

    return run
