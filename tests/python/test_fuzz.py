import os
import subprocess
import sys

import fuzz
import pytest


@pytest.mark.parametrize("seed", [*range(60), 6019, 7484])
def test_random_program(seed):
    failure = fuzz.report_failure(seed)
    assert failure is None, failure


@pytest.mark.parametrize(("isa", "first"), [("sse2", 1000), ("avx2", 2000)])
def test_random_programs_on_a_smaller_instruction_set(isa, first):
    command = [sys.executable, fuzz.__file__, f"--first={first}", "--count=20"]
    subprocess.run(command, env=os.environ | {"SERRIED_ISA": isa}, check=True)


@pytest.mark.parametrize("seed", range(3000, 3020))
def test_random_program_on_halide(seed, monkeypatch):
    monkeypatch.setenv("SERRIED_CODEGEN", "halide")
    failure = fuzz.report_failure(seed)
    assert failure is None, failure
