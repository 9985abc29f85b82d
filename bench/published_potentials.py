"""Times a step of a published potential's ASE calculator, eagerly and compiled.

The step includes the calculator's own neighbour list. Each potential needs its own environment.
"""

import argparse
import contextlib
import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from ase import Atoms
from ase.calculators.calculator import all_changes
from ase.spacegroup import crystal
from timing import median_times

import serried.torch

Wrap = Callable[[Any], Any]
PROPERTIES = ["energy", "forces", "stress"]


def sevenn(wrap: Wrap) -> Any:
    from sevenn.calculator import SevenNetCalculator

    calculator = SevenNetCalculator("7net-0", device="cpu")
    calculator.model = wrap(calculator.model)
    return calculator


def chgnet(wrap: Wrap) -> Any:
    from chgnet.model import CHGNetCalculator

    calculator = CHGNetCalculator(use_device="cpu")
    calculator.model = wrap(calculator.model)
    return calculator


def mace(wrap: Wrap) -> Any:
    """It has the sizes of MACE-MP-0 medium, and random weights, since the package has none."""
    from mace import modules
    from mace.calculators import MACECalculator

    from e3nn.o3 import Irreps  # isort: skip (it loads only after MACE)

    torch.manual_seed(0)
    block, elements = modules.RealAgnosticResidualInteractionBlock, [*range(1, 90)]
    model = modules.MACE(
        r_max=6,
        num_bessel=10,
        num_polynomial_cutoff=5,
        max_ell=3,
        interaction_cls=block,
        interaction_cls_first=block,
        num_interactions=2,
        num_elements=len(elements),
        hidden_irreps=Irreps("128x0e + 128x1o"),
        MLP_irreps=Irreps("16x0e"),
        atomic_energies=-np.ones(len(elements)),
        avg_num_neighbors=62,
        atomic_numbers=elements,
        correlation=3,
        gate=torch.nn.functional.silu,
    )
    calculator = MACECalculator(models=[model], device="cpu", default_dtype="float64")
    calculator.models = [*map(wrap, calculator.models)]
    return calculator


CALCULATORS = {"sevenn": sevenn, "chgnet": chgnet, "mace": mace}


def calculators_of(name: str) -> tuple[Any, Any]:
    """The eager one and the compiled one."""
    with contextlib.redirect_stdout(sys.stderr):
        return CALCULATORS[name](lambda model: model), CALCULATORS[name](serried.torch.compile)


def shaken_crystal(cells: tuple[int, int, int]) -> Atoms:
    sites = [(0, 0, 0), (0.5, 0.5, 0.5), (0.5, 0.5, 0)]
    atoms = crystal(["Sr", "Ti", "O"], sites, spacegroup=221, cellpar=3.905, size=cells)
    atoms.rattle(0.1, seed=0)
    return atoms


def step(calculator: Any, atoms: Atoms) -> list[np.ndarray]:
    calculator.calculate(atoms, PROPERTIES, all_changes)
    return [np.array(calculator.results[name], float) for name in PROPERTIES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=CALCULATORS)
    name = parser.parse_args().name
    eager, ours = calculators_of(name)
    start = time.perf_counter()
    step(ours, shaken_crystal((2, 2, 2)))
    first = time.perf_counter() - start
    atoms = shaken_crystal((3, 3, 3))
    step(ours, atoms)
    engines = {"eager": eager, "ours": ours}
    times = median_times({k: functools.partial(step, one, atoms) for k, one in engines.items()}, 5)
    lead = times["eager"] / times["ours"]
    print(f"| {name} | {times['eager']:.0f} | {times['ours']:.0f} | {lead:.1f} | {first:.0f} |")


if __name__ == "__main__":
    main()
