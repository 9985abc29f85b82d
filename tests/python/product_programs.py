"""Small programs with matrix products, one for each rewrite."""

import pytest
import torch
import torch.nn.functional as F
from harness import floats

from serried.torch import explain

NODES, EDGES = 40, 600


def edges(nodes=NODES, count=EDGES):
    """The first and the last node are neither read nor reached."""
    return torch.randint(1, nodes - 1, (2, count)).unbind()


def summed(messages, target, like):
    return messages.new_zeros(len(like), *messages.shape[1:]).index_add(0, target, messages)


def network(x, first, second, bias, source, target):
    hidden = F.silu(torch.cat([x[target], x[source]], 1) @ first)
    return summed(F.linear(hidden, second, bias), target, x)


def differences(x, weight, source, target):
    return summed(((x[source] - x[target]) @ weight).tanh(), target, x)


def averaged(x, weight, source, target):
    messages = x[source].relu() @ weight
    wide = target[:, None].expand_as(messages)
    means = messages.new_zeros(len(x), weight.shape[1])
    return means.scatter_reduce(0, wide, messages, "mean", include_self=False)


def edge_matrices(x, bond, table, source, target):
    matrices = (bond @ table).view(-1, 24, 16)
    return summed((x[source][:, None] @ matrices)[:, 0], target, x)


def typed(x, table, kind, source, target):
    return summed(torch.einsum("ei,eio->eo", x[source].sin(), table[kind]), target, x)


def one_hot(x, table, kind, source, target):
    hot = F.one_hot(kind, 5).to(x.dtype)
    return summed(torch.einsum("et,tio,ei->eo", hot, table, x[source].sin()), target, x)


def chain(x, first, second, third):
    return (x @ first).view(-1, 4, 12).flatten(1) @ second @ third


def arguments_of(function, nodes=NODES, count=EDGES):
    x, kind = floats(nodes, 24), torch.randint(5, (count,))
    weights = {
        network: [floats(48, 32), floats(20, 32), floats(20)],
        differences: [floats(24, 32) / 4],
        averaged: [floats(24, 32)],
        edge_matrices: [floats(count, 3), floats(3, 24 * 16)],
        typed: [floats(5, 24, 32), kind],
        one_hot: [floats(5, 24, 32), kind],
    }
    leaves = [w.detach().requires_grad_(w.is_floating_point()) for w in weights[function]]
    return [x, *leaves, *edges(nodes, count)]


REWRITES = {
    network: ["splits a concatenation, multiplies before a gather", "multiplies after a sum"],
    averaged: ["multiplies after a sum"],
    edge_matrices: ["reorders a chain of products"],
    typed: ["multiplies by group"],
    one_hot: ["multiplies by group"],
}
each_program = pytest.mark.parametrize("function", REWRITES, ids=lambda f: f.__name__)


def descriptions(function, *arguments):
    return " ".join(rewrite.description for rewrite in explain(function, *arguments).rewrites)
