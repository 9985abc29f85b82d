"""The GPU back end, on PoCL and on the shims that run its CUDA and Metal text.

Values are small whole numbers wherever they are summed, so any order gives the same bits.
"""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nvrtc import assert_compiles
from operator_table import TABLE, USERS
from plain_data import assert_same, in_rows, innermost

import serried as sr

# `make test-gpu` names a real one.
DEVICES = os.environ.get("SERRIED_TEST_CODEGEN", "opencl cuda_shim metal_shim").split()


def on_each_device(test):
    return pytest.mark.on_each_device(pytest.mark.parametrize("device", DEVICES)(test))


ROW_LENGTHS = {
    "none": [],
    "all empty": [0, 0, 0],
    "short": np.random.default_rng(0).integers(6, size=700),
    "for teams": np.random.default_rng(0).integers(300, size=40),
    "at the ends of pieces": [256, 0, 255, 1, 512, 257, 1023, 0, 1024],
    "at the ends of pieces of pieces": [1024, 1, 1023, 33, 2048, 31, 0, 3071, 32],
    "one long": [3, 0, 20_011, 2, 0],
}


@pytest.fixture(autouse=True)
def _cuda_text_also_compiles_for_real_devices(monkeypatch, tmp_path):
    monkeypatch.setenv("SERRIED_SHIM_FOLDER", str(tmp_path))
    yield
    for kernel in tmp_path.glob("*.cu"):
        assert_compiles(kernel.read_text())


def whole_numbers(*shape, dtype=np.float32):
    return np.random.default_rng(1).integers(-8, 9, size=shape).astype(dtype)


def agreement(device, function, tolerance=0):
    """A function that compares `device` with the CPU on its arguments."""
    there, here = (sr.compile(function, codegen=name) for name in (device, "llvm"))

    def check(*arguments):
        for got, wanted in zip(there(*arguments), here(*arguments), strict=True):
            assert got.dtype == wanted.dtype
            assert_same(innermost(got), innermost(wanted), tolerance)

    return check


@pytest.mark.parametrize("name", sorted(TABLE))
def test_opencl_agrees_with_the_interpreter(name):
    for sample in TABLE[name]:
        there, here = (sr.compile(sample.function, codegen=x) for x in ("opencl", "interpreter"))
        wanted = here(*sample.arguments)
        assert_same(there(*sample.arguments), wanted)
        if name in USERS or not sample.arguments:
            continue
        results = sample.function(*(x.to_device("opencl") for x in sample.arguments))
        results = results if isinstance(results, tuple) else (results,)
        assert {x.device for x in results} == {"opencl"}
        copies = tuple(x.to_device("cpu") for x in results)
        assert_same(copies if isinstance(wanted, tuple) else copies[0], wanted)


@on_each_device
def test_dense_reductions_of_any_proportions(device):
    check = agreement(device, lambda x: (x.sum(), x.sum(0), x.sum(1), x.argmax(0)))
    for shape in [(1, 1), (3, 5), (1000, 3), (3, 5000), (70, 130), (30_001, 2), (2, 30_001)]:
        check(whole_numbers(*shape))


@on_each_device
def test_dense_scans_of_any_proportions(device):
    check = agreement(device, lambda x: (sr.cumulative_sum(x, 0), sr.cumulative_sum(x, 1)))
    for shape in [(0, 3), (1, 1), (1000, 3), (3, 5000), (70, 130), (30_001, 1)]:
        check(whole_numbers(*shape))


@on_each_device
@pytest.mark.parametrize("width", [1, 5])
def test_rows_of_any_length(device, width):
    def function(x):
        backwards = sr.grad(lambda y: (sr.cumulative_sum(y, 1) * x).sum())(x)
        return x.sum(1), x - x.max(1, keepdims=True), sr.cumulative_sum(x, 1), backwards

    check = agreement(device, function)
    for lengths in ROW_LENGTHS.values():
        check(in_rows(whole_numbers(sum(lengths), width), np.array(lengths, np.int64)))


@on_each_device
def test_enough_results_to_fill_a_large_device(device):
    def function(x):
        centred = x - x.max(1, keepdims=True)
        return centred, (centred * x).sum(2), x.values.sum(0)

    lengths = np.random.default_rng(0).integers(30, size=1001)
    agreement(device, function)(in_rows(whole_numbers(sum(lengths), 39), lengths))


