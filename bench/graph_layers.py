"""Layers of PyTorch Geometric, unchanged, each with the arguments that it takes."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as gnn
from torch import Tensor, nn
from torch_geometric.utils import remove_self_loops, to_undirected

WIDTH, EDGE_WIDTH, RELATIONS = 64, 8, 4
NODES_IN_A_GRAPH = 30


@dataclasses.dataclass
class Batch:
    x: Tensor
    edge_index: Tensor
    edge_attr: Tensor
    edge_weight: Tensor
    edge_type: Tensor
    pos: Tensor
    batch: Tensor
    graphs: int


def random_batch(nodes: int, degree: int = 14) -> Batch:
    """Edges in both directions, sorted by source, with a skewed degree."""
    count = nodes * degree // 2
    hubs = torch.multinomial(torch.randn(nodes).exp(), count, replacement=True)
    pairs = torch.stack([torch.randint(nodes, (count,)), hubs])
    edge_index = to_undirected(remove_self_loops(pairs)[0])
    edges, graphs = edge_index.shape[1], nodes // NODES_IN_A_GRAPH + 1
    return Batch(
        torch.randn(nodes, WIDTH, requires_grad=True),
        edge_index,
        torch.randn(edges, EDGE_WIDTH),
        torch.rand(edges) + 0.1,
        torch.randint(RELATIONS, (edges,)),
        torch.randn(nodes, 3),
        torch.randint(graphs, (nodes,)).sort().values,
        graphs,
    )


@dataclasses.dataclass(frozen=True)
class Layer:
    make: Callable[[], Any]
    fields: str = "x edge_index"

    def arguments(self, batch: Batch) -> tuple[Any, ...]:
        return tuple(None if f == "None" else getattr(batch, f) for f in self.fields.split())


def mlp(inputs: int, outputs: int = WIDTH) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.SiLU(), nn.Linear(WIDTH, outputs))


def pna() -> nn.Module:
    aggregators, scalers = (
        ["mean", "min", "max", "std"],
        ["identity", "amplification", "attenuation"],
    )
    layer: nn.Module = gnn.PNAConv(WIDTH, WIDTH, aggregators, scalers, deg=torch.arange(20))
    return layer


W = WIDTH
WEIGHTED, WITH_FEATURES = "x edge_index edge_weight", "x edge_index edge_attr"
TYPED, BY_GRAPH, POOLED = "x edge_index edge_type", "x batch graphs", "x batch None graphs"

LAYERS = {
    "AGNNConv": Layer(gnn.AGNNConv),
    "APPNP": Layer(lambda: gnn.APPNP(3, 0.1)),
    "ARMAConv": Layer(lambda: gnn.ARMAConv(W, W, 2, 2, act=nn.SiLU())),
    "CGConv": Layer(lambda: gnn.CGConv(W, EDGE_WIDTH), WITH_FEATURES),
    "ChebConv": Layer(lambda: gnn.ChebConv(W, W, 3)),
    "ClusterGCNConv": Layer(lambda: gnn.ClusterGCNConv(W, W, 0.5)),
    "EdgeConv": Layer(lambda: gnn.EdgeConv(mlp(2 * W))),
    "EGConv": Layer(lambda: gnn.EGConv(W, W, ["symnorm", "max"])),
    "FAConv": Layer(lambda: gnn.FAConv(W), "x x edge_index"),
    "FastRGCNConv": Layer(lambda: gnn.FastRGCNConv(W, W, RELATIONS), TYPED),
    "FeaStConv": Layer(lambda: gnn.FeaStConv(W, 16, 4)),
    "FiLMConv": Layer(lambda: gnn.FiLMConv(W, W, RELATIONS, act=nn.SiLU()), TYPED),
    "GATConv": Layer(lambda: gnn.GATConv(W, 16, 4)),
    "GATv2Conv": Layer(lambda: gnn.GATv2Conv(W, 16, 4)),
    "GatedGraphConv": Layer(lambda: gnn.GatedGraphConv(W, 2)),
    "GCN2Conv": Layer(lambda: gnn.GCN2Conv(W, 0.1), "x x edge_index"),
    "GCNConv": Layer(lambda: gnn.GCNConv(W, W), WEIGHTED),
    "GENConv": Layer(lambda: gnn.GENConv(W, W, norm="layer")),
    "GeneralConv": Layer(lambda: gnn.GeneralConv(W, W, attention=True)),
    "GINConv": Layer(lambda: gnn.GINConv(mlp(W), train_eps=True)),
    "GINEConv": Layer(lambda: gnn.GINEConv(mlp(W), edge_dim=EDGE_WIDTH), WITH_FEATURES),
    "GMMConv": Layer(lambda: gnn.GMMConv(W, 16, EDGE_WIDTH, 3), WITH_FEATURES),
    "GraphConv": Layer(lambda: gnn.GraphConv(W, W), WEIGHTED),
    "LEConv": Layer(lambda: gnn.LEConv(W, W), WEIGHTED),
    "LGConv": Layer(gnn.LGConv),
    "MixHopConv": Layer(lambda: gnn.MixHopConv(W, W)),
    "NNConv": Layer(lambda: gnn.NNConv(W, 4, mlp(EDGE_WIDTH, W * 4)), WITH_FEATURES),
    "PNAConv": Layer(pna),
    "PointNetConv": Layer(lambda: gnn.PointNetConv(mlp(W + 3)), "x pos edge_index"),
    "PointTransformerConv": Layer(lambda: gnn.PointTransformerConv(W, W), "x pos edge_index"),
    "ResGatedGraphConv": Layer(lambda: gnn.ResGatedGraphConv(W, W)),
    "RGCNConv": Layer(lambda: gnn.RGCNConv(W, W, RELATIONS), TYPED),
    "SAGEConv": Layer(lambda: gnn.SAGEConv(W, W)),
    "SGConv": Layer(lambda: gnn.SGConv(W, W, 2)),
    "SSGConv": Layer(lambda: gnn.SSGConv(W, W, 0.1, 2)),
    "TAGConv": Layer(lambda: gnn.TAGConv(W, W)),
    "TransformerConv": Layer(lambda: gnn.TransformerConv(W, 16, 4, beta=True)),
    # Normalisations
    "BatchNorm": Layer(lambda: gnn.BatchNorm(W), "x"),
    "GraphNorm": Layer(lambda: gnn.GraphNorm(W), BY_GRAPH),
    "InstanceNorm": Layer(lambda: gnn.InstanceNorm(W), BY_GRAPH),
    "LayerNorm": Layer(lambda: gnn.LayerNorm(W), BY_GRAPH),
    "PairNorm": Layer(gnn.PairNorm, BY_GRAPH),
    # Poolings
    "AttentionalAggregation": Layer(lambda: gnn.AttentionalAggregation(mlp(W, 1)), POOLED),
    "global_add_pool": Layer(lambda: gnn.global_add_pool, BY_GRAPH),
    "global_max_pool": Layer(lambda: gnn.global_max_pool, BY_GRAPH),
    "global_mean_pool": Layer(lambda: gnn.global_mean_pool, BY_GRAPH),
    "SAGPooling": Layer(lambda: gnn.SAGPooling(W), "x edge_index None batch"),
    "Set2Set": Layer(lambda: gnn.Set2Set(W, 2), POOLED),
    "SoftmaxAggregation": Layer(lambda: gnn.SoftmaxAggregation(learn=True), POOLED),
    "TopKPooling": Layer(lambda: gnn.TopKPooling(W), "x edge_index None batch"),
}
