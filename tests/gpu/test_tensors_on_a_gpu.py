"""PyTorch's tensors on a real GPU. Only `make test-gpu` runs these."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from harness import judge_of, outcome, outcome_on
from programs import PROGRAMS
from samples import SAMPLES

import serried

DEVICE = os.environ.get("SERRIED_TEST_DEVICE", "cuda")
MISTRACED_BEFORE_2_14 = ("bincount", "ldexp", "unique", "unique_consecutive")

only_cuda = pytest.mark.skipif(DEVICE != "cuda", reason="it uses what only CUDA has")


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
    if names in MISTRACED_BEFORE_2_14 and torch.__version__ < "2.14":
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


def test_a_number_may_stay_in_main_memory():
    x, scale = torch.arange(3.0, device=DEVICE), compiled(lambda x, number: x * number)
    for number in (2.0, 3.0):
        assert scale(x, torch.tensor(number)).tolist() == [0, number, 2 * number]


def test_many_threads_share_a_program():
    total = compiled(lambda x, index: x[index].sum())
    x, index = torch.ones(9, device=DEVICE), torch.arange(50_000, device=DEVICE) % 9
    total(x, index)
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda factor: total(x * factor, index).item(), range(100))
    assert list(totals) == [50_000 * factor for factor in range(100)]


@only_cuda
@pytest.mark.filterwarnings("error:.*no current CUDA context")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(dtype):
    def function(x, weights, index):
        with torch.autocast("cuda", dtype):
            return (x[index] @ weights).softmax(1).square().sum(0)

    with torch.device(DEVICE):
        x, weights = (torch.randn(shape, requires_grad=True) for shape in [(30, 8), (8, 5)])
        arguments = x, weights, torch.randint(30, (200,))
    got, wanted = (outcome(f, arguments) for f in (compiled(function), function))
    for a, b in zip(got[:3], wanted[:3], strict=True):
        assert a.dtype == b.dtype
        assert (a - b).norm() <= 2 * torch.finfo(dtype).eps * b.norm()


@only_cuda
def test_more_than_2_to_the_32_elements():
    x = torch.zeros(2**32 + 5, dtype=torch.uint8, device=DEVICE)
    x[-2] = 7
    shifted, total, place = compiled(lambda x: (x + 1, x.sum(), x.argmax()))(x)
    assert (shifted[-3:].tolist(), total.item(), place.item()) == ([1, 8, 1], 7, 2**32 + 3)


@only_cuda
def test_a_lack_of_memory_is_pytorchs_error_and_leaves_the_device_usable():
    outer = compiled(lambda x: x[:, None] * x)
    with pytest.raises(torch.OutOfMemoryError):
        outer(torch.ones(1 << 20, device=DEVICE))
    assert outer(torch.ones(3, device=DEVICE)).sum() == 9


@only_cuda
def test_a_step_keeps_no_memory():
    with torch.device(DEVICE):
        function, arguments = PROGRAMS["neighbour_mean"](0.1)
    function = compiled(function)
    outcome(function, arguments)
    before = torch.cuda.memory_allocated()
    outcome(function, arguments)
    assert torch.cuda.memory_allocated() <= before


@only_cuda
def test_a_cuda_graph_replays_a_program_that_needs_no_copy():
    x, total = torch.zeros(1 << 20, device=DEVICE), compiled(lambda x: (x + 1).sum())
    total(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = total(x)
    x.fill_(2)
    graph.replay()
    assert result.item() == 3 << 20


@only_cuda
def test_a_cuda_graph_refuses_a_size_from_data():
    x, positive = torch.arange(5.0, device=DEVICE), compiled(lambda x: x[x > 0])
    positive(x)
    refused = pytest.raises(serried.Error, match="a CUDA graph cannot capture")
    with refused, torch.cuda.graph(torch.cuda.CUDAGraph()):
        positive(x)
    assert positive(x).tolist() == [1, 2, 3, 4]


@only_cuda
def test_kernels_wait_for_the_current_stream():
    x, total = torch.zeros(1 << 20, device=DEVICE), compiled(lambda x: (x + 1).sum())
    total(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        x.fill_(1)
        assert total(x).item() == 2 << 20
