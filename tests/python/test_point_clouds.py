"""PyTorch Geometric builds its graphs from points with Serried in place of pyg-lib."""

import pytest
import torch
import torch_geometric.nn as gnn
from judge import assert_close
from torch import nn

import serried.torch
from serried.torch import explain

serried.torch.provide_neighbour_search()

on_each_engine = pytest.mark.parametrize(
    "wrap",
    [
        lambda f: f,
        lambda f: serried.torch.compile(f, fullgraph=True, options={"strict": True}),
        lambda f: torch.compile(f, backend="serried"),
    ],
    ids=["eager", "whole", "plain"],
)


def cloud(lengths, width):
    batch = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths))
    return torch.rand(len(batch), width, dtype=torch.float64), batch


def nearest_first(distances, is_allowed, most):
    """The rows and the columns of the least entries of each row."""
    values, columns = distances.masked_fill(~is_allowed, torch.inf).sort(dim=1, stable=True)
    rows, ranks = values[:, :most].isfinite().nonzero().T
    return torch.stack([rows, columns[rows, ranks]])


@on_each_engine
@pytest.mark.parametrize("width", [2, 3, 6])
def test_graphs_of_batches(wrap, width):
    radius_graph = wrap(lambda x, batch: gnn.radius_graph(x, 0.6, batch, max_num_neighbors=7))
    knn_graph = wrap(lambda x, batch: gnn.knn_graph(x, 5, batch, flow="target_to_source"))
    for lengths in ([40, 0, 3, 1, 25], [9, 70]):
        x, batch = cloud(lengths, width)
        distances = (x[:, None] - x).norm(dim=2)
        is_other = (batch[:, None] == batch) & (distances > 0)
        wanted = nearest_first(distances, is_other & (distances < 0.6), 7).flip(0)
        assert radius_graph(x, batch).equal(wanted)
        assert knn_graph(x, batch.int()).equal(nearest_first(distances, is_other, 5))


@on_each_engine
def test_two_clouds(wrap):
    x, y = torch.randn(50, 3, requires_grad=True), torch.randn(3, 8).T
    near, by_angle = wrap(lambda x, y: (gnn.radius(x, y, 1.0), gnn.knn(x, y, 4, cosine=True)))(x, y)
    distances = (y[:, None] - x).norm(dim=2)
    assert near.equal(nearest_first(distances, distances < 1, 32))
    assert by_angle.equal(
        nearest_first(-torch.cosine_similarity(y[:, None], x, 2), distances >= 0, 4)
    )


@on_each_engine
def test_the_last_graph_may_lack_points_or_queries(wrap):
    def both(x, y, of_x, of_y):
        return gnn.radius(x, y, 9.0, of_x, of_y), gnn.knn(x, y, 9, of_x, of_y)

    fast = wrap(both)
    for lengths in ([[3, 2, 4], [2, 5]], [[3, 2], [2, 0, 5]]):
        (x, of_x), (y, of_y) = (cloud(own, 3) for own in lengths)
        wanted = nearest_first((y[:, None] - x).norm(dim=2), of_y[:, None] == of_x, 9)
        assert all(edges.equal(wanted) for edges in fast(x, y, of_x, of_y))


def test_a_new_radius_needs_no_new_code():
    x = torch.rand(30, 3)
    gnn.radius_graph(x, 0.1)
    before = serried._core.compiled_routines()
    assert gnn.radius_graph(x, 9.0, loop=False).shape == (2, 30 * 29)
    assert serried._core.compiled_routines() == before


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda x: gnn.radius_graph(x, -1.0), "must be positive"),
        (lambda x: gnn.radius_graph(x.log(), 1.0), "is not finite"),
        (lambda x: gnn.knn(x, x[:, :2], 1), "2 coordinates, but the points have 3"),
        (lambda x: gnn.knn(x, x, -1), "k must be at least 0"),
        (lambda x: gnn.knn_graph(x, 1, torch.tensor([0, 1])), "span 2 elements, but there are 4"),
        (lambda x: gnn.knn(x, x, 1, torch.tensor([0, 0, 1, 1])), "both or neither"),
    ],
)
def test_bad_input(call, problem):
    with pytest.raises(serried.Error, match=problem):
        call(torch.zeros(4, 3))


def test_a_batch_that_is_not_sorted_is_refused():
    fast = serried.torch.compile(lambda x, batch: gnn.knn_graph(x, 1, batch))
    with pytest.raises(RuntimeError, match="must be sorted"):
        fast(torch.rand(4, 3), torch.tensor([0, 1, 0, 1]))


def molecules(count):
    positions, batch = cloud(torch.randint(3, 20, (count,)).tolist(), 3)
    return torch.randint(1, 9, batch.shape), 5 * positions.float(), batch


MODELS = {
    "SchNet": (lambda: gnn.SchNet(16, 16, 2, 8, cutoff=3.0), molecules),
    "DynamicEdgeConv": (
        lambda: gnn.DynamicEdgeConv(nn.Linear(6, 8), 4),
        lambda n: molecules(n)[1:],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_one_graph(name):
    model, arguments_of = MODELS[name][0](), MODELS[name][1]
    fast = serried.torch.compile(model)

    def results(function, arguments):
        output = function(*arguments)
        return [output, *torch.autograd.grad(output.square().sum(), [*model.parameters()])]

    for count in (5, 9):
        arguments = arguments_of(count)
        assert_close(results(fast, arguments), results(model, arguments))
    explanation = explain(fast, *arguments)
    assert not explanation.graph_breaks
    assert not explanation.fallbacks
