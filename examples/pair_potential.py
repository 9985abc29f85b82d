"""Learns the energy of a pair of atoms from forces alone, on molecules of any size.

A force is a gradient of the energy, so training takes second derivatives. The molecules are made
up, and their true energy is a Morse potential.
"""

from collections.abc import Callable

import numpy as np

import serried as sr

Potential = Callable[[sr.Tensor], sr.Tensor]
Parameters = dict[str, sr.Tensor]
HIDDEN, STEPS = 32, 1000


def draw_molecules(rng: np.random.Generator, count: int) -> sr.Ragged:
    """The positions of 2 to 8 atoms each, near the corners of a cube."""
    atoms = rng.integers(2, 9, count)
    corners = np.concatenate([rng.permutation(8)[:n] for n in atoms])
    positions = 1.2 * (corners[:, None] >> np.arange(3) & 1) + rng.normal(
        0, 0.08, (len(corners), 3)
    )
    return sr.Ragged.from_lengths(positions.astype(np.float32), atoms)


def forces(potential: Potential, molecules: sr.Ragged) -> sr.Tensor:
    def energy(positions: sr.Ragged) -> sr.Tensor:
        a, b = sr.combinations(positions, 2)
        return potential(sr.sqrt(((a - b) ** 2).sum(-1))).sum()

    gradient: sr.Tensor = sr.grad(energy)(molecules)
    return -gradient


def morse(distance: sr.Tensor) -> sr.Tensor:
    return sr.square(1 - sr.exp(-1.5 * (distance - 1.3)))


def network(parameters: Parameters) -> Potential:
    return lambda distance: sr.matmul(
        sr.tanh((distance[..., None] - parameters["centres"]) * parameters["slopes"]),
        parameters["heights"],
    )


def error(parameters: Parameters, molecules: sr.Ragged) -> sr.Tensor:
    """The squared error of the forces, relative to their own square."""
    wanted = forces(morse, molecules)
    return sr.divide(
        sr.square(forces(network(parameters), molecules) - wanted).sum(), sr.square(wanted).sum()
    )


@sr.compile
def step(
    parameters: Parameters, momenta: Parameters, molecules: sr.Ragged, rate: float
) -> tuple[sr.Tensor, Parameters, Parameters]:
    loss, gradients = sr.value_and_grad(error)(parameters, molecules)
    momenta = {name: 0.9 * x + gradients[name] for name, x in momenta.items()}
    return loss, {name: x - rate * momenta[name] for name, x in parameters.items()}, momenta


def main() -> None:
    rng = np.random.default_rng(0)
    parameters = {
        "centres": sr.asarray(np.linspace(0.5, 2.5, HIDDEN), dtype=sr.float32),
        "slopes": sr.full(HIDDEN, 3.0),
        "heights": sr.zeros(HIDDEN),
    }
    momenta = {name: sr.zeros_like(x) for name, x in parameters.items()}
    for number in range(STEPS):
        rate = 0.002 * (1 - number / STEPS)
        loss, parameters, momenta = step(parameters, momenta, draw_molecules(rng, 32), rate)
        if number % 200 == 0:
            print(f"step {number:3}: {loss:.4f}")
    print(f"error on new molecules: {sr.compile(error)(parameters, draw_molecules(rng, 1000)):.4f}")


if __name__ == "__main__":
    main()
