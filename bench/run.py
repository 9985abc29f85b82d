"""Times each program under Serried, eager PyTorch and Inductor, and prints a Markdown table."""

import argparse
import statistics
from collections.abc import Callable
from typing import Any

import torch
from programs import PROGRAMS
from timing import median_times
from torch import Tensor

BACKENDS = {"eager": None, "Inductor": "inductor", "Serried": "serried"}
Step = Callable[[], list[Tensor]]


def step_of(function: Callable[..., Any], arguments: tuple[Tensor, ...], seed: Tensor) -> Step:
    leaves = [argument for argument in arguments if argument.requires_grad]

    def step() -> list[Tensor]:
        result = function(*arguments)
        return [result, *(torch.autograd.grad(result, leaves, seed) if leaves else ())]

    return step


def measure(name: str, scale: float, rounds: int) -> dict[str, float]:
    torch.manual_seed(0)
    function, arguments = PROGRAMS[name](scale)
    seed = torch.rand_like(function(*arguments))
    steps = {
        peer: step_of(
            torch.compile(function, backend=b, fullgraph=True) if b else function, arguments, seed
        )
        for peer, b in BACKENDS.items()
    }
    results = {peer: step() for peer, step in steps.items()}
    for got, wanted in zip(results["Serried"], results["eager"], strict=True):
        torch.testing.assert_close(got, wanted, rtol=1e-3, atol=1e-4 * wanted.abs().max().item())
    return median_times(steps, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="program", help=", ".join(PROGRAMS))
    parser.add_argument("--scale", type=float, default=1, help="of the data")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in PROGRAMS]:
        parser.error(f"no program is named {unknown[0]}")

    isa = torch.backends.cpu.get_cpu_capability()
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads, {isa}; times in ms\n")
    print(f"| {'program':24} | {' | '.join(f'{peer:>8}' for peer in BACKENDS)} |  lead |")
    print(f"|{'-' * 26}|{'---------:|' * len(BACKENDS)}------:|")
    leads = []
    for name in options.names or PROGRAMS:
        times = measure(name, options.scale, options.rounds)
        leads.append(min(times["eager"], times["Inductor"]) / times["Serried"])
        cells = " | ".join(f"{taken:8.1f}" for taken in times.values())
        print(f"| {name:24} | {cells} | {leads[-1]:5.1f} |", flush=True)
    print(f"\ngeometric mean of the leads: {statistics.geometric_mean(leads):.1f}")


if __name__ == "__main__":
    main()