@on_each_device
def test_a_scan_that_decays(device):
    check = agreement(device, lambda x: [sr.grad(lambda y: sr.cumulative_prod(y, 1).sum())(x)])
    for lengths in ROW_LENGTHS.values():
        check(in_rows(np.copysign(1, whole_numbers(sum(lengths))), np.array(lengths, np.int64)))


@on_each_device
def test_a_running_product_stays_zero_before_factors_that_would_overflow(device):
    x = np.float32([0] + [1e30] * 5000)
    assert sr.compile(sr.cumulative_prod, codegen=device)(x).tolist() == [0] * 5001


@on_each_device
def test_elements_outside_every_row_get_no_gradient(device):
    def function(x, offsets):
        return [sr.grad(lambda y: sr.segment_reduce(y, "max", offsets=offsets).sum())(x)]

    agreement(device, function)(whole_numbers(5000), np.array([700, 700, 701, 4000]))


@on_each_device
def test_a_long_float32_sum_does_not_stall(device):
    x = np.full(300_000, 0.1, np.float32)
    # The threads' sums are joined in about thirty roundings. A plain sum is off by 3e-3.
    assert sr.compile(sr.sum, codegen=device)(x).item() == pytest.approx(30_000, rel=30 * 2**-24)


@on_each_device
def test_scatters_and_compaction(device):
    def function(x, index):
        totals = sr.index_add(sr.zeros(300), index, x)
        last = sr.index_copy(sr.zeros(300), index, x)
        return totals, last, sr.bincount(index), x[x > 3], *sr.unique_inverse(index)

    check = agreement(device, function)
    for size, targets in [(0, 1), (1, 300), (777, 300), (6001, 2)]:
        check(whole_numbers(size), np.random.default_rng(0).integers(targets, size=size))


@on_each_device
def test_sorts_are_stable_and_put_nan_last(device):
    def function(x):
        found = sr.searchsorted(sr.sort(x[0]), x[-1], side="right")
        return sr.argsort(x, 0), sr.argsort(x, 1, descending=True), found

    check = agreement(device, function)
    for shape in [(1, 1), (2, 3), (9, 17), (2, 512), (3, 1025), (1, 9001)]:
        x = whole_numbers(*shape)
        x[x == 8], x[x == 7], x[x == -8] = np.nan, -0.0, -np.inf
        check(x)
    check(np.sort(x))


@on_each_device
def test_the_greatest_key_is_not_taken_for_padding(device):
    x = np.iinfo(np.int64).max - np.abs(whole_numbers(3, 700, dtype=np.int64))
    agreement(device, lambda x: (sr.argsort(x, 1), sr.argsort(~x, 1, descending=True)))(x)


@on_each_device
def test_arrays_as_users_hold_them(device):
    x = whole_numbers(40, 30)
    check = agreement(device, lambda x: (x + 1, x.sum(0)))
    for view in (x.T, x[::-1, ::-2], x[5:9, 3:4], x[:, :0], np.broadcast_to(x[0], (7, 30))):
        check(view)


@on_each_device
def test_bad_input_is_reported_as_on_the_cpu(device):
    x, index = whole_numbers(10), np.zeros(1000, np.int32)
    index[[600, 900]] = 2**30, -99
    gather = sr.compile(sr.take, codegen=device)
    with pytest.raises(sr.IndexRangeError, match=rf"take: .*\[600\] = {2**30}"):
        gather(x, index)
    pool = sr.compile(lambda x, at: sr.segment_reduce(x, "sum", offsets=at), codegen=device)
    with pytest.raises(sr.DataError, match=r"offsets\[2\] = 3"):
        pool(x, np.array([0, 7, 3, 10]))
    assert_same(gather(x, index[:5]), x[index[:5]])


@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "sqrt", "asinh"]
)
@pytest.mark.on_each_device
@pytest.mark.parametrize("device", [name for name in DEVICES if name != "cuda_shim"])
def test_float32_functions_hold_over_all_floats(device, name):
    rng = np.random.default_rng(0)
    every_size = rng.integers(2**32, size=50_000, dtype=np.uint32).view(np.float32)
    x = np.concat([every_size, rng.normal(0, 3, 50_000), [np.inf, -np.inf, 0, -1]], dtype="f")
    function = getattr(sr, name)
    wanted = sr.compile(lambda x: function(x.astype(sr.float64)).astype(sr.float32), codegen="llvm")
    np.testing.assert_allclose(sr.compile(function, codegen=device)(x), wanted(x), 1e-6, 1e-44)


