"""Ordinary networks give eager's results."""

import copy

import pytest
import torch
from networks import NETWORKS, step

import serried.torch

pytestmark = pytest.mark.full


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_network(name, trains):
    torch.manual_seed(0)
    model, run = NETWORKS[name]()
    results = []
    for engine in (serried.torch.compile(copy.deepcopy(model)), model):
        torch.manual_seed(1)
        results.append([*step(run, engine.train(trains)), *engine.buffers()])
    # By the norm, as a ReLU that rounds to its other side changes single entries by much.
    for got, wanted in zip(*results, strict=True):
        assert (got - wanted).double().norm() <= 1e-3 * wanted.double().norm()
