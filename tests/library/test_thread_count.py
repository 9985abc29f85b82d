"""The default number of threads. tests/cpp/cores_test.cpp has the CPU quota."""

import os

import pytest
from processes import run_apart

import serried as sr


def print_thread_count():
    print(sr.thread_count())


@pytest.fixture
def _one_core():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    yield
    os.sched_setaffinity(0, allowed)


@pytest.mark.usefixtures("_one_core")
@pytest.mark.parametrize(
    ("setting", "count"), [("3", 3), (" 5 ,2", 5), ("9999", 1024), ("", 1), ("-4", 1), ("4x", 1)]
)
def test_omp_num_threads_or_else_the_allowed_cores(setting, count):
    assert int(run_apart(print_thread_count, OMP_NUM_THREADS=setting)) == count
