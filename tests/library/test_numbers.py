"""Moments and products at the ends of a dtype's range and precision, against exact arithmetic."""

import math
import statistics
from fractions import Fraction

import numpy as np
import pytest
from plain_data import in_rows

import serried as sr

SCALES = [
    (np.float32, 1e-36),
    (np.float32, 1e36),
    (np.float64, 1e-300),
    (np.float64, 1e300),
]


@pytest.fixture(params=["llvm", "interpreter", "halide", "opencl"])
def run(request):
    return lambda function, *arguments: sr.compile(function, codegen=request.param)(*arguments)


def assert_near(got, wanted, dtype, places=8):
    np.testing.assert_allclose(got.tolist(), wanted, rtol=places * np.finfo(dtype).eps, atol=0)


def exact_product(values):
    return math.prod(map(Fraction, np.asarray(values).tolist()))


def dense_and_ragged(rows):
    return sr.asarray(rows), in_rows(rows.ravel(), [rows.shape[1]] * len(rows))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_elements_have_no_spread(run, dtype):
    limits = np.finfo(dtype)
    values = np.array([0.1, 101325.1, -12345.6, limits.max, limits.smallest_subnormal], dtype)
    for x in dense_and_ragged(values[:, None].repeat(37, 1)):
        for spread in run(lambda x: (sr.var(x, 1), sr.std(x, 1)), x):
            assert spread.tolist() == [0] * 5


@pytest.mark.parametrize(("dtype", "scale"), SCALES)
def test_a_deviation_has_the_range_of_its_dtype(run, dtype, scale):
    plain = np.random.default_rng(0).normal(size=(3, 37))
    rows = (plain * scale).astype(dtype)
    for x in dense_and_ragged(rows):
        got, slopes = run(lambda x: (sr.std(x, 1), sr.grad(lambda x: sr.std(x, 1).sum())(x)), x)
        assert_near(got, [statistics.pstdev(row) for row in rows.tolist()], dtype)
        wanted = (plain - plain.mean(1, keepdims=True)) / plain.std(1, keepdims=True) / 37
        np.testing.assert_allclose(slopes.tolist(), wanted, rtol=0, atol=np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("dtype", "mean"), [(np.float32, 2**23), (np.float64, 2**52), (np.int64, -(2**62))]
)
def test_a_large_mean_costs_no_digits(run, dtype, mean):
    rows = (np.random.default_rng(0).integers(0, 9, (3, 37)) + mean).astype(dtype)
    for x in dense_and_ragged(rows):
        got = run(lambda x: sr.var(x, 1), x)
        assert_near(
            got, [statistics.pvariance(row) for row in rows.tolist()], np.asarray(got).dtype
        )


def test_the_sizes_of_the_first_call_do_not_choose_a_formula():
    short = np.float32([1e30, 3e30, 2e30])
    results = []
    for first in (short, np.ones(5_000_000, np.float32)):
        deviation = sr.compile(sr.std)
        deviation(first)
        results.append(deviation(short).item())
    assert results == [pytest.approx(statistics.pstdev(short.tolist()))] * 2


def test_the_softmax_of_large_integers(run):
    x = sr.asarray([2**40, 2**40 + 1])
    assert_near(
        run(lambda x: sr.softmax(x, 0), x), np.array([1, math.e]) / (1 + math.e), np.float32
    )


@pytest.mark.parametrize(("dtype", "scale"), SCALES)
def test_a_product_overflows_only_if_its_value_does(run, dtype, scale):
    rng = np.random.default_rng(0)
    alternating = np.tile([scale, 1 / scale], 33) * rng.uniform(-1.5, 1.5, 66)
    rows = np.stack([alternating, np.sort(abs(alternating))]).astype(dtype)
    for x in dense_and_ragged(rows):
        got = run(lambda x: x.prod(1), x)
        assert_near(got, [float(exact_product(row)) for row in rows], dtype, 32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_of_special_values(run, dtype):
    big, tiny = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
    pairs = [[big, 2], [-tiny, 0.25], [0, np.inf], [-np.inf, tiny], [np.nan, 0], [tiny, big]]
    rows = np.pad(np.array(pairs, dtype), ((0, 0), (0, 20)), constant_values=1)
    got = np.asarray(run(lambda x: x.prod(1), sr.asarray(rows)))
    np.testing.assert_array_equal(got, [np.inf, 0, np.nan, -np.inf, np.nan, tiny * big])
    assert np.signbit(got[1])


def test_a_long_product(run):
    factors = np.random.default_rng(0).normal(size=500_000).astype(np.float32)
    factors = np.concatenate([factors, 1 / factors])
    wanted = math.exp(math.fsum(np.log(abs(factors.astype(np.float64)))))
    assert_near(run(sr.prod, sr.asarray(factors)), wanted, np.float32)


@pytest.mark.parametrize(("dtype", "scale"), SCALES)
def test_the_gradient_of_a_product_has_the_range_of_its_dtype(run, dtype, scale):
    rows = np.array([[scale] * 4 + [1 / scale] * 4], dtype)
    wanted = [[float(exact_product(np.delete(rows, i))) for i in range(8)]]
    for x in dense_and_ragged(rows):
        assert_near(run(sr.grad(lambda x: x.prod(1).sum()), x), wanted, dtype)


def test_a_running_product_is_taken_in_order(run):
    x = np.tile(np.float32([2.0**-100, 2.0**100, 2.0**100, 2.0**-100]), 5000)
    assert run(lambda x: sr.cumulative_prod(x, 0), sr.asarray(x)).tolist() == x.cumprod().tolist()


def test_a_large_mean_costs_the_gradient_of_a_variance_no_digits():
    assert_near(sr.grad(sr.var)(np.array([1, 2, 4]) + 1e15), [-8 / 9, -2 / 9, 10 / 9], np.float64)
