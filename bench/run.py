"""Times each program under Serried, eager PyTorch and Inductor, and prints a Markdown table."""

import argparse
import statistics
from collections.abc import Callable
from typing import Any

import torch
from programs import PROGRAMS
from timing import median_times
from torch import Tensor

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
Step = Callable[[], list[Tensor]]


def step_of(function: Callable[..., Any], arguments: tuple[Tensor, ...], seed: Tensor) -> Step:
    leaves = [argument for argument in arguments if argument.requires_grad]

    def step() -> list[Tensor]:
        result = function(*arguments)
        results = [result, *(torch.autograd.grad(result, leaves, seed) if leaves else ())]
        if result.is_cuda:
            torch.cuda.synchronize()
        return results

    return step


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
    results = {peer: step() for peer, step in steps.items()}
    for peer in (peer for peer in engines if peer.startswith("Serried")):
        for got, wanted in zip(results[peer], results["eager"], strict=True):
            torch.testing.assert_close(
                got, wanted, rtol=1e-3, atol=1e-4 * wanted.abs().max().item()
            )
    return median_times(steps, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="program", help=", ".join(PROGRAMS))
    parser.add_argument("--scale", type=float, default=1, help="of the data")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--halide", action="store_true", help="time both Halide back ends too")
    parser.add_argument("--device", default="cpu", help="of the tensors; see SERRIED_CODEGEN too")
    options = parser.parse_args()
    engines = ENGINES | (ON_HALIDE if options.halide else {})
    if unknown := [name for name in options.names if name not in PROGRAMS]:
        parser.error(f"no program is named {unknown[0]}")

    machine = f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}"
    if options.device.startswith("cuda"):
        machine = torch.cuda.get_device_name(options.device)
    print(f"PyTorch {torch.__version__}, {machine}; times in ms\n")
    print(f"| {'program':24} | {' | '.join(f'{peer:>8}' for peer in engines)} |  lead |")
    print(f"|{'-' * 26}|{'---------:|' * len(engines)}------:|")
    leads = []
    for name in options.names or PROGRAMS:
        times = measure(name, engines, options.device, options.scale, options.rounds)
        leads.append(min(times["eager"], times["Inductor"]) / times["Serried"])
        cells = " | ".join(f"{taken:8.{1 if taken >= 10 else 2}f}" for taken in times.values())
        print(f"| {name:24} | {cells} | {leads[-1]:5.1f} |", flush=True)
    print(f"\ngeometric mean of the leads: {statistics.geometric_mean(leads):.1f}")


if __name__ == "__main__":
    main()
