"""Runs molecular dynamics of strontium titanate at constant energy, and plots that energy.

The potential is SevenNet-0 (Park, Kim, Hwang and Han, 2024), whose checkpoint comes with the
package `sevenn`. One line compiles it, and another gives it Serried's neighbour list.
"""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from ase import Atoms, units
from ase.md.velocitydistribution import thermalize_momenta
from ase.md.verlet import VelocityVerlet
from ase.spacegroup import crystal
from sevenn.calculator import SevenNetCalculator
from sevenn.train import dataload
from tqdm import trange

import serried as sr
import serried.torch


def warm_crystal(cells: int) -> Atoms:
    sites = [(0, 0, 0), (0.5, 0.5, 0.5), (0.5, 0.5, 0)]
    atoms = crystal(["Sr", "Ti", "O"], sites, spacegroup=221, cellpar=3.905, size=(cells,) * 3)
    thermalize_momenta(atoms, temperature_K=600, rng=np.random.default_rng(0))
    return atoms


def neighbour_list(
    cutoff: float, periodic: np.ndarray, cell: np.ndarray, positions: np.ndarray
) -> list[np.ndarray]:
    """As SevenNet takes it: the two atoms of each pair, the vector between them, and its shift."""
    indices, shifts, vectors = sr.neighbours(positions, cutoff, cell=cell, periodic=periodic)
    return [np.array(x) for x in (indices.row_ids, indices.values, vectors.values, shifts.values)]


def plot(potential: np.ndarray, kinetic: np.ndarray, path: Path) -> None:
    figure, axes = plt.subplots(layout="constrained")
    changes = {"potential": potential, "kinetic": kinetic, "total": potential + kinetic}
    for name, energy in changes.items():
        axes.plot(1000 * (energy - energy[0]), label=name)
    axes.set(xlabel="time, fs", ylabel="change of energy, meV per atom")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", type=int, default=2, help="along each side, of five atoms each")
    parser.add_argument("--steps", type=int, default=1000, help="of a femtosecond each")
    parser.add_argument("--plot", type=Path, default=Path("energy.png"))
    parser.add_argument("--eager", action="store_true", help="leave the model as it is")
    options = parser.parse_args()

    atoms = warm_crystal(options.cells)
    atoms.calc = calculator = SevenNetCalculator("7net-0", device="cpu")
    if not options.eager:
        calculator.model = serried.torch.compile(calculator.model)
        dataload._graph_build_f = neighbour_list

    dynamics, energies, seconds = VelocityVerlet(atoms, units.fs), [], []
    for _ in trange(options.steps, desc=f"{len(atoms)} atoms", unit="step"):
        start = time.perf_counter()
        dynamics.run(1)
        seconds.append(time.perf_counter() - start)
        energies.append((atoms.get_potential_energy(), atoms.get_kinetic_energy()))

    potential, kinetic = np.array(energies).T / len(atoms)
    plot(potential, kinetic, options.plot)
    print(f"A step takes {1000 * np.median(seconds):.0f} ms. The plot is in {options.plot}.")
    print(
        f"Deviation of the total energy, in meV per atom: {1000 * np.std(potential + kinetic):.5f}"
    )


if __name__ == "__main__":
    main()
