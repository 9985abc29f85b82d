"""A model of TorchRec, on its KeyedJaggedTensor."""

import pytest
import torch
import torch.nn.functional as F
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor, PoolingType
from torchrec.models.dlrm import DLRM

import serried.torch

pytestmark = pytest.mark.full

KEYS = ["item", "tag", "place"]


def batch(users):
    lengths = torch.randint(6, (len(KEYS) * users,), dtype=torch.int32)
    ids = KeyedJaggedTensor(KEYS, torch.randint(50, (int(lengths.sum()),)), lengths=lengths)
    return torch.randn(users, 5), ids, torch.rand(users, 1).round()


@pytest.mark.parametrize("captures", [True, False])
def test_dlrm(captures):
    torch.manual_seed(0)
    torch.compiler.reset()
    tables = [
        EmbeddingBagConfig(50, 8, "first", feature_names=KEYS[:2]),
        EmbeddingBagConfig(50, 8, "second", feature_names=KEYS[2:], pooling=PoolingType.MEAN),
    ]
    model = DLRM(EmbeddingBagCollection(tables), 5, [16, 8], [16, 1])
    fast = serried.torch.compile(model) if captures else torch.compile(model, backend="serried")
    for users in (16, 33, 7):
        results = []
        for engine in (fast, model):
            torch.manual_seed(users)  # a KeyedJaggedTensor caches, so each engine gets its own
            dense, ids, clicks = batch(users)
            loss = F.binary_cross_entropy_with_logits(engine(dense, ids), clicks)
            results.append([loss, *torch.autograd.grad(loss, model.parameters())])
        torch.testing.assert_close(*results)
    explanation = serried.torch.explain(fast, *batch(9)[:2])
    assert "_embedding_bag" in {s.operator for k in explanation.kernels for s in k.sources}
    assert not explanation.fallbacks
