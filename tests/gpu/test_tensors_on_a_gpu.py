"""PyTorch's tensors on a real GPU. Only `make test-gpu` runs these."""

import os

import pytest
import torch
from harness import judge_of, outcome, outcome_on
from programs import PROGRAMS
from samples import SAMPLES

DEVICE = os.environ.get("SERRIED_TEST_DEVICE", "cuda")


@pytest.fixture(autouse=True)
def _fresh_start():
    torch.manual_seed(0)
    torch._dynamo.reset()


def compiled(function):
    return torch.compile(function, backend="serried", fullgraph=True, options={"strict": True})


def agrees_with_the_cpu(function, arguments):
    judge_of(function, arguments).check(outcome_on(DEVICE, compiled(function), arguments))


@pytest.mark.parametrize("names", SAMPLES)
def test_operator(names):
    if names in ("unique", "unique_consecutive", "bincount") and torch.__version__ < "2.14":
        pytest.skip("this PyTorch traces wrong dtypes for it")
    function, make = SAMPLES[names]
    agrees_with_the_cpu(function, make(23, 19))


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    agrees_with_the_cpu(*PROGRAMS[name](0.02))


def test_results_repeat_to_the_bit():
    with torch.device(DEVICE):
        function, arguments = PROGRAMS["graph_transformer"](0.1)
    function = compiled(function)
    assert all(map(torch.equal, outcome(function, arguments), outcome(function, arguments)))


def test_a_bad_index_is_named_and_leaves_the_device_usable():
    x, take = torch.arange(5.0, device=DEVICE), compiled(lambda x, index: x[index])
    with pytest.raises(IndexError, match=r"\[1\] = 7"):
        take(x, torch.tensor([0, 7], device=DEVICE))
    assert take(x, torch.tensor([0, 4], device=DEVICE)).tolist() == [0, 4]


@pytest.mark.skipif(DEVICE != "cuda", reason="only CUDA has streams")
def test_kernels_wait_for_the_current_stream():
    x, total = torch.zeros(1 << 20, device=DEVICE), compiled(lambda x: (x + 1).sum())
    total(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        x.fill_(1)
        assert total(x).item() == 2 << 20
