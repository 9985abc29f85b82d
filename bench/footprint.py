"""The time to a program's first result with empty caches, and the peak memory of a later step."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from programs import PROGRAMS, step_of


def _mebibytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _measure(name: str, backend: str, scale: float) -> tuple[float, float]:
    torch.manual_seed(0)
    function, arguments = PROGRAMS[name](scale)
    seed = torch.rand_like(function(*arguments))
    torch.compile(torch.neg, backend="aot_eager")(seed)  # loads what every back end needs
    engine = torch.compile(function, backend=backend, fullgraph=True) if backend else function
    step, start = step_of(engine, arguments, seed), time.perf_counter()
    step()
    seconds = time.perf_counter() - start
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = _mebibytes("VmRSS")
    step()
    return seconds, _mebibytes("VmHWM") - before


def footprint(name: str, backend: str, scale: float) -> tuple[float, float]:
    """In seconds and MiB, from a process of its own. No back end means eager PyTorch."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "SERRIED_CACHE_DIR": f"{folder}/serried",
            "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor",
            "MALLOC_MMAP_THRESHOLD_": "65536",  # so that freed memory does not stay resident
        }
        command = [sys.executable, __file__, name, backend, str(scale)]
        seconds, peak = json.loads(subprocess.check_output(command, env=os.environ | settings))
    return seconds, peak


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], sys.argv[2], float(sys.argv[3]))))
