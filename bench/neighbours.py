"""Times the neighbour list of a crystal beside vesin's, with indices, shifts and vectors."""

import argparse
import functools

import numpy as np
from ase.spacegroup import crystal
from timing import median_times
from vesin import NeighborList

import serried as sr

SIZES = [(2, 2, 5), (5, 5, 8), (10, 10, 20), (25, 25, 32)]  # in cells of five atoms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cutoff", type=float, default=5, help="in angstroms")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    sites = [(0, 0, 0), (0.5, 0.5, 0.5), (0.5, 0.5, 0)]
    print("| atoms | pairs | vesin, ms | vesin, lent, ms | Serried, ms | lead | over lent |")
    print("|---:" * 7 + "|")
    for size in SIZES:
        atoms = crystal(["Sr", "Ti", "O"], sites, spacegroup=221, cellpar=3.905, size=size)
        atoms.rattle(0.1, seed=0)
        points, cell = atoms.positions, np.array(atoms.cell)
        vesin = NeighborList(cutoff=options.cutoff, full_list=True)
        compute = functools.partial(vesin.compute, points, cell, True, "ijSD")
        steps = {
            "vesin": compute,
            "lent": functools.partial(compute, copy=False),  # the next call overwrites these
            "ours": functools.partial(sr.neighbours, points, options.cutoff, cell=cell),
        }
        pairs = len(compute()[0])
        assert steps["ours"]().indices.values.shape == (pairs,)
        times = median_times(steps, options.rounds)
        leads = [f"{times[peer] / times['ours']:.1f}" for peer in ("vesin", "lent")]
        cells = [f"{len(atoms):,}", f"{pairs:,}", *(f"{ms:.3g}" for ms in times.values()), *leads]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
