"""Times a published potential's gradients of a loss on energy, forces and stress.

The neighbour list is made beforehand. Each potential needs its own environment.
"""

import argparse
import contextlib
import copy
import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from ase import Atoms
from published_potentials import CALCULATORS, shaken_crystal
from timing import median_times
from torch import Tensor

import serried.torch

# Gives the energy, the forces and the stress that a model predicts for one structure.
Prediction = Callable[[Any], list[Tensor]]


def _by_sevenn(calculator: Any, atoms: Atoms) -> Prediction:
    from sevenn.atom_graph_data import AtomGraphData
    from sevenn.train.dataload import unlabeled_atoms_to_graph

    graph = AtomGraphData.from_numpy_dict(unlabeled_atoms_to_graph(atoms, calculator.cutoff))
    names = "inferred_total_energy", "inferred_force", "inferred_stress"
    return lambda model: [*map(model(copy.deepcopy(graph)).__getitem__, names)]


def _by_chgnet(calculator: Any, atoms: Atoms) -> Prediction:
    from pymatgen.io.ase import AseAtomsAdaptor

    graph = calculator.model.graph_converter(AseAtomsAdaptor.get_structure(atoms))
    return lambda model: [*map(model([copy.deepcopy(graph)], task="efs").get, "efs")]


def _by_mace(calculator: Any, atoms: Atoms) -> Prediction:
    batch, names = calculator._atoms_to_batch(atoms).to_dict(), ("energy", "forces", "stress")
    options = {"training": True, "compute_stress": True}
    return lambda model: [*map(model(copy.deepcopy(batch), **options).get, names)]


class Training:
    def __init__(self, name: str) -> None:
        with contextlib.redirect_stdout(sys.stderr):
            calculator = CALCULATORS[name](lambda model: model)
        predictions = {"sevenn": _by_sevenn, "chgnet": _by_chgnet, "mace": _by_mace}
        self.prediction_for = functools.partial(predictions[name], calculator)
        self.eager = (calculator.models[0] if name == "mace" else calculator.model).train()
        self._weights = [
            x.requires_grad_() for x in self.eager.parameters() if x.is_floating_point()
        ]
        self.ours = serried.torch.compile(self.eager, options={"strict": True})

    def gradients(self, model: Any, prediction: Prediction) -> Tensor:
        """Those of all weights, in one vector."""
        loss = (
            torch.stack(
                [
                    x[0].square().mean() if isinstance(x, list) else x.square().mean()
                    for x in prediction(model)
                ]
            )
            .log()
            .sum()
        )
        found = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        return torch.cat([x.flatten() for x in found])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=CALCULATORS)
    name = parser.parse_args().name
    training = Training(name)
    prediction = training.prediction_for(shaken_crystal((3, 3, 3)))
    models = {"eager": training.eager, "ours": training.ours}
    steps = {
        key: functools.partial(training.gradients, one, prediction) for key, one in models.items()
    }
    start = time.perf_counter()
    got, first = steps["ours"](), time.perf_counter() - start
    wanted = steps["eager"]()
    assert (got - wanted).norm() <= 1e-4 * wanted.norm()
    times = median_times(steps, 3)
    eager, ours = times.values()
    print(f"| training {name} | {eager:.0f} | {ours:.0f} | {eager / ours:.1f} | {first:.0f} |")


if __name__ == "__main__":
    main()
