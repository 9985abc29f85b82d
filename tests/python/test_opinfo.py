"""PyTorch's own samples of each of its operators, with gradients. Fallbacks are allowed."""

import random

import pytest
import torch
from blame import is_pytorchs, unwrapped
from harness import judge_of, outcome
from torch._dynamo.utils import counters
from torch.testing._internal import common_methods_invocations as opinfo

pytestmark = pytest.mark.filterwarnings("ignore")

SLICE = 200


def is_specified(op, dtype):
    has_ties = op.name == "topk" and not dtype.is_floating_point
    is_uninitialised = op.has_nondeterministic_output or op.name in ("resize_", "resize_as_")
    needs_gpu = op.name.startswith("jiterator")
    return not (has_ties or is_uninitialised or needs_gpu)


CASES = [
    pytest.param(op, dtype, id=f"{op.full_name}-{dtype}")
    for dtype in (torch.float32, torch.int64)
    for op in opinfo.op_db
    if op.supports_dtype(dtype, "cpu") and is_specified(op, dtype)
]


@pytest.fixture(autouse=True)
def _traceable_draws(monkeypatch):
    """Dynamo cannot trace OpInfo's way to repeat draws, and the judge has its own."""
    monkeypatch.setattr(opinfo, "wrapper_set_seed", lambda f, *args, **kwargs: f(*args, **kwargs))


def samples_of(op, dtype):
    trains = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    return list(op.sample_inputs("cpu", dtype, requires_grad=trains))


def check(op, sample):
    operator, arguments = op.get_op(), (sample.input, sample.args, sample.kwargs)

    def function(first, rest, keywords):
        return operator(first, *rest, **keywords)

    try:
        judge = judge_of(function, arguments)
    # Once imported, PyTorch Geometric replaces `index_select` with one that refuses rank 0.
    except (RuntimeError, IndexError) as error:
        pytest.skip(f"eager PyTorch fails: {error!r:.100}")

    def run(backend):
        torch._dynamo.reset()
        with judge.same_draws():
            return outcome(torch.compile(function, backend=backend, fullgraph=True), arguments)

    graphs = counters["aot_autograd"]["total"]
    try:
        got = run("serried")
    except Exception as error:
        if is_pytorchs(error, run):
            pytest.skip(f"PyTorch's own back ends fail too: {unwrapped(error)!r:.100}")
        raise
    judge.check(got)
    if counters["aot_autograd"]["total"] == graphs:
        pytest.skip("no graph reaches a back end")


@pytest.mark.parametrize(("op", "dtype"), random.Random(0).sample(CASES, SLICE))
def test_one_sample(op, dtype):
    check(op, random.Random(op.full_name).choice(samples_of(op, dtype)))


@pytest.mark.full
@pytest.mark.parametrize(("op", "dtype"), CASES)
def test_every_sample(op, dtype, subtests):
    passed = 0
    for number, sample in enumerate(samples_of(op, dtype)):
        with subtests.test(sample=number):
            check(op, sample)
            passed += 1
    if not passed:
        pytest.skip("no sample passed")
