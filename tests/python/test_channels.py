"""Rows that pack features of several shapes, and features with channels and few components."""

import pytest
import torch
from harness import agrees_on_each, floats

import serried.torch

NODES, EDGES = 40, 500
TABLE = torch.randn(3, 5, 5, generator=torch.Generator().manual_seed(0))
TABLE *= TABLE.abs() > 1.2


def summed(messages, target, like):
    return messages.new_zeros(len(like), *messages.shape[1:]).index_add(0, target, messages)


def packed_messages(x, y, source, target):
    scalars, vectors = x[source].split([32, 96], 1)
    vectors = vectors.unflatten(1, (32, 3))
    outer = (vectors[..., None] * y[:, None, None]).reshape(-1, 15)
    coupled = (outer @ TABLE.to(x).view(15, 5)).view(-1, 32, 5) * scalars[..., None]
    pieces = [scalars * y[:, :1], vectors * y[:, None, 2:], coupled]
    return summed(torch.cat([piece.flatten(1) for piece in pieces], 1), target, x)


def overlapping_slices(x, y, source, target):
    sent = x[source]
    return summed(sent[:, :48] * sent[:, 32:80] * sent[:, :48].sin() * y[:, :1], target, x)


def slices_across_pieces(x, y, source, target):
    joined = torch.cat([x[source, :32], x[target, :64], y.repeat(1, 4)], 1).sin() / 3
    return joined[:, 16:48], joined[:, 32:], summed(joined[:, 40:60], target, x)


def maxima_of_pieces(x, y, source, target):
    vectors = x[source, :96].view(-1, 32, 3) * y[:, None, :3]
    joined = torch.cat([vectors.flatten(1), x[source, 96:]], 1)
    return x.scatter_reduce(0, target[:, None].expand_as(joined), joined, "amax")


def transposed_result(x, y, source, target):
    vectors = x[:, :96].view(-1, 3, 32).transpose(1, 2)
    return (vectors[source] * y[:, None, :3])[..., 1:], vectors.sum(1), vectors.square().sum(2)


def product_of_a_concatenation(x, y, source, target):
    joined = torch.cat([x[source, :32], x[target, :32], y.repeat(1, 4)], 1)
    return (joined @ x[:21].reshape(-1, 32)).tanh()


def arguments_of(nodes, edges, dtype):
    values = floats(nodes, 128, dtype=dtype), floats(edges, 5, dtype=dtype)
    return *values, *torch.randint(nodes, (2, edges))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "function",
    [
        packed_messages,
        overlapping_slices,
        slices_across_pieces,
        maxima_of_pieces,
        transposed_result,
        product_of_a_concatenation,
    ],
)
def test_results_and_gradients(function, dtype):
    sizes = [(NODES, EDGES), (30, 77), (50, 0)] if dtype is torch.float32 else [(NODES, EDGES)]
    agrees_on_each(function, [arguments_of(*each, dtype) for each in sizes], codegens=[None])


def test_no_features_of_the_edges_are_written():
    def forces(x, y, source, target):
        for _ in range(2):
            x = packed_messages(x, y, source, target)[:, -128:].sin()
        return torch.autograd.grad(x.sum(), y)

    edges = 5000
    arguments = arguments_of(100, edges, torch.float32)
    explanation = serried.torch.explain(serried.torch.compile(forces), *arguments)
    assert explanation.bytes_written < edges * 96 * 4


def test_the_gradient_of_slices_has_no_negative_zero():
    x = floats(4, 64)
    fast = torch.compile(lambda x: x[:, :32] * x.new_full((), -0.0) + x[:, 32:], backend="serried")
    assert not torch.autograd.grad(fast(x).sum(), x)[0].signbit().any()


def test_no_table_has_a_row_for_each_pair_of_nodes():
    def weigh(a, b, weight, source, target):
        return (a[source] * b[target]).sum(1) * weight

    edges = torch.randint(150, (2, 8000))
    arguments = torch.randn(150, 5, 32), torch.randn(150, 5, 32), torch.randn(8000, 32), *edges
    assert serried.torch.explain(weigh, *arguments).bytes_written < 150 * 150 * 32 * 4
