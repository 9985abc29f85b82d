"""A few random programs, and the fuzzer's own verdicts."""

import os
import subprocess
import sys

import fuzz
import fuzz_updates
import pytest
import torch
from fuzz_programs import random_program

import serried

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_passes(seed, **settings):
    verdict, text = fuzz.verdict_on(seed, **settings)
    if verdict == "skipped":
        pytest.skip(text)
    assert verdict == "passed", text


@pytest.mark.parametrize("seed", range(60))
def test_random_program(seed):
    assert_passes(seed)


@pytest.mark.parametrize("seed", range(15))
def test_random_products(seed):
    assert_passes(seed, products=True, interprets=False)


@pytest.mark.parametrize("seed", range(20))
def test_random_updates(seed):
    fuzz_updates.check(seed)


@pytest.mark.parametrize(("isa", "first"), [("sse2", 1000), ("avx2", 2000)])
def test_random_programs_on_a_smaller_instruction_set(isa, first):
    command = [sys.executable, fuzz.__file__, f"--first={first}", "--count=20", "--no-interpreter"]
    run = subprocess.run(command, env=os.environ | {"SERRIED_ISA": isa}, stdout=subprocess.PIPE)
    assert run.returncode == 0, run.stdout.decode()


@pytest.mark.parametrize("seed", range(3000, 3020))
def test_random_program_on_halide(seed, monkeypatch):
    monkeypatch.setenv("SERRIED_CODEGEN", "halide")
    assert_passes(seed)


def test_a_seed_always_gives_the_same_program():
    assert random_program(7) == random_program(7) != random_program(8)


def raising(error):
    def function(*_):
        raise error

    return lambda _: function


def with_another_result(f):
    return lambda *arguments: [torch.zeros(()), *f(*arguments)]


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        (raising(KeyError()), raising(KeyError()), "skipped"),
        (raising(KeyError()), raising(OSError()), "failed"),
        (raising(KeyError("one")), raising(KeyError("another")), "failed"),
        (raising(KeyError()), lambda f: f, "failed"),
        (raising(serried.Error()), raising(serried.Error()), "failed"),
        (with_another_result, with_another_result, "failed"),
        (lambda f: f, raising(KeyError()), "passed"),
    ],
)
def test_only_an_error_of_pytorchs_own_is_skipped(ours, theirs, verdict, monkeypatch):
    def compile_with(f, backend, **_):
        return (ours if backend == "serried" else theirs)(f)

    monkeypatch.setattr(torch, "compile", compile_with)
    assert fuzz.verdict_on(0)[0] == verdict


def dies_on_one(seed):
    if seed == 1:
        os._exit(1)
    return "passed", ""


def test_a_crash_is_reported_with_its_seed():
    assert list(fuzz.verdicts_in_workers(dies_on_one, range(3))) == [
        (0, "passed", ""),
        (1, "failed", "the process crashed or hung"),
        (2, "passed", ""),
    ]
