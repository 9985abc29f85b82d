"""A small equivariant interatomic potential, written as the published ones are.

It takes a dictionary, calls a module of TorchScript, and takes its forces and stress by
`autograd.grad` inside `forward`.
"""

import itertools
import math

import numpy as np
import torch
import torch.nn.functional as F
from timing import median_times
from torch import Tensor, nn

import serried.torch

CUTOFF = 3.0
SPECIES = 4
Structure = dict[str, Tensor]


def harmonics(direction: Tensor) -> list[Tensor]:
    """The real spherical harmonics of degrees 0, 1 and 2, each with a mean square of 1."""
    x, y, z = direction.unbind(-1)
    second = [2 * x * y, 2 * y * z, (3 * z * z - 1) / math.sqrt(3), 2 * x * z, x * x - y * y]
    return [
        torch.ones_like(x)[..., None],
        math.sqrt(3) * direction,
        math.sqrt(15) / 2 * torch.stack(second, -1),
    ]


def coupling(degrees: tuple[int, ...]) -> Tensor:
    """The mean over the sphere of each product of three harmonics. The quadrature is exact."""
    heights, weights = map(torch.from_numpy, np.polynomial.legendre.leggauss(4))
    z, angle = torch.cartesian_prod(heights, torch.arange(8).double() * math.pi / 4).T
    radius = (1 - z * z).sqrt()
    values = harmonics(torch.stack([radius * angle.cos(), radius * angle.sin(), z], -1))
    factors = [values[degree] for degree in degrees]
    table = torch.einsum("p,pi,pj,pk->ijk", weights.repeat_interleave(8) / 16, *factors)
    return table.where(table.abs() > 1e-9, 0).to(torch.get_default_dtype())


class Radial(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(8, 32), nn.Linear(32, outputs, bias=False)
        self.frequencies = nn.Buffer(torch.arange(1, 9) * math.pi / CUTOFF)
        self.cutoff = CUTOFF

    def forward(self, length: Tensor) -> Tensor:
        length = length.reshape(length.size(0), 1)
        envelope = (1 - length / self.cutoff) ** 2
        hidden = F.silu(self.first(torch.sin(length * self.frequencies) / length))
        return self.second(hidden * envelope)  # type: ignore[no-any-return]


class Convolution(nn.Module):
    """Its features have, for each degree in turn, the components of each channel."""

    def __init__(self, channels: int, degree_in: int, degree_out: int) -> None:
        super().__init__()
        self.channels, self.degree_out = channels, degree_out
        triples = itertools.product(range(degree_in + 1), range(3), range(degree_out + 1))
        self.paths = [path for path in triples if coupling(path).any()]
        for number, path in enumerate(self.paths):
            self.register_buffer(f"coupling_{number}", coupling(path))
        self.radial = torch.jit.script(Radial(len(self.paths) * channels))
        self.mixing = nn.Parameter(torch.randn(len(self.paths), channels, channels) / channels)

    def forward(self, x: Tensor, angular: list[Tensor], length: Tensor, edges: Tensor) -> Tensor:
        weights, sent = self.radial(length).split(self.channels, 1), x[edges[0]]
        messages = []
        for number, (first, second, _) in enumerate(self.paths):
            part = sent[:, self.channels * first**2 : self.channels * (first + 1) ** 2]
            part = part.reshape(-1, self.channels, 2 * first + 1)
            table = getattr(self, f"coupling_{number}")
            coupled = torch.einsum("ijk,ej,eui->euk", table, angular[second], part)
            messages.append((coupled * weights[number][..., None]).flatten(1))
        joined = torch.cat(messages, 1)
        sums = joined.new_zeros(len(x), joined.shape[1]).index_add(0, edges[1], joined)

        mixed: list[list[Tensor]] = [[] for _ in range(self.degree_out + 1)]
        parts = sums.split([message.shape[1] for message in messages], 1)
        for (_, _, degree), part, mixing in zip(self.paths, parts, self.mixing, strict=True):
            part = part.unflatten(1, (self.channels, -1))
            mixed[degree].append(torch.einsum("nuk,uv->nvk", part, mixing))
        features = [torch.stack(terms).sum(0) for terms in mixed]
        return torch.cat([(one * features[0].sigmoid()).flatten(1) for one in features], 1)


class Potential(nn.Module):
    def __init__(self, channels: int = 32, degrees: tuple[int, ...] = (0, 2, 2, 0)) -> None:
        super().__init__()
        self.embedding = nn.Embedding(SPECIES, channels)
        self.layers = nn.ModuleList(Convolution(channels, *d) for d in itertools.pairwise(degrees))
        self.readout = nn.Linear(channels, 1)

    def forward(self, structure: Structure) -> Structure:
        positions, edges = structure["positions"].requires_grad_(), structure["edges"]
        strain = torch.zeros_like(structure["cell"], requires_grad=True)
        cell = structure["cell"] + structure["cell"] @ strain
        strained = positions + positions @ strain
        vectors = strained[edges[1]] - strained[edges[0]] + structure["shifts"] @ cell
        length = vectors.norm(dim=1)
        angular = harmonics(vectors / length[:, None])

        x = self.embedding(structure["species"])
        for layer in self.layers:
            x = layer(x, angular, length, edges)
        energy = self.readout(x).sum()
        slope, virial = torch.autograd.grad(energy, [positions, strain], create_graph=self.training)
        return {"energy": energy, "forces": -slope, "stress": virial / torch.linalg.det(cell).abs()}

    def energy_of(self, structure: Structure) -> float:
        return float(self(structure)["energy"].detach())


def crystal(side: int, seed: int = 0) -> Structure:
    """A shaken cubic lattice in a periodic cell, with about forty neighbours for each atom."""
    generator, spacing = torch.Generator().manual_seed(seed), 1.4
    lattice = torch.cartesian_prod(*[torch.arange(side)] * 3) * spacing
    positions = lattice + 0.1 * torch.randn(lattice.shape, generator=generator)
    cell, reach = torch.eye(3) * side * spacing, math.ceil(CUTOFF / (side * spacing))
    images = torch.cartesian_prod(*[torch.arange(-reach, reach + 1)] * 3).to(cell.dtype)
    distance = (positions[:, None, None] - positions[:, None] + images @ cell).norm(dim=-1)
    target, source, image = ((distance < CUTOFF) & (distance > 0)).nonzero().T
    return {
        "positions": positions,
        "species": torch.randint(SPECIES, (side**3,), generator=generator),
        "edges": torch.stack([source, target]),
        "shifts": images[image],
        "cell": cell,
    }


def main() -> None:
    """Times a step of training on energy, forces and stress."""
    model, structure = Potential(), crystal(6)

    def gradients(engine: nn.Module) -> tuple[Tensor, ...]:
        results = engine({name: x.clone() for name, x in structure.items()})
        loss = torch.stack([x.square().mean() for x in results.values()]).sum()
        return torch.autograd.grad(loss, [*model.parameters()])

    fast = serried.torch.compile(model)
    for got, wanted in zip(gradients(fast), gradients(model), strict=True):
        assert (got - wanted).norm() <= 1e-4 * wanted.norm()
    times = median_times({"eager": lambda: gradients(model), "ours": lambda: gradients(fast)}, 5)
    lead = times["eager"] / times["ours"]
    print(f"| training | {times['eager']:.0f} | {times['ours']:.0f} | {lead:.1f} | |")


if __name__ == "__main__":
    main()
