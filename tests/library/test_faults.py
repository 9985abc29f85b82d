"""Each fault gives a clear error or none, and leaves the process usable."""

import contextlib
import itertools
import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from processes import run_apart

import serried as sr

ROWS = [[3.0, 1.0], [], [2.0]]
MB = 1 << 20


def check_new_code(number):
    """No other number has the same code."""
    scaled = sr.compile(lambda x: (x * (number + 0.5)).sum(1))(sr.Ragged.from_lists(ROWS))
    assert scaled.tolist() == [4 * number + 2, 0, 2 * number + 1]


@contextlib.contextmanager
def memory_capped(room):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def run_out_of_memory():
    small, large = sr.ones(100), sr.ones(50 * MB)
    for function in (sr.exp, sr.argsort):
        function(small)
        with memory_capped(100 * MB), pytest.raises(MemoryError, match=r"\w+: out of memory.*\d"):
            function(large)
    with memory_capped(10 * MB), pytest.raises(MemoryError, match="machine code needs"):
        check_new_code(1)
    check_new_code(1)


def test_a_failed_allocation():
    run_apart(run_out_of_memory)


def run_without_room_for_threads():
    x = sr.asarray(np.ones(4 * MB, np.int8))
    sr.set_thread_count(1)
    assert x.sum().item() == 4 * MB
    sr.set_thread_count(8)
    with memory_capped(MB):
        assert x.sum().item() == 4 * MB
    assert x.sum().item() == 4 * MB


def test_threads_that_cannot_be_started():
    run_apart(run_without_room_for_threads)


@pytest.mark.parametrize("lengths", [[2**62] * 4 + [3], [2**63 - 1, 2**63 - 1, 5], [2**62] * 2])
@pytest.mark.parametrize(
    "use",
    [
        sr.Ragged.from_lengths,
        lambda x, lengths: sr.segment_reduce(x, "sum", lengths=lengths),
        lambda x, lengths: sr.repeat(lengths, lengths),
        lambda x, lengths: sr.repeat(lengths, lengths, output_size=3),
    ],
)
def test_lengths_whose_sum_overflows(use, lengths):
    with pytest.raises(sr.DataError):
        use(sr.ones(3), sr.asarray(lengths))


def test_more_elements_than_32_bits_count():
    count = 2**31 + 1000
    values = np.zeros(count, np.int8)  # pages that are only read take no memory
    places = [5, 2**31 - 1, 2**31, count - 1]
    values[places] = [1, 2, 3, 4]
    x = sr.asarray(values)
    assert x.sum().item() == 10
    assert x[sr.asarray(places)].tolist() == [1, 2, 3, 4]
    assert sr.compile(lambda x: (x + 1)[2**31 - 2 : 2**31 + 2])(x).tolist() == [1, 3, 4, 1]
    assert sr.nonzero(x)[0].tolist() == places
    assert sr.Ragged.from_offsets(x, [0, 9, 2**31, count]).sum(1).tolist() == [1, 2, 7]
    assert sr.reshape(x, (-1, 8)).sum(0).tolist() == [3, 0, 0, 0, 0, 1, 0, 6]


def test_many_threads_compile_and_drop_functions():
    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(check_new_code, [*range(300), *range(20)]))) == 320


def keep_busy(kind):
    x = sr.ones(MB)
    doubled = sr.CustomOperator.from_kernel("doubled", lambda x: x * 2, meta=lambda x: x)
    work = {
        "compiling": check_new_code,
        "small calls": lambda number: x[: number % 999].sum(),
        "large calls": lambda _: sr.exp(x).sum(),
        "callbacks": lambda _: doubled(x[:5]),
    }[kind]
    started = threading.Event()

    def loop():
        for number in itertools.count():
            work(number)
            started.set()

    threading.Thread(target=loop, daemon=True).start()
    started.wait()


KINDS = ["compiling", "small calls", "large calls", "callbacks"]


def leave_threads_behind():
    for kind in KINDS:
        keep_busy(kind)


@pytest.mark.parametrize("attempt", range(4))
def test_exit_while_threads_are_at_work(attempt):
    assert run_apart(leave_threads_behind, SERRIED_CACHE_DIR="") == ""


def fork_beside_threads():
    leave_threads_behind()
    for number in range(30):
        if (child := os.fork()) == 0:
            signal.alarm(60)
            check_new_code(number)
            os._exit(sr.exp(sr.zeros(MB))[:999].sum().item() != 999)
        assert os.waitpid(child, 0)[1] == 0


def test_fork_while_threads_are_at_work():
    run_apart(fork_beside_threads, SERRIED_CACHE_DIR="")


def interrupt_again_and_again():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    x, numbers = sr.ones(MB), itertools.count()
    total = sr.compile(sr.grad(lambda x: (x * x).sum()))
    for delay in np.geomspace(1e-5, 0.1, 40):
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, delay)
            for number in numbers:
                total(x)
                check_new_code(number)
        assert total(x).sum().item() == 2 * MB
        check_new_code(next(numbers))


def test_ctrl_c():
    run_apart(interrupt_again_and_again, SERRIED_CACHE_DIR="")


@pytest.mark.parametrize("name", ['a"b\\', "a\nb", "<b>&amp;", "{} {0} %s", "*/ #error", "\udcff"])
@pytest.mark.parametrize("codegen", ["llvm", "opencl"])
def test_the_name_of_a_file_stays_text(name, codegen):
    pick = sr.compile(eval(compile("lambda x, i: x[i] * 2", name, "eval")), codegen=codegen)
    x = sr.ones(3)
    shown = name.encode(errors="backslashreplace").decode()
    assert pick(x, sr.asarray([2])).tolist() == [2]
    with pytest.raises(sr.IndexRangeError) as error:
        pick(x, sr.asarray([3]))
    assert shown.rpartition("/")[2] + ":1" in str(error.value)
    assert "<b>" not in sr.explain(pick, x, sr.asarray([2])).to_svg()
