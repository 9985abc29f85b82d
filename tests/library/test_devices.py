"""Tensors that live on the device "opencl"."""

import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from plain_data import assert_same

import serried as sr

X = np.arange(24, dtype=np.float32).reshape(4, 6)


def there(x):
    return sr.asarray(x, device="opencl")


def back(x):
    assert x.device == "opencl"
    return x.to_device("cpu")


@pytest.mark.parametrize("x", [X, X.T, X[::-1, 1::2], X[:0], X > 5, X[1, 2], X.astype("i1")])
def test_any_array_goes_there_and_back(x):
    assert_same(back(there(x)), x)


def test_results_stay_there_and_views_are_no_copies():
    view = there(X)[1:, 2::3].T
    assert_same(back(view), X[1:, 2::3].T)
    assert_same(back(view.reshape(-1)[1:] * 2), X[1:, 2::3].T.reshape(-1)[1:] * 2)
    assert sr.explain(lambda x: x[1:, 2::3].T, there(X)).kernels == 0


def test_a_training_loop_runs_there():
    rows = there(sr.Ragged.from_lengths(X / 24, [1, 0, 3]))

    @sr.compile
    def step(weights, rate):
        loss, slope = sr.value_and_grad(lambda w: (((rows @ w).sum(1) - 1) ** 2).sum())(weights)
        return weights - rate * slope, loss, rate * 0.99

    weights, rate, losses = sr.zeros(6, device="opencl"), 0.02, []
    for _ in range(20):
        weights, loss, rate = step(weights, rate)
        losses.append(loss.item())
    assert (weights.device, rate.device) == ("opencl", "cpu")
    assert losses[0] == 3
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < 2


def test_operands_in_main_memory_are_copied_there():
    rows = sr.Ragged.from_offsets(X, there([1, 1, 3]))
    assert rows.device == rows.values.device == rows.offsets.device == "opencl"
    assert rows.tolist() == [[], X[1:3].tolist()]
    assert_same(back(X + there(X)[[3, 2, 1, 0]]), X + X[::-1])
    assert (there(X) + sr.empty(6, device="meta")).device == "meta"


def test_values_are_read_printed_and_pickled():
    x = there(X)[2, 1:3]
    assert (x[1].item(), x.tolist(), bool(x[0] == 13)) == (14, [13, 14], True)
    assert repr(x) == "[13, 14] f32[2] on opencl"
    rows = pickle.loads(pickle.dumps(sr.Ragged.from_lengths(x.astype(sr.bfloat16), [0, 2])))
    assert (rows.device, rows.dtype, rows.tolist()) == ("opencl", sr.bfloat16, [[], [13, 14]])


@pytest.mark.parametrize("lend", [np.asarray, np.from_dlpack, pa.array])
def test_no_memory_is_lent_from_there(lend):
    with pytest.raises(sr.Error, match="is on opencl; `to_device` copies it to the cpu"):
        lend(there(X[0]))


def test_a_bad_index_in_a_view_is_named():
    with pytest.raises(sr.IndexRangeError, match=r"\[1\] = 9"):
        sr.take(there(X), there([99, 0, 99, 9])[1::2], axis=0)


def test_a_traced_function_keeps_to_one_device():
    x = there(X)
    with pytest.raises(sr.Error, match="cannot use opencl; move an argument to opencl"):
        sr.compile(lambda y: x + y)(X)
    with pytest.raises(sr.Error, match="cannot use opencl; move an argument to opencl"):
        sr.compile(lambda y: y + sr.ones(6, device="opencl"))(X)
    with pytest.raises(sr.Error, match="runs on one device, here opencl"):
        sr.compile(lambda y: y.to_device("cpu"))(x)
    with pytest.raises(sr.Error, match="compiled with llvm, which cannot reach tensors on opencl"):
        sr.compile(sr.exp, codegen="llvm")(x)
    doubled = sr.compile(lambda y: y * sr.full(6, 2.0, device=y.device))
    assert [doubled(y).device for y in (X, x, X)] == ["cpu", "opencl", "cpu"]


def test_a_kernel_serves_its_own_device():
    flipped = sr.CustomOperator.from_kernel("flipped", lambda x: np.flip(x), lambda x: x)
    with pytest.raises(sr.Error, match="flipped: the operator has no kernel for opencl"):
        flipped(there(X))
    flipped.register_kernel("opencl", lambda x: np.flip(back(x)))
    assert_same(back(flipped(there(X) + 1) * 2), np.flip(X + 1) * 2)


def test_the_generic_definitions_serve_every_device():
    table = {line.split()[0]: line.split()[1:] for line in sr.dispatch_table().splitlines()}
    assert table["operator"] == ["cpu", "opencl", "meta"]
    names = "matmul unfold nonzero segment_reduce segment_reduce_backward"
    names += " complete_cumsum cumulative_sum"
    assert all(table[name] == ["generic"] * 3 for name in names.split())
    windows = sr.grad(lambda x: sr.unfold(x, 0, 3, 2).sum())(sr.ones(5, device="opencl"))
    assert back(windows).tolist() == [1, 1, 2, 1, 1]


def test_a_process_may_end_while_the_device_works():
    script = "import serried as sr; x = sr.sort(sr.sin(sr.arange(1e5, device='opencl')))"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
