"""`python -m serried`."""

import os
import subprocess
import sys

import serried as sr


def run(*arguments, **settings):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env={**os.environ, **settings}, capture_output=True, text=True)


def report(**settings):
    result = run("-m", "serried", **settings)
    assert result.returncode == 0, result.stderr
    return dict(line.split(maxsplit=1) for line in result.stdout.splitlines())


def test_it_reports_and_clears(tmp_path):
    cache = {"SERRIED_CACHE_DIR": str(tmp_path)}
    run("-c", "import serried; serried.ones(3)", **cache)
    (tmp_path / "notes").touch()
    lines = report(**cache)
    assert (lines["serried"], lines["llvm"], lines["halide"]) == (sr.__version__, "ready", "ready")
    assert "sse2" in lines["features"].split()
    assert lines["cache"].startswith(f"{tmp_path} (1 entries")
    assert run("-m", "serried", "--clear-cache", **cache).stdout.startswith("Removed 1 ")
    assert [path.name for path in tmp_path.glob("[ln]*") if path.suffix == ""] == ["notes"]


def test_it_follows_the_settings(tmp_path):
    lines = report(SERRIED_CACHE_DIR="", SERRIED_ISA="sse2", OCL_ICD_VENDORS=str(tmp_path))
    assert (lines["cache"], lines["cpu"]) == ("off", "x86-64, 128-bit vectors")
    assert "finds no device" in lines["opencl"]
    failed = run("-m", "serried", SERRIED_ISA="mmx")
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "SERRIED_ISA" in failed.stderr


def test_it_says_what_will_not_work(tmp_path):
    (tmp_path / "file").touch()
    lines = report(SERRIED_CACHE_DIR=str(tmp_path / "file"), SERRIED_CODEGEN="bad")
    assert "keeps no new code: it is no folder" in lines["cache"]
    assert "SERRIED_CODEGEN must be" in lines["default"]
    tmp_path.chmod(0o777)
    assert "other users can write" in report(SERRIED_CACHE_DIR=str(tmp_path))["cache"]
