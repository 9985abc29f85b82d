"""Tables of embeddings, bags of them, and PyTorch's jagged tensors."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, agrees_on_each, compiled, floats, offsets_of, outcome, skewed_lengths
from torch import nn, tensor
from torch.nested import nested_tensor_from_jagged

import serried
from serried.torch import explain, jagged


def popular(count, ids):
    """Under Zipf's law."""
    return (ids ** torch.rand(count)).long() - 1


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32], ids=str)
def test_bags(mode, dtype):
    def pool(table, ids, offsets, weights):
        weighted = {"per_sample_weights": weights} if mode == "sum" else {}
        bags = [
            F.embedding_bag(
                ids,
                table,
                offsets if has_last else offsets[:-1],
                mode=mode,
                include_last_offset=has_last,
                padding_idx=padding,
                **weighted,
            )
            for has_last, padding in itertools.product((False, True), (None, 0))
        ]
        return *bags, F.embedding_bag(ids[:12].view(4, 3), table, mode=mode)

    def arguments(lengths):
        total = int(lengths.sum())
        ids, offsets = popular(total, 50).to(dtype), offsets_of(lengths).to(dtype)
        return floats(50, 8), ids, offsets, floats(total)

    calls = [arguments(tensor([0, 9, 1, 0, 5, 0])), arguments(skewed_lengths(200, 5))]
    agrees_on_each(pool, calls)


def test_the_gradient_of_a_popular_id_is_shared_and_repeats():
    def look_up(table, ids, offsets):
        return F.embedding(ids, table).tanh().mean(0), F.embedding_bag(ids, table, offsets)

    offsets = offsets_of(skewed_lengths(2000, 100))
    ids = popular(int(offsets[-1]), 1000).masked_fill(torch.rand(int(offsets[-1])) < 0.5, 7)
    table = floats(1000, 32, dtype=torch.float64)
    agrees(look_up, table, ids, offsets[:-1])
    run, arguments = compiled(look_up), (table, ids, offsets[:-1])
    assert all(map(torch.equal, outcome(run, arguments), outcome(run, arguments)))
    explanation = explain(look_up, *arguments)
    assert explanation.bytes_written < len(ids) * 32 * 8 / 2


@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
def test_a_sparse_gradient_stays_sparse(kind):
    table, ids = kind(30, 4, sparse=True), torch.randint(30, (5, 3))

    def gradient_of(function):
        return torch.autograd.grad(function(ids).sin().sum(), table.weight)[0]

    got = gradient_of(torch.compile(table, backend="serried", fullgraph=True))
    assert got.is_sparse
    torch.testing.assert_close(got.coalesce(), gradient_of(table).coalesce())


def test_a_greatest_norm_changes_the_table():
    def look_up(table, ids):
        return F.embedding(ids, table, max_norm=1.0) * 2

    agrees(look_up, torch.randn(9, 4), tensor([1, 1, 5]), strict=False)


@pytest.mark.parametrize(
    ("ids", "offsets", "message"),
    [
        ([0, 9], [0, 1], "9 is out of range"),
        ([0, -1], [0, 1], "-1 is out of range"),
        ([0, 1], [1, 1], "the first offset must be 0, but is 1"),
        ([0, 1], [0, 2, 1], "offsets must not decrease"),
        ([0, 1], [0, 3], "offsets"),
    ],
)
def test_bad_bags(ids, offsets, message):
    with pytest.raises(serried.DataError, match=message):
        compiled(F.embedding_bag)(tensor(ids), torch.ones(9, 4), tensor(offsets))


NESTED = {
    "sum": lambda x: x.sum(1),
    "mean": lambda x: x.tanh().mean(1),
    "amax": lambda x: x.amax(1),
    "amin": lambda x: x.amin(1),
    "softmax": lambda x: (x.softmax(1) * x).sum(1),
}


@pytest.mark.parametrize("name", NESTED)
def test_a_nested_tensor_is_reduced_without_padding(name):
    lengths = skewed_lengths(300, 20) + 1
    values, offsets = torch.randn(int(lengths.sum()), 16), offsets_of(lengths)
    longest = int(lengths.max())

    def pool(values, offsets):
        return NESTED[name](nested_tensor_from_jagged(values, offsets, max_seqlen=longest))

    agrees(pool, values, offsets)
    assert explain(pool, values, offsets).bytes_written < 1.5 * values.nbytes
    x = nested_tensor_from_jagged(
        values, offsets, max_seqlen=longest if name == "softmax" else None
    )
    torch.testing.assert_close(compiled(NESTED[name])(x), NESTED[name](x), rtol=1e-5, atol=1e-4)
    assert explain(NESTED[name], x).bytes_written < 1.5 * values.nbytes


def test_a_nested_tensor_trains():
    def pool(values, offsets, weight):
        x = nested_tensor_from_jagged(values, offsets, max_seqlen=4)
        return F.linear(x.sin(), weight).to_padded_tensor(0.0).sum(1), x.relu().values()

    agrees(pool, floats(7, 3), tensor([0, 2, 2, 6, 7]), floats(5, 3))


PADDED = {
    "a sum with padding that counts": lambda p, q: (p.cos() * q[:, None]).sum(1),
    "a maximum that padding may win": lambda p, q: (p * q[:, None]).amax(1),
    "attention": lambda p, q: ((p * q[:, None]).sum(2).softmax(1)[..., None] * p).sum(1),
    "several axes": lambda p, q: (p - q[:, None]).square().sum((1, 2)),
    "moved axes": lambda p, q: p.transpose(1, 2).mean(2) + q,
    "a use of the place": lambda p, q: (p * torch.arange(p.shape[1])[:, None]).sum(1),
    "a use of the padded form": lambda p, q: (p.sum(1), p.flip(1), p.cumsum(1).amin(1)),
}


@pytest.mark.parametrize("name", PADDED)
def test_reductions_of_a_padded_form_count_the_padding_and_not_what_is_cut(name):
    def pool(x, offsets, query):
        padded = (jagged.jagged_to_padded_dense(x, [offsets], [6], fill) for fill in (0, -0.5))
        return [PADDED[name](p, query) for p in padded]

    offsets = offsets_of(tensor([3, 0, 9, 6, 1, 0]))
    agrees(pool, floats(19, 5), offsets, floats(6, 5))
