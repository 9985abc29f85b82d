"""The structure of the graphs that AOTAutograd traces: views, layouts, and the two passes."""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from serried.torch._internals import symbolic
from serried.torch._internals.nodes import example_of, is_tagged_forward, is_tangent
from serried.torch._internals.operators import OpOverload, parameters_of

aten = torch.ops.aten

_LAYOUT_READERS = {
    aten.as_strided,
    aten.as_strided_copy,
    aten.as_strided_scatter,
    aten._reshape_alias,
    aten.resize,
    aten.resize_as,
    aten.sym_storage_offset,
    aten.sym_stride,
}


# Keys in the `meta` of a decomposition's nodes, which link them to the graph around it.
_DECOMPOSED = "serried_decomposed"
_OPERAND = "serried_operand"


def link_decomposition(parts: Graph, node: Node) -> None:
    """Records that `parts` computes `node`, with one placeholder for each of its input nodes."""
    for part in parts.nodes:
        part.meta[_DECOMPOSED] = node
    placeholders = parts.find_nodes(op="placeholder")
    for placeholder, operand in zip(placeholders, node.all_input_nodes, strict=True):
        placeholder.meta[_OPERAND] = operand


def undecomposed(node: Node) -> Node:
    """The node of the traced graph whose decomposition this is part of, or else `node` itself."""
    while _DECOMPOSED in node.meta:
        node = node.meta[_DECOMPOSED]
    return node


def resolved(node: Node) -> Node:
    """The operand that a decomposition's placeholder stands for, or else `node` itself."""
    while _OPERAND in node.meta:
        node = node.meta[_OPERAND]
    return node


def barrier(saved: Any) -> Any:
    """An identity that no pass sees through, so that nothing fuses or is recomputed across it."""
    return saved


def outputs_of(graph: Graph) -> list[Any]:
    outputs: Any = graph.output_node().args[0]
    return list(outputs)


def multiply_adds(product: Node) -> symbolic.Integer:
    """Those of `mm`, `addmm` or their like, whose factors are the last two tensors."""
    first = example_of([x for x in product.args if isinstance(x, Node)][-2])
    count: symbolic.Integer = example_of(product).numel() * first.shape[-1]
    return count


def base_of(node: Node) -> Node | None:
    """The node whose memory this one is a view of."""
    base = node.args[0] if node.op == "call_function" and node.args else None
    if not isinstance(base, Node):
        return None
    if node.target is operator.getitem:
        return base if base_of(base) else None
    is_view = isinstance(node.target, OpOverload) and node.target.is_view
    return base if is_view or node.target is aten._unsafe_view.default else None


def is_identity_view(view: Node) -> bool:
    """Whether it is an `expand` or a `view` to the shape that its base already has."""
    if view.target not in (aten.expand.default, aten.view.default):
        return False
    own, base = (example_of(node).shape for node in (view, view.all_input_nodes[0]))
    return symbolic.are_provably_equal(own, base)


def root_of(node: Node) -> Node:
    """The node that owns the memory, behind any chain of views."""
    while base := base_of(resolved(node)):
        node = base
    return resolved(node)


def reads_layout(node: Node) -> bool:
    return getattr(node.target, "overloadpacket", None) in _LAYOUT_READERS


def has_layout_read(node: Node) -> bool:
    """Whether the program depends on where in memory the elements of a node's result lie."""
    return any(
        reads_layout(user) or (base_of(user) is node and has_layout_read(user))
        for user in node.users
    )


def schema_arguments(node: Node) -> list[Any]:
    """All arguments of an ATen call, in the schema's order."""
    assert isinstance(node.target, OpOverload)
    rest = parameters_of(node.target)[len(node.args) :]
    return [*node.args, *(node.kwargs.get(a.name, a.default_value) for a in rest)]


def is_unique_along_last_axis(node: Node) -> bool:
    positions: dict[object, int] = {aten.unique_dim.default: 1, aten.unique_consecutive.default: 3}
    return node.target in positions and schema_arguments(node)[positions[node.target]] == -1


def backward_nodes(joint: Graph, forward_outputs: int) -> set[Node]:
    """Those that eager PyTorch would run during the backward pass.

    These are the nodes after the last one of the forward pass, and all that depend on a tangent.
    """
    backward: set[Node] = set()
    needed = {out for out in outputs_of(joint)[:forward_outputs] if isinstance(out, Node)}
    for node in reversed(joint.nodes):
        is_primal = node.op == "placeholder" and not is_tangent(node)
        if is_primal or node in needed or is_tagged_forward(node):
            break
        backward.add(node)
    for node in joint.nodes:
        if is_tangent(node) or backward.intersection(node.all_input_nodes):
            backward.add(node)
    return backward


def unsaved_nodes(joint: Graph, forward_outputs: int, backward: set[Node]) -> set[Node]:
    """The inputs and outputs that eager PyTorch would not save, so that a user may change them."""
    inputs = joint.find_nodes(op="placeholder")
    outputs = {root_of(o) for o in outputs_of(joint)[:forward_outputs] if isinstance(o, Node)}
    saved = {
        root_of(used) for node in backward if node.op != "output" for used in node.all_input_nodes
    }
    return (outputs | set(inputs)) - saved - backward
