"""Prints how much faster each program is on all threads than on one.

Two of ATen's kernels take turns with them, and show what the machine allows at that moment: one
that only computes, and one that only moves memory.
"""

import argparse
import functools
from collections.abc import Callable

import torch
from programs import PROGRAMS, step_of
from timing import median_times

ALL = torch.get_num_threads()


def on_threads(count: int, step: Callable[[], object]) -> None:
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)
    step()


def gains(steps: dict[str, Callable[[], object]], rounds: int) -> list[float]:
    turns = {
        f"{name} {count}": functools.partial(on_threads, count, step)
        for name, step in steps.items()
        for count in (1, ALL)
    }
    times = median_times(turns, rounds)
    return [times[f"{name} 1"] / times[f"{name} {ALL}"] for name in steps]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="program", help=", ".join(PROGRAMS))
    parser.add_argument("--scale", type=float, default=1, help="of the data")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    source, target = torch.rand(2, 16_000_000)
    references: dict[str, Callable[[], object]] = {
        "lgamma": source[:1_000_000].lgamma,
        "copy": lambda: target.copy_(source),
    }
    print("| program | Serried | `lgamma` | a copy |\n|---|---:|---:|---:|")
    for name in options.names or PROGRAMS:
        torch.manual_seed(0)
        function, arguments = PROGRAMS[name](options.scale)
        compiled = torch.compile(function, backend="serried", fullgraph=True)
        step = step_of(compiled, arguments, torch.rand_like(function(*arguments)))
        step()
        cells = (f"{gain:.2f}" for gain in gains({name: step} | references, options.rounds))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
