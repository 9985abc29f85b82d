"""Ordinary networks give eager's results."""

import copy

import pytest
import torch
from networks import NETWORKS, step

import serried.torch

pytestmark = pytest.mark.full


# In float32, ReLUs that round to their other side put eager's own gradients of ResNet off by 1e-3.
TRAINING_DTYPE = {"distilgpt2": torch.float32, "ResNet-18": torch.float64}
TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-10}


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_network(name, trains):
    torch.manual_seed(0)
    model, run = NETWORKS[name]()
    dtype = TRAINING_DTYPE[name] if trains else torch.float32
    model, results = model.to(dtype), []
    for engine in (serried.torch.compile(copy.deepcopy(model)), model):
        torch.manual_seed(1)
        results.append([*step(run, engine.train(trains)), *engine.buffers()])
    for got, wanted in zip(*results, strict=True):
        assert (got - wanted).double().norm() <= TOLERANCE[dtype] * wanted.double().norm()
