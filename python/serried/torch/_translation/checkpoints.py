"""Activation checkpointing: the backward pass gets its own copy of each marked operator."""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from serried.torch._analysis import fx
from serried.torch._decompositions.compositions import dropout_scale
from serried.torch._internals import nodes
from serried.torch._internals.nodes import example_of
from serried.torch._internals.operators import OpOverload
from serried.torch._internals.pytree import tree_leaves
from serried.torch._translation.extremes import compared_in

aten = torch.ops.aten

# Operators of other namespaces may draw random numbers or communicate, without a tag that says so.
_KNOWN_NAMESPACES = ("aten", "fbgemm", "prims", "serried")


def _has_floats(node: Node) -> bool:
    examples = tree_leaves(example_of(node))
    return any(isinstance(x, torch.Tensor) and x.is_floating_point() for x in examples)


def _is_recomputable(node: Node) -> bool:
    """Random draws, results whose size depends on data, and inputs of the next region are saved."""
    region = nodes.checkpoint_of(node)
    if not nodes.is_checkpointed(node) or nodes.makes_unbacked_size(node):
        return False
    if any(nodes.checkpoint_of(u) != region for u in node.users if nodes.is_checkpointed(u)):
        return False
    if node.target is operator.getitem:
        return _is_dropped_out(node) or _is_recomputable(node.all_input_nodes[0])
    return (
        isinstance(node.target, OpOverload)
        and node.target.namespace in _KNOWN_NAMESPACES
        and torch.Tag.nondeterministic_seeded not in node.target.tags
    )


def _is_dropped_out(node: Node) -> bool:
    if node.target is not operator.getitem:
        return False
    source = node.all_input_nodes[0]
    return source.target is aten.native_dropout.default and source.args[2] is not False


class _Rematerialiser:
    def __init__(self, joint: Graph, backward: set[Node]) -> None:
        self._joint = joint
        self._backward = backward
        self._copies: dict[Node, Node] = {}
        self._order = {node: place for place, node in enumerate(joint.nodes)}
        # The products of a copy may be ordered otherwise than those of its original. The gradient
        # of a maximum needs equal bits, so it compares copies only, or none.
        self._kept: set[Node] = set()
        for compared in (compared_in(node, backward) for node in backward):
            if not all(map(_is_recomputable, compared)):
                self._kept |= compared

    def recompute_for(self, user: Node) -> None:
        """Inserts the copies that `user` needs right before it, unless they exist already."""
        wanted = [node for node in user.all_input_nodes if self._is_recomputed(node)]
        missing, pending = set(), list(wanted)
        while pending:
            node = pending.pop()
            if node not in missing and node not in self._copies and _has_floats(node):
                missing.add(node)
                pending += self._inputs_of(node) if self._is_recomputed(node) else []
        with self._joint.inserting_before(user):
            for node in sorted(missing, key=self._order.__getitem__):
                self._copies[node] = self._copy_of(node)
        for node in wanted:
            user.replace_input_with(node, self._copies[node])

    def _is_recomputed(self, node: Node) -> bool:
        # Masks and indices are small, and are worth sharing with the forward pass.
        is_original = node not in self._backward and node not in self._kept
        return is_original and _has_floats(node) and _is_recomputable(node)

    def _inputs_of(self, node: Node) -> list[Node]:
        return (node.all_input_nodes[0] if _is_dropped_out(node) else node).all_input_nodes

    def _copy_of(self, node: Node) -> Node:
        if not self._is_recomputed(node):
            # A saved value. Without the barrier, the copies would be merged with their originals.
            copy = self._joint.call_function(fx.barrier, (node,))
        elif _is_dropped_out(node):
            copy = self._dropout_again(node.all_input_nodes[0])
        else:
            copy = self._joint.node_copy(node, lambda given: self._copies.get(given, given))
        return self._in_backward(copy, node, example_of(node))

    def _dropout_again(self, dropout: Node) -> Node:
        """Applies the saved mask to the recomputed input, as the backward operator does."""
        x, p, _ = fx.schema_arguments(dropout)
        mask = self._joint.call_function(operator.getitem, (dropout, 1))
        self._in_backward(mask, dropout, example_of(dropout)[1])
        arguments = (self._copies[x], mask, dropout_scale(p))
        return self._joint.call_function(aten.native_dropout_backward.default, arguments)

    def _in_backward(self, new: Node, like: Node, example: Any) -> Node:
        self._backward.add(new)
        return nodes.annotate(new, example, at=like)


def recompute_checkpointed(joint: Graph, backward: set[Node]) -> None:
    """Adds the copies to `joint` and to `backward`."""
    rematerialiser = _Rematerialiser(joint, backward)
    for user in [node for node in joint.nodes if node in backward and node.op != "output"]:
        rematerialiser.recompute_for(user)
