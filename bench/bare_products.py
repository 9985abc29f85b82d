"""Times bare matrix products as a share of the machine's peak, beside ATen and oneDNN.

A product has `rows` rows and a square matrix of `width`. In the forms TN and TT the rows are summed
instead, as in the gradient of a weight. Serried and ATen are both called through `torch.compile`,
so that each pays for Dynamo's guards.
"""

import argparse
import ctypes
import itertools
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from timing import median_times
from torch import Tensor

ROWS = [1, 6, 100, 4096, 100_000]
WIDTHS = [3, 16, 32, 64, 128, 256, 2048]
FORMS = ["NN", "NT", "TN", "TT"]
DTYPES = {"f32": torch.float32, "f64": torch.float64}
MOST_MULTIPLY_ADDS = 2e10


def peak_of_float32() -> float:
    """Multiply-adds in a second, on all of PyTorch's threads."""
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("peak.cpp"), f"{folder}/peak.so"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(["c++", *flags, source, "-o", library], check=True)
        run = ctypes.CDLL(library).multiply_adds
    run.restype = ctypes.c_int64

    def count(_: int) -> int:
        sink = ctypes.c_float()
        return int(run(ctypes.c_int64(10**7), ctypes.c_float(0.5), ctypes.byref(sink)))

    def rate(pool: ThreadPoolExecutor) -> float:
        start = time.perf_counter()
        return sum(pool.map(count, range(torch.get_num_threads()))) / (time.perf_counter() - start)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return max(rate(pool) for _ in range(15))


def operands(rows: int, width: int, form: str, dtype: torch.dtype) -> list[Tensor]:
    shapes = [(rows, width), (width, width)] if form[0] == "N" else [(width, rows), (rows, width)]
    return [
        torch.randn(shape, dtype=dtype) if how == "N" else torch.randn(shape[::-1], dtype=dtype).T
        for shape, how in zip(shapes, form, strict=True)
    ]


def by_onednn(a: Tensor, b: Tensor, form: str) -> Callable[[], Tensor]:
    sgemm, size, number = ctypes.CDLL("libdnnl.so.2").dnnl_sgemm, ctypes.c_int64, ctypes.c_float
    (m, k), n = a.shape, b.shape[1]
    leading = (k if form[0] == "N" else m), (n if form[1] == "N" else k)
    result = torch.empty(m, n)
    at_a, at_b, at_result = (ctypes.c_void_p(x.data_ptr()) for x in (a, b, result))
    arguments = [*map(ord, form), size(m), size(n), size(k), number(1), at_a, size(leading[0])]
    arguments += [at_b, size(leading[1]), number(0), at_result, size(n)]
    return lambda: sgemm(*arguments) or result


def measure(a: Tensor, b: Tensor, form: str, rounds: int) -> dict[str, float]:
    torch.compiler.reset()
    aten = torch.compile(lambda a, b: a @ b, backend="eager")
    ours = torch.compile(lambda a, b: a @ b, backend="serried")
    steps: dict[str, Callable[[], Tensor]]
    steps = {"Serried": lambda: ours(a, b), "ATen": lambda: aten(a, b)}
    if a.dtype == torch.float32:
        steps["oneDNN"] = by_onednn(a, b, form)
    wanted = a @ b
    for step in steps.values():
        assert (step() - wanted).norm() <= 1e-4 * wanted.norm()
    return median_times(steps, rounds, turn=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS)
    parser.add_argument("--widths", type=int, nargs="+", default=WIDTHS)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    peak = peak_of_float32()
    print(f"The peak is {peak / 1e9:.0f} G multiply-adds of float32 in a second.")
    print("Each cell has the shares of it that Serried, ATen and oneDNN reach, and the lead.\n")
    print("| dtype | rows | width |", *(f"{form} |" for form in options.forms))
    print(f"|---|---:|---:|{'---|' * len(options.forms)}")
    leads = []
    for name, rows, width in itertools.product(options.dtypes, options.rows, options.widths):
        if (multiply_adds := rows * width**2) > MOST_MULTIPLY_ADDS:
            continue
        dtype, cells = DTYPES[name], []
        least = 1e3 * multiply_adds / peak * dtype.itemsize / 4
        for form in options.forms:
            a, b = operands(rows, width, form, dtype)
            times = measure(a, b, form, options.rounds)
            leads.append(times["ATen"] / times["Serried"])
            shares = "/".join(f"{100 * least / taken:.0f}" for taken in times.values())
            cells.append(f"{shares}, {leads[-1]:.2f}x |")
        print(f"| {name} | {rows} | {width} |", *cells, flush=True)
    mean, slow = statistics.geometric_mean(leads), sum(lead < 0.9 for lead in leads)
    print(f"\nlead over ATen: geometric mean {mean:.2f}, least {min(leads):.2f}")
    print(f"below 0.9: {slow} of {len(leads)}")


if __name__ == "__main__":
    main()
