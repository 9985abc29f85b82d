"""PyTorch Geometric, unchanged."""

import copy
import re
import runpy
from pathlib import Path

import pytest
import torch
import torch_geometric.nn as gnn
from graph_layers import LAYERS, WIDTH, random_batch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.utils import to_dense_batch, to_torch_csr_tensor

import serried.torch
from serried import _core
from serried.torch import explain

SAMPLE = {"GATv2Conv", "GCNConv", "GraphNorm", "RGCNConv", "TopKPooling"}


def results_of(function, layer, arguments):
    """The outputs, and the gradient of each leaf."""
    outputs = function(*arguments)
    outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
    outputs = [x for x in outputs if x is not None]
    leaves = [arguments[0], *(layer.parameters() if isinstance(layer, nn.Module) else ())]
    total = sum((x * x.detach().cos()).sum() for x in outputs if x.requires_grad)
    return outputs, torch.autograd.grad(total, leaves, materialize_grads=True)


def assert_agree(got, wanted):
    """Gradients are measured against the largest, as some are zero but for rounding."""
    for a, b in zip(got[0], wanted[0], strict=True):
        torch.testing.assert_close(a, b, rtol=1e-4, atol=1e-5 * b.abs().max().item())
    scale = max(gradient.abs().max().item() for gradient in wanted[1])
    torch.testing.assert_close(got[1], wanted[1], rtol=1e-4, atol=1e-5 * scale)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in SAMPLE else pytest.mark.full) for n in LAYERS]
)
def test_layer(name):
    layer, arguments = LAYERS[name].make(), LAYERS[name].arguments(random_batch(200))
    twin = copy.deepcopy(layer)
    fast = serried.torch.compile(twin, options={"strict": True})
    assert_agree(results_of(fast, twin, arguments), results_of(layer, layer, arguments))


def test_a_dense_batch_of_sizes_that_change():
    fast = serried.torch.compile(to_dense_batch)
    for batch in ([0, 0, 1, 1, 1], [0, 1, 1, 2, 2, 2, 2], [0, 0, 0], [0, 1]):
        arguments = torch.randn(len(batch), 2, requires_grad=True), torch.tensor(batch)
        got, wanted = (results_of(f, None, arguments) for f in (fast, to_dense_batch))
        torch.testing.assert_close(got, wanted, rtol=0, atol=0)


def test_a_layer_that_pytorch_cannot_trace_whole():
    layer, batch = gnn.GPSConv(WIDTH, gnn.SAGEConv(WIDTH, WIDTH), heads=2), random_batch(100)
    arguments, fast = (batch.x, batch.edge_index, batch.batch), serried.torch.compile(layer)
    assert_agree(*(results_of(f, layer, arguments) for f in (fast, layer)))
    explanation = explain(fast, *arguments)
    assert explanation.kernels
    assert any("cannot trace" in found.reason for found in explanation.graph_breaks)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/models.md", "docs/neighbours.md", "docs/potentials.md"]
)
def test_the_snippets_run(page, tmp_path):
    text = (Path(__file__).parents[2] / page).read_text()
    snippets = re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)
    assert snippets
    (tmp_path / "snippets.py").write_text("\n".join(snippets))
    runpy.run_path(str(tmp_path / "snippets.py"))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([gnn.GCNConv(WIDTH, 16), gnn.GCNConv(16, 16)])
        self.last = gnn.SAGEConv(16, 3)

    def forward(self, x, edge_index, batch):
        for layer in self.layers:
            x = layer(x, edge_index).tanh()
        return gnn.global_mean_pool(self.last(x, edge_index), batch)


def molecules(count):
    sizes = torch.randint(5, 40, (count,)).tolist()
    return [Data(torch.randn(n, WIDTH), torch.randint(n, (2, 3 * n))) for n in sizes]


# In a piece of a graph with no rows, a count of nodes looks like a width, and so gets code of its
# own for the first four values.
@pytest.mark.parametrize(("captures", "first_batches"), [(True, 3), (False, 8)])
def test_batches_from_forked_workers_need_no_new_code(captures, first_batches):
    network = Network()
    fast = serried.torch.compile(network) if captures else torch.compile(network, backend="serried")

    def train(loader):
        for data in loader:
            arguments = data.x.requires_grad_(), data.edge_index, data.batch
            assert_agree(*(results_of(f, network, arguments) for f in (fast, network)))

    train(DataLoader(molecules(40 * first_batches - 15), batch_size=40))
    before = _core.compiled_routines()
    with torch.compiler.set_stance("fail_on_recompile"):
        train(DataLoader(molecules(290), batch_size=37, num_workers=2, timeout=100))
    assert _core.compiled_routines() == before


@pytest.mark.parametrize("kind", [gnn.GCNConv, gnn.GATConv, gnn.SAGEConv])
def test_an_index_is_grouped_once_for_all_layers_and_both_passes(kind):
    layers, batch = [kind(WIDTH, WIDTH) for _ in range(3)], random_batch(300)

    def network(x, edge_index):
        for layer in layers:
            x = layer(x, edge_index).relu()
        return x

    explanation = explain(serried.torch.compile(network), batch.x, batch.edge_index)
    assert not explanation.fallbacks
    assert not explanation.graph_breaks
    # The sources and the targets.
    assert sum(k.description.startswith("groups") for k in explanation.kernels) == 2


@pytest.mark.filterwarnings("ignore:Sparse")
def test_explain_says_that_a_sparse_matrix_bypasses_serried():
    layer, batch = gnn.SAGEConv(WIDTH, 8), random_batch(100)
    arguments = batch.x, to_torch_csr_tensor(batch.edge_index, size=(100, 100))
    fast = serried.torch.compile(layer)
    for _ in range(2):
        assert "pass an edge_index" in str(explain(fast, *arguments))
        assert_agree(*(results_of(f, layer, arguments) for f in (fast, layer)))
