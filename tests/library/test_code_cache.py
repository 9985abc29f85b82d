"""Machine code on disk, as other processes find it."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import serried as sr
x = sr.Ragged.from_lists([[3.0, 1.0], [], [2.0]])
print(sr.compile(sr.grad(lambda x: (x * x).sum(1).max()))(x))
"""


def start(folder, prelude="", **settings):
    environment = {"SERRIED_CACHE_DIR": str(folder), "SERRIED_DEBUG": "timings", **settings}
    return subprocess.Popen(
        [sys.executable, "-c", prelude + PROGRAM],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def log_of(process):
    output, log = process.communicate()
    assert (process.returncode, output) == (0, "[[6, 2], [], [0]] f32[3, ragged]\n"), log
    return log


def generated(*arguments, **settings):
    return log_of(start(*arguments, **settings)).count("llvm\n")


def entries(folder):
    return sorted(folder.glob("llvmcache-*"))


def test_a_folder_may_have_any_name(tmp_path):
    folder = tmp_path / "100% 'odd'\nXXXXXX"
    assert generated(folder) == len(entries(folder)) > 0


def test_a_warm_start_generates_no_code(tmp_path):
    assert generated(tmp_path) == len(entries(tmp_path)) > 0
    assert generated(tmp_path) == 0


def test_the_default_folder_and_none(tmp_path):
    unset = "import os; del os.environ['SERRIED_CACHE_DIR']"
    assert generated("", XDG_CACHE_HOME=str(tmp_path)) > 0
    assert not list(tmp_path.iterdir())
    assert generated("", unset, XDG_CACHE_HOME=str(tmp_path)) == len(entries(tmp_path / "serried"))


def test_code_for_another_cpu_is_not_used(tmp_path):
    generated(tmp_path, SERRIED_ISA="sse2")
    before = len(entries(tmp_path))
    assert generated(tmp_path) == len(entries(tmp_path)) - before > 0


@pytest.mark.parametrize(
    "spoil",
    [
        lambda own, _: b"",
        lambda own, _: own[:-9],
        lambda own, _: own[:200] + bytes([own[200] ^ 1]) + own[201:],
        lambda _, other: other,
    ],
    ids=["empty", "truncated", "one bit", "another entry"],
)
def test_a_spoilt_entry_is_made_again(tmp_path, spoil):
    generated(tmp_path)
    first, second, *_ = entries(tmp_path)
    first.write_bytes(spoil(first.read_bytes(), second.read_bytes()))
    assert [generated(tmp_path), generated(tmp_path)] == [1, 0]


def test_a_folder_that_cannot_be_made_or_filled(tmp_path):
    (tmp_path / "file").touch()
    assert generated(tmp_path / "file" / "cache") > 0
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert generated(tmp_path, full) > 0
    assert not entries(tmp_path)


def test_a_folder_that_others_can_write_to_is_not_loaded_from(tmp_path):
    count = generated(tmp_path)
    tmp_path.chmod(0o777)
    log = log_of(start(tmp_path))
    assert (log.count("llvm\n"), "other users can write there" in log) == (count, True)


def test_an_entry_that_others_can_write_to_is_not_loaded(tmp_path):
    generated(tmp_path)
    entries(tmp_path)[0].chmod(0o666)
    assert [generated(tmp_path), generated(tmp_path)] == [1, 0]


def test_a_folder_that_is_read_only(tmp_path):
    generated(tmp_path)
    entries(tmp_path)[0].unlink()
    tmp_path.chmod(0o500)
    # Root may write anywhere, unless it gives up its capabilities.
    plain_user = (
        "import ctypes as c; "
        "c.CDLL(None).capset((c.c_uint32 * 2)(0x20080522, 0), (c.c_uint32 * 6)())"
    )
    assert [generated(tmp_path, plain_user), generated(tmp_path, plain_user)] == [1, 1]


def test_eight_processes_at_once(tmp_path):
    for process in [start(tmp_path) for _ in range(8)]:
        log_of(process)
    assert generated(tmp_path) == 0


def test_entries_that_are_not_used_go(tmp_path):
    for name in ("llvmcache-old", "notes"):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    generated(tmp_path)
    assert [(tmp_path / name).exists() for name in ("llvmcache-old", "notes")] == [False, True]
