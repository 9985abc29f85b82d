"""The programs that the benchmark times, in plain PyTorch. The tests run them too, scaled down.

Each builder takes a scale and gives a function and its arguments. Arguments that require a
gradient make it a training program.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Program = tuple[Callable[..., Any], tuple[Tensor, ...]]

Step = Callable[[], list[Tensor]]


def step_of(function: Callable[..., Any], arguments: tuple[Tensor, ...], seed: Tensor) -> Step:
    leaves = [argument for argument in arguments if argument.requires_grad]

    def step() -> list[Tensor]:
        result = function(*arguments)
        results = [result, *(torch.autograd.grad(result, leaves, seed) if leaves else ())]
        if result.is_cuda:
            torch.cuda.synchronize()
        return results

    return step


def _owners(rows: int, elements: int) -> Tensor:
    """The row of each element, in no order. Sizes of rows are log-normal, and some are empty."""
    return torch.randn(rows).exp().multinomial(elements, replacement=True)


def _lengths(rows: int, elements: int) -> Tensor:
    return _owners(rows, elements).bincount(minlength=rows)


def _learned(*shape: int) -> Tensor:
    return torch.randn(shape, requires_grad=True)


def neighbour_mean(scale: float) -> Program:
    """GraphSAGE's aggregation, on a shuffled edge list."""

    def aggregate(x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        total = torch.zeros_like(x).index_add(0, target, x[source])
        degree = x.new_zeros(len(x)).index_add(0, target, x.new_ones(len(target)))
        return x + total / degree.clamp(min=1)[:, None]

    nodes, edges = int(30_000 * scale), int(360_000 * scale)
    return aggregate, (_learned(nodes, 48), torch.randint(nodes, (edges,)), _owners(nodes, edges))


def graph_transformer(scale: float) -> Program:
    """Dot-product attention along edges, with four heads."""

    def attend(query: Tensor, key: Tensor, value: Tensor, source: Tensor, target: Tensor) -> Tensor:
        score = (query[target] * key[source]).sum(-1) / 4
        per_node = score.new_zeros(query.shape[:2])
        index = target[:, None].expand_as(score)
        top = per_node.scatter_reduce(0, index, score.detach(), "amax", include_self=False)
        weight = (score - top[target]).exp()
        weight = weight / per_node.scatter_add(0, index, weight)[target]
        return torch.zeros_like(value).index_add(0, target, weight[..., None] * value[source])

    nodes, edges = int(15_000 * scale), int(200_000 * scale)
    features = [_learned(nodes, 4, 16) for _ in range(3)]
    return attend, (*features, torch.randint(nodes, (edges,)), _owners(nodes, edges))


def edge_maximum(scale: float) -> Program:
    """The pooling of EdgeConv, over each point's neighbours."""

    def pool(x: Tensor, neighbour: Tensor, counts: Tensor) -> Tensor:
        centre = x.repeat_interleave(counts, 0, output_size=len(neighbour))
        edges = F.leaky_relu(x[neighbour] - centre, 0.2)
        return torch.segment_reduce(edges, "max", lengths=counts, initial=0)

    points, edges = int(16_000 * scale), int(300_000 * scale)
    return pool, (_learned(points, 32), torch.randint(points, (edges,)), _lengths(points, edges))


def decayed_history(scale: float) -> Program:
    """A recommender's user embedding: the items that they saw, weighted by how recently."""

    def embed(table: Tensor, items: Tensor, age: Tensor, offsets: Tensor) -> Tensor:
        weight = torch.exp(-age)
        total = torch.segment_reduce(table[items] * weight[:, None], "sum", offsets=offsets)
        return total / (torch.segment_reduce(weight, "sum", offsets=offsets) + 1)[:, None]

    users, events, items = int(10_000 * scale), int(300_000 * scale), int(40_000 * scale)
    offsets = F.pad(_lengths(users, events).cumsum(0), (1, 0))
    return embed, (_learned(items, 64), _owners(items, events), torch.rand(events), offsets)


def graph_norm(scale: float) -> Program:
    """Normalises each feature within each graph of a batch."""

    def normalise(x: Tensor, gain: Tensor, sizes: Tensor) -> Tensor:
        def mean_of_graph(values: Tensor) -> Tensor:
            mean = torch.segment_reduce(values, "mean", lengths=sizes)
            return mean.repeat_interleave(sizes, 0, output_size=len(x))

        centred = x - mean_of_graph(x)
        return centred * (mean_of_graph(centred * centred) + 1e-2).rsqrt() * gain

    graphs, nodes = int(5_000 * scale), int(130_000 * scale)
    return normalise, (_learned(nodes, 64), _learned(64), _lengths(graphs, nodes))


def pair_energy(scale: float) -> Program:
    """A Morse potential over a neighbour list. Its gradient is the forces."""

    def energy(position: Tensor, first: Tensor, second: Tensor) -> Tensor:
        distance = ((position[first] - position[second]).square().sum(-1) + 1e-2).sqrt()
        pair = (1 - torch.exp(1 - distance)).square()
        return position.new_zeros(len(position)).index_add(0, first, pair)

    atoms, pairs = int(25_000 * scale), int(750_000 * scale)
    first = _owners(atoms, pairs).sort().values
    return energy, (_learned(atoms, 3), first, torch.randint(atoms, (pairs,)))


def jet_mass(scale: float) -> Program:
    """The invariant mass of each jet, from its massless particles."""

    def mass(pt: Tensor, eta: Tensor, phi: Tensor, counts: Tensor) -> Tensor:
        forward, backward = pt * eta.exp() / 2, pt * (-eta).exp() / 2
        parts = (forward + backward, pt * phi.cos(), pt * phi.sin(), forward - backward)
        e, x, y, z = (torch.segment_reduce(part, "sum", lengths=counts) for part in parts)
        return (e * e - x * x - y * y - z * z + 1).sqrt()

    jets, particles = int(150_000 * scale), int(1_500_000 * scale)
    pt, eta, phi = torch.rand(particles), torch.rand(particles) - 0.5, torch.rand(particles) * 6
    return mass, (pt, eta, phi, _lengths(jets, particles))


def valid_pixel_loss(scale: float) -> Program:
    """A scale-invariant depth loss, over the pixels that have a measurement."""

    def loss(depth: Tensor, measured: Tensor) -> Tensor:
        valid = measured > 0.3
        gap = F.softplus(depth[valid]).log() - measured[valid].log()
        return gap.square().mean() - gap.mean().square() / 2

    rows = int(4_000 * scale)
    return loss, (_learned(rows, 640), torch.rand(rows, 640))


def merge_duplicates(scale: float) -> Program:
    """Sums the updates for each distinct id, and keeps those that are large."""

    def merge(ids: Tensor, updates: Tensor) -> Tensor:
        distinct, inverse = ids.unique(return_inverse=True)
        total = updates.new_zeros(len(distinct), 32).index_add(0, inverse, updates)
        return total[total.square().mean(1) > 2]

    count = int(250_000 * scale)
    return merge, (_owners(count // 4, count), torch.randn(count, 32))


def masked_attention_weights(scale: float) -> Program:
    """The dense part of attention between its matrix products."""

    def weigh(scores: Tensor, bias: Tensor, lengths: Tensor) -> Tensor:
        padding = torch.arange(256, device=lengths.device) > lengths[:, None, None]
        return (scores / 8 + bias).masked_fill(padding, float("-inf")).softmax(-1)

    batch = max(2, int(200 * scale))
    return weigh, (_learned(batch, 64, 256), torch.randn(64, 256), torch.randint(256, (batch,)))


def gated_rms_norm(scale: float) -> Program:
    """The end of a transformer's feed-forward block."""

    def gate(x: Tensor, y: Tensor, gain: Tensor) -> Tensor:
        return F.rms_norm(F.silu(x) * y, (1000,), gain)

    rows = max(2, int(3000 * scale))
    return gate, (_learned(rows, 1000), _learned(rows, 1000), _learned(1000))


def feature_spread(scale: float) -> Program:
    """Statistics of each column of a tall table."""

    def spread(x: Tensor) -> Tensor:
        return (x.amax(0) - x.amin(0)) / x.std(0)

    return spread, (torch.randn(int(200_000 * scale), 20),)


def _weight(*shape: int) -> Tensor:
    return torch.randn(shape).div(shape[-1] ** 0.5).requires_grad_()


def _random_edges(nodes: int, degree: int) -> tuple[Tensor, Tensor]:
    """In no order."""
    return torch.randint(nodes, (nodes * degree,)), _owners(nodes, nodes * degree)


def _mean_at(target: Tensor, messages: Tensor, nodes: int) -> Tensor:
    means = messages.new_zeros(nodes, messages.shape[1])
    wide = target[:, None].expand_as(messages)
    return means.scatter_reduce(0, wide, messages, "mean", include_self=False)


def mesh_messages(scale: float) -> Program:
    """Two layers on the ends and the length of each edge, averaged at its target."""

    def update(x: Tensor, length: Tensor, source: Tensor, target: Tensor, *w: Tensor) -> Tensor:
        joined = torch.cat([x[source], x[target], length], dim=-1)
        messages = F.linear(F.linear(joined, w[0], w[1]).tanh(), w[2], w[3])
        return x + _mean_at(target, messages, len(x))

    nodes = max(2, int(6000 * scale))
    weights = _weight(80, 97), _weight(80), _weight(48, 80), _weight(48)
    return update, (
        _weight(nodes, 48),
        torch.rand(nodes * 12, 1),
        *_random_edges(nodes, 12),
        *weights,
    )


def relation_messages(scale: float) -> Program:
    """A knowledge graph, with a matrix for each of 50 relations."""

    def relate(x: Tensor, matrices: Tensor, kind: Tensor, source: Tensor, target: Tensor) -> Tensor:
        messages = torch.einsum("eoi,ei->eo", matrices[kind], x[source])
        return _mean_at(target, messages, len(x))

    nodes = max(2, int(5000 * scale))
    kind = _owners(50, nodes * 5)
    return relate, (_weight(nodes, 40), _weight(50, 40, 40), kind, *_random_edges(nodes, 5))


def filter_network(scale: float) -> Program:
    """A continuous filter: each edge's weights are a learned function of its length."""

    def convolve(x: Tensor, length: Tensor, source: Tensor, target: Tensor, w: Tensor) -> Tensor:
        basis = (-((length - torch.arange(20, device=x.device) / 20) ** 2) * 50).exp()
        return torch.zeros_like(x).index_add(0, target, x[source] * F.linear(basis, w))

    nodes = max(2, int(4000 * scale))
    lengths = torch.rand(nodes * 25, 1)
    return convolve, (_weight(nodes, 96), lengths, *_random_edges(nodes, 25), _weight(96, 20))


def low_rank_scores(scale: float) -> Program:
    """A chain whose written order is the dearest."""

    def score(x: Tensor, up: Tensor, down: Tensor, probes: Tensor) -> Tensor:
        return (x @ up.T @ down.T @ probes.T).sigmoid()

    rows = max(2, int(20_000 * scale))
    return score, (_weight(rows, 64), _weight(256, 64), _weight(128, 256), _weight(5, 128))


def best_matches(scale: float) -> Program:
    """The ten most similar of 5,000 items, for each query."""

    def match(queries: Tensor, items: Tensor) -> Tensor:
        return (queries @ items.T).topk(10).values

    return match, (torch.randn(max(2, int(3000 * scale)), 24), torch.randn(5000, 24))


def coordinate_network(scale: float) -> Program:
    """A narrow perceptron on many points."""

    def shade(points: Tensor, *w: Tensor) -> Tensor:
        return F.linear(F.linear(F.linear(points, w[0]).sin(), w[1]).sin(), w[2])

    weights = _weight(32, 3), _weight(32, 32), _weight(4, 32)
    return shade, (torch.randn(max(2, int(200_000 * scale)), 3), *weights)


PROGRAMS: dict[str, Callable[[float], Program]] = {
    builder.__name__: builder
    for builder in (
        neighbour_mean,
        graph_transformer,
        edge_maximum,
        decayed_history,
        graph_norm,
        pair_energy,
        jet_mass,
        valid_pixel_loss,
        merge_duplicates,
        masked_attention_weights,
        gated_rms_norm,
        feature_spread,
        mesh_messages,
        relation_messages,
        filter_network,
        low_rank_scores,
        best_matches,
        coordinate_network,
    )
}
