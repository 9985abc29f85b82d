"""Choosing a back end, and what Halide does differently."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from operator_table import TABLE
from plain_data import assert_same, in_rows
from processes import run_apart

import serried as sr
from serried import _core

ROWS = in_rows(np.arange(12.0).reshape(6, 2), [2, 0, 4])


def on(codegen, function):
    return sr.compile(function, codegen=codegen)


@pytest.mark.parametrize("name", sorted(TABLE))
def test_halide_agrees_with_the_interpreter(name):
    for sample in TABLE[name]:
        results = (on(x, sample.function)(*sample.arguments) for x in ("halide", "interpreter"))
        assert_same(*results)


@pytest.mark.parametrize(
    ("codegen", "kernels", "who"), [("llvm", 2, "the compiler"), ("halide", 1, "halide")]
)
def test_a_long_sum_is_split_by_the_pass_or_by_halide(codegen, kernels, who):
    x = np.random.default_rng(0).random(5_000_003, np.float32)
    total = on(codegen, sr.sum)
    explanation = sr.explain(total, x)
    assert explanation.kernels == kernels
    assert f"; by {codegen}; reduction split by {who}" in explanation.text
    results, usual = [], sr.thread_count()
    for threads in (1, 2, 7, usual):
        sr.set_thread_count(threads)
        results.append(total(x).item())
    assert results == [results[0]] * 4
    assert results[0] == pytest.approx(x.sum(dtype=np.float64), rel=2e-7)


@pytest.mark.parametrize("width", [1, 3, 17, 50, 1500])
def test_no_tail_is_counted_twice(width):
    totals = on("halide", lambda x: (x.sum(), x.sum(0), x.sum(1)))
    for rows in (0, 1, 15, 33, 2 * 32768 // width + 5):
        x = np.arange(rows * width).reshape(rows, width)
        assert_same(totals(x), (x.sum(), x.sum(0), x.sum(1)), 0)


@pytest.mark.parametrize("width", [1, 3, 17])
def test_guarded_loads(width):
    def function(x, rows):
        padded = sr.grad(lambda y: (y[:, 1:] * x).sum())(sr.zeros((3, width + 1), dtype=x.dtype))
        return padded, sr.take_along_axis(x, rows, 0, fill_value=7)

    arguments = np.arange(3.0 * width).reshape(3, width), np.array([[2], [9], [0]])
    assert_same(*(on(name, function)(*arguments) for name in ("halide", "interpreter")))


def test_a_nan_wins_an_extreme_in_any_chunk():
    x = np.zeros(100_000, np.float32)
    x[77_777] = np.nan
    assert np.isnan(on("halide", lambda x: [x.max(), x.min()])(x)).all()


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "erf"])
def test_halides_float32_functions_hold_over_all_floats(name):
    rng = np.random.default_rng(0)
    every_size = rng.integers(2**32, size=200_000, dtype=np.uint32).view(np.float32)
    x = np.concat([every_size, rng.normal(0, 40, 100_000), [np.inf, -np.inf, 0, -1]], dtype="f")
    got = on("halide", getattr(sr, name))(x)
    wanted = on("llvm", lambda x: getattr(sr, name)(x.astype(sr.float64)).astype(sr.float32))(x)
    np.testing.assert_allclose(got, wanted, rtol=2e-6, atol=1e-44)


def test_a_maximum_finds_its_winner_across_back_ends():
    x = in_rows(np.random.default_rng(0).normal(size=(4000, 20)).astype("f"), np.full(500, 8))
    gradient = sr.grad(lambda x: sr.tanh(x).max(1).sum())
    assert {"halide", "llvm"} <= set(
        sr.explain(on("halide", gradient), x).text.replace(",", " ").split()
    )
    assert_same(on("halide", gradient)(x), on("llvm", gradient)(x), 1e-5)


def test_explain_says_why_a_kernel_goes_to_llvm():
    assert (
        "3 rows of 6 elements, 1 stage; writes 48 B; by halide"
        in sr.explain(on("halide", lambda x: x.sum(1)), ROWS).text
    )
    scan = on("halide", lambda x: sr.cumulative_sum(x, 1))
    assert "by llvm, as halide takes no kernel that scans" in sr.explain(scan, ROWS).text


def test_more_elements_than_halide_counts_go_to_llvm():
    total = on("halide", sr.sum)
    many = np.broadcast_to(np.int8(1), 2**31 + 5)
    assert (total(many[:5]).item(), total(many).item()) == (5, 2**31 + 5)
    text = sr.explain(total, sr.asarray(many, device="meta")).text
    assert "by llvm, as halide takes no kernel that has too many elements" in text


def test_the_environment_gives_the_default(monkeypatch):
    monkeypatch.setenv("SERRIED_CODEGEN", "halide")
    assert "by halide" in sr.explain(sr.exp, ROWS).text
    assert "by llvm" in sr.explain(on("llvm", sr.exp), ROWS).text
    for name in ("gcc", "g" * 5000):
        monkeypatch.setenv("SERRIED_CODEGEN", name)
        with pytest.raises(sr.Error, match=rf"SERRIED_CODEGEN must be .*, not '{name}'"):
            sr.compile(sr.exp)(ROWS)


def test_a_back_end_that_is_missing_says_what_to_install(tmp_path):
    # A copy of the package, which has no Halide beside it.
    for folder in {Path(sr.__file__).parent, Path(_core.__file__).parent}:
        shutil.copytree(folder, tmp_path / "serried", dirs_exist_ok=True)
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{Path(np.__file__).parents[1]}"}
    script = "import serried as sr; sr.compile(abs, codegen='halide')"
    error = subprocess.run(
        [sys.executable, "-S", "-c", script], env=environment, capture_output=True, text=True
    ).stderr
    assert "the halide back end is not installed: run `pip install 'serried[halide]'`" in error


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int32])
def test_a_value_that_is_used_twice_is_translated_once(dtype):
    def function(x):
        for _ in range(30):
            x = sr.maximum(sr.where(x > 0, x - 1, -x), x // 2)
        return x, x.max()

    x = np.arange(100, dtype=dtype)
    assert_same(on("halide", function)(x), on("llvm", function)(x), 0)


def _convert_every_float16():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    for wide in (np.float32, np.float64):
        np.testing.assert_array_equal(sr.asarray(halves).astype(wide), halves.astype(wide))
        np.testing.assert_array_equal(sr.asarray(halves.astype(wide)).astype(sr.float16), halves)


def test_float16_on_a_cpu_that_cannot_convert_it():
    run_apart(_convert_every_float16, SERRIED_ISA="sse2")
