"""For what could take the tests' own process with it."""

import inspect
import os
import subprocess
import sys
from pathlib import Path


def start(function, *arguments, **settings):
    """Calls a function of a test module in a new process, with more environment variables."""
    path = Path(inspect.getfile(function))
    call = f"import {path.stem}; {path.stem}.{function.__name__}(*{arguments!r})"
    return subprocess.Popen(
        [sys.executable, "-X", "faulthandler", "-c", call],
        cwd=path.parent,
        env={**os.environ, **settings},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    """It must end by itself, and well."""
    try:
        output, log = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0, output[-1000:] + log
    return output


def run_apart(function, *arguments, **settings):
    return output_of(start(function, *arguments, **settings))
