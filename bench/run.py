"""Times each program under Serried, eager PyTorch and Inductor, and prints Markdown tables."""

import argparse
import statistics
from pathlib import Path
from typing import Any

import torch
from footprint import footprint
from library_kernels import LIBRARY_KERNELS
from limits import bytes_to_move, least_milliseconds
from programs import PROGRAMS, step_of
from timing import median_times

# The arguments of torch.compile.
Engines = dict[str, dict[str, Any]]
ENGINES: Engines = {
    "eager": {},
    "Inductor": {"backend": "inductor"},
    "Serried": {"backend": "serried", "options": {"strict": True}},
}
ON_HALIDE: Engines = {
    "Inductor, Halide": {"backend": "inductor", "options": {"cpu_backend": "halide"}},
    "Serried, Halide": {"backend": "serried", "options": {"codegen": "halide"}},
}


def measure(
    name: str, engines: Engines, device: str, scale: float, rounds: int
) -> dict[str, float]:
    torch.manual_seed(0)
    with torch.device(device):
        function, arguments = PROGRAMS[name](scale)
    seed = torch.rand_like(function(*arguments))
    steps = {
        peer: step_of(
            torch.compile(function, **how, fullgraph=True) if how else function, arguments, seed
        )
        for peer, how in engines.items()
    }
    if name in LIBRARY_KERNELS and device == "cpu":
        steps["library"] = step_of(LIBRARY_KERNELS[name](*arguments), arguments, seed)
    results = {peer: step() for peer, step in steps.items()}
    for peer in (peer for peer in steps if peer.startswith(("Serried", "library"))):
        for got, wanted in zip(results[peer], results["eager"], strict=True):
            torch.testing.assert_close(
                got, wanted, rtol=1e-3, atol=1e-4 * wanted.abs().max().item()
            )
    times = median_times(steps, rounds)
    if device == "cpu":
        times["limit"] = least_milliseconds(bytes_to_move(arguments, results["eager"][0]))
    return times


def lead_of(times: dict[str, float]) -> float:
    return min(times["eager"], times["Inductor"]) / times["Serried"]


def print_row(*cells: str | float | None) -> None:
    def text_of(cell: str | float | None) -> str:
        if isinstance(cell, float):
            return f"{cell:.{0 if cell >= 100 else 1 if cell >= 1 else 2}f}"
        return cell or ""

    first, *others = map(text_of, cells)
    print(f"| {first:24} |", *(f"{text:>8} |" for text in others), flush=True)


def print_heading(*titles: str) -> None:
    print()
    print_row("program", *titles)
    print(f"|{'-' * 26}|{'---------:|' * len(titles)}")


def print_footprints(names: list[str], scale: float) -> None:
    print_heading("eager, MiB", "Inductor, MiB", "Serried, MiB", "Inductor, s", "Serried, s")
    for name in names:
        each = (footprint(name, backend, scale) for backend in ("", "inductor", "serried"))
        seconds, peaks = zip(*each, strict=True)
        print_row(name, *peaks, *seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="program", help=", ".join(PROGRAMS))
    parser.add_argument("--scale", type=float, default=1, help="of the data")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--halide", action="store_true", help="time both Halide back ends too")
    parser.add_argument("--device", default="cpu", help="of the tensors; see SERRIED_CODEGEN too")
    parser.add_argument("--times-only", action="store_true", help="not memory or compile time")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the times in")
    options = parser.parse_args()
    engines = ENGINES | (ON_HALIDE if options.halide else {})
    if unknown := [name for name in options.names if name not in PROGRAMS]:
        parser.error(f"no program is named {unknown[0]}")

    machine = f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}"
    if options.device.startswith("cuda"):
        machine = torch.cuda.get_device_name(options.device)
    print(f"PyTorch {torch.__version__}, {machine}; times in ms")
    print_heading(*engines, "library", "lead", "of limit")
    table = {}
    for name in options.names or PROGRAMS:
        times = table[name] = measure(name, engines, options.device, options.scale, options.rounds)
        share = f"{times['limit'] / times['Serried']:.0%}" if "limit" in times else None
        print_row(name, *map(times.get, [*engines, "library"]), lead_of(times), share)
    mean = statistics.geometric_mean(map(lead_of, table.values()))
    print(f"\ngeometric mean of the leads: {mean:.1f}")
    if options.chart:
        from chart import draw  # Matplotlib may be missing where a GPU is tested

        draw(table, machine, options.chart)
    if options.device == "cpu" and not options.times_only:
        print_footprints(list(table), options.scale)


if __name__ == "__main__":
    main()
