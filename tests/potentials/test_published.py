"""Published potentials, through their own calculators. Each runs in an environment of its own."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from published_potentials import CALCULATORS, calculators_of, shaken_crystal, step
from published_training import Training

from serried.torch._backend import Compiler


@pytest.fixture
def graphs(monkeypatch):
    found, usual = [], Compiler.__call__
    monkeypatch.setattr(Compiler, "__call__", lambda *args: found.append(None) or usual(*args))
    return found


@pytest.mark.parametrize("name", CALCULATORS)
def test_results_at_changing_sizes(name, graphs):
    eager, ours = calculators_of(name)
    step(ours, shaken_crystal((2, 2, 2)))
    assert graphs
    graphs.clear()
    for cells in [(2, 2, 2), (3, 2, 1), (1, 2, 2), (3, 2, 2)]:
        atoms = shaken_crystal(cells)
        for got, wanted in zip(step(ours, atoms), step(eager, atoms), strict=True):
            limit = 1e-10 if name == "mace" else 1e-4
            assert np.linalg.norm(got - wanted) <= limit * np.linalg.norm(wanted)
    assert not graphs


@pytest.mark.parametrize("name", CALCULATORS)
def test_training_at_changing_sizes(name, graphs):
    training = Training(name)
    training.gradients(training.ours, training.prediction_for(shaken_crystal((2, 2, 2))))
    graphs.clear()
    for cells in [(3, 2, 1), (1, 2, 2)]:
        prediction = training.prediction_for(shaken_crystal(cells))
        got, wanted = (training.gradients(m, prediction) for m in (training.ours, training.eager))
        assert (got - wanted).norm() <= (1e-10 if name == "mace" else 1e-4) * wanted.norm()
    assert not graphs


def test_the_example_keeps_its_energy_with_sevenn(tmp_path):
    example = Path(__file__).parents[2] / "examples/dynamics.py"
    command = [sys.executable, example, "--steps=30"]
    output = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout
    assert float(output.split()[-1]) < 0.1
    assert (tmp_path / "energy.png").exists()