@on_each_device
def test_tanh_reaches_one(device):
    x = np.array([-np.inf, -11, 11, 1e30], np.float32)
    assert sr.compile(sr.tanh, codegen=device)(x).tolist() == [-1, -1, 1, 1]


def test_metal_refuses_float64():
    with pytest.raises(sr.Error, match="exp: this device has no float64"):
        sr.compile(sr.exp, codegen="metal_shim")(np.ones(3))


@pytest.mark.parametrize(
    ("function", "values", "wanted"),
    [
        (sr.prod, np.float32([2.0**100, 2.0**-100] * 50 + [3]), 3),
        (lambda x: x.reshape((-1, 2)).prod(1), np.float32([2, 3, 4, 5]), [6, 20]),
        (sr.std, np.float32([1e30, 3e30]), 1e30),
        (sr.var, np.array([1, 2, 6]) + 1_700_000_000, 14 / 3),
        (sr.mean, np.array([1, 2, 6]), 3),
        (sr.softmax, np.array([2**40, 2**40 + 1]), np.array([1, np.e]) / (1 + np.e)),
        (lambda x: x + sr.arange(0.5, 2), np.float32([1, 1]), [1.5, 2.5]),
    ],
    ids=["prod", "short prod", "std", "var", "mean", "softmax", "arange"],
)
def test_a_device_without_float64_works_in_float32(function, values, wanted):
    np.testing.assert_allclose(sr.compile(function, codegen="metal_shim")(values), wanted, 1e-6)


def test_operators_keep_to_the_floats_of_the_back_end_wherever_it_is_named(monkeypatch):
    x = np.float32([1, 1])
    double = sr.compile(lambda x: x * 2, codegen="metal_shim")
    assert sr.compile(lambda x: double(x + sr.arange(0.5, 2)))(x).tolist() == [3, 5]
    with monkeypatch.context() as patch:
        patch.setenv("SERRIED_CODEGEN", "metal_shim")
        by_default = sr.compile(lambda x: x + sr.arange(0.5, 2))(x)
    assert by_default.tolist() == [1.5, 2.5]


def test_metal_takes_a_constant_whose_digits_spell_f64():
    assert sr.compile(lambda x: x * 2009, codegen="metal_shim")(np.ones(1, "f")).item() == 2009


@on_each_device
def test_no_kernel_takes_more_tensors_than_the_device_can(device):
    def function(*terms):
        gradients = sr.grad(lambda some: (sum(some) * terms[0]).sum())(terms[:35])
        return sum(terms), sr.stack(terms), *gradients

    agreement(device, function)(*(whole_numbers(3) + i for i in range(130)))


@on_each_device
def test_no_kernel_takes_more_strides_than_the_device_can(device):
    terms = [(whole_numbers(*[2] * 9) + i).T for i in range(60)]
    agreement(device, lambda *terms: [sum(terms)])(*terms)


@on_each_device
def test_an_inner_width_of_zero_that_makes_an_operand_needless(device):
    def function(x, y):
        both = sr.concat([x, y], 1)
        return both * 2, both.sum(0), sr.grad(lambda x: (x[:, 1:] * y.sum()).sum())(x) + 1

    check = agreement(device, function)
    for left, right in [(0, 3), (3, 0), (1, 1), (0, 0)]:
        check(whole_numbers(5, left), whole_numbers(5, right) + 1)


def test_explain_names_the_device_and_who_splits():
    text = sr.explain(sr.compile(sr.sum, codegen="opencl"), whole_numbers(1_000_000)).text
    assert "by opencl; reduction split by opencl" in text


def test_many_threads_share_a_device():
    total = sr.compile(lambda x: (x * 2).sum(), codegen="opencl")
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda size: total(np.ones(size, "f")).item(), range(0, 40_000, 400))
    assert list(totals) == list(range(0, 80_000, 800))


def _double_on_opencl():
    return sr.compile(lambda x: x * 2, codegen="opencl")(np.ones(1)).item()


def test_a_forked_child_gets_an_error_and_does_not_hang():
    assert _double_on_opencl() == 2
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(sr.Error, match="fork"):
        pool.apply_async(_double_on_opencl).get(60)
