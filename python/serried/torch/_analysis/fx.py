"""Facts about the graphs that AOTAutograd traces."""

import operator
import re
import sys
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch._ops import OpOverload
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from serried._arguments import spelled_line

aten = torch.ops.aten

_FRAME = re.compile(r'File "(.*)", line (\d+)')
_OWN_FOLDERS = (PurePath(torch.__file__).parent, PurePath(__file__).parent)
_PLAIN_NAMES = {
    "_assert_async": "an assertion",
    "_local_scalar_dense": "item",
    "_assert_scalar": "a check on sizes",
}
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


# In the `meta` of a decomposition: the node that it stands for, and the input behind a placeholder.
WHOLE = "serried_whole"
GIVEN = "serried_given"


def whole_of(node: Node) -> Node:
    while WHOLE in node.meta:
        node = node.meta[WHOLE]
    return node


def given_for(node: Node) -> Node:
    while GIVEN in node.meta:
        node = node.meta[GIVEN]
    return node


def barrier(saved: Any) -> Any:
    """Serried cannot see through a call, so it keeps apart what is computed before and after."""
    return saved


def twin_of(example: Any) -> Any:
    return example.detach() if isinstance(example, torch.Tensor) else example


def example_of(node: Node) -> Any:
    """The fake tensor or symbolic number that a node gave while it was traced."""
    return node.meta.get("val")


def outputs_of(graph: Graph) -> list[Any]:
    outputs: Any = graph.output_node().args[0]
    return list(outputs)


def name_of(node: Node) -> str:
    node = whole_of(node)
    if isinstance(node.target, OpOverload):
        name = str(node.target.overloadpacket.__name__)
        return _PLAIN_NAMES.get(name, name)
    return "input" if node.op == "placeholder" else getattr(node.target, "__name__", node.op)


def location_of(node: Node) -> str:
    """The innermost line of the user's own that led to a node, as "model.py:41"."""
    node = whole_of(node)
    return users_line(_FRAME.findall(node.meta.get("stack_trace") or "")) or _module_of(node)


def users_line(stack: Sequence[tuple[str, object]]) -> str:
    frames = [(PurePath(file), line) for file, line in stack]
    others = [frame for frame in frames if not any(map(frame[0].is_relative_to, _OWN_FOLDERS))]
    users = [frame for frame in others if not _is_of_a_package(frame[0])]
    return next((spelled_line(*frame) for frame in reversed(users or others or frames)), "")


def _is_of_a_package(file: PurePath) -> bool:
    """Code that a package has generated, as PyTorch Geometric does, is named like its modules."""
    package, dot, _ = file.stem.partition(".")
    return file.is_relative_to(_OWN_FOLDERS[0].parent) or bool(dot and package in sys.modules)


def _module_of(node: Node) -> str:
    """For a module of PyTorch's own that was compiled directly, and so has no such line."""
    stack = node.meta.get("source_fn_stack") or node.meta.get("fwd_source_fn_stack")
    return f"the call of {stack[-1][0]}" if stack else ""


def base_of(node: Node) -> Node | None:
    """The node whose memory this one is a view of."""
    base = node.args[0] if node.op == "call_function" and node.args else None
    if not isinstance(base, Node):
        return None
    if node.target is operator.getitem:
        return base if base_of(base) else None
    is_view = isinstance(node.target, OpOverload) and node.target.is_view
    return base if is_view or node.target is aten._unsafe_view.default else None


def changes_nothing(view: Node) -> bool:
    """Whether it asks for the shape that its base has anyway."""
    if view.target not in (aten.expand.default, aten.view.default):
        return False
    own, base = (example_of(node).shape for node in (view, view.all_input_nodes[0]))
    return statically_known_true(sym_eq(own, base))


def root_of(node: Node) -> Node:
    while base := base_of(given_for(node)):
        node = base
    return given_for(node)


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
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(a.name, a.default_value) for a in rest)]


def is_unique_along_last_axis(node: Node) -> bool:
    positions: dict[object, int] = {aten.unique_dim.default: 1, aten.unique_consecutive.default: 3}
    return node.target in positions and schema_arguments(node)[positions[node.target]] == -1


def is_tangent(node: Node) -> bool:
    return node.op == "placeholder" and "tangents" in str(node.target)


def backward_nodes(joint: Graph, forward_outputs: int) -> set[Node]:
    """Those that eager PyTorch would run during the backward pass."""
    backward: set[Node] = set()
    needed = {out for out in outputs_of(joint)[:forward_outputs] if isinstance(out, Node)}
    for node in reversed(joint.nodes):
        is_primal = node.op == "placeholder" and not is_tangent(node)
        if is_primal or node in needed or node.meta.get("partitioner_tag") == "is_forward":
            break
        backward.add(node)
    for node in joint.nodes:
        if is_tangent(node) or backward.intersection(node.all_input_nodes):
            backward.add(node)
    return backward


def inputs_updated_by_wrappers(joint: Graph) -> set[Node]:
    updated = [
        description.mutated_input
        for description in joint.output_node().meta.get("desc", ())
        if isinstance(description, InputMutationAOTOutput)
    ]
    return {n for n in joint.find_nodes(op="placeholder") if n.meta.get("desc") in updated}


def unsaved_nodes(joint: Graph, forward_outputs: int, backward: set[Node]) -> set[Node]:
    """The inputs and outputs that eager PyTorch would not save, so that a user may change them."""
    inputs = joint.find_nodes(op="placeholder")
    outputs = {root_of(o) for o in outputs_of(joint)[:forward_outputs] if isinstance(o, Node)}
    saved = {
        root_of(used) for node in backward if node.op != "output" for used in node.all_input_nodes
    }
    return (outputs | set(inputs)) - saved - backward
