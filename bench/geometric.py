"""Times a training step of each of PyTorch Geometric's layers, and prints a Markdown table."""

import argparse
import statistics
from collections.abc import Callable
from typing import Any

import torch
from graph_layers import LAYERS, random_batch
from timing import median_times
from torch import Tensor, nn

import serried.torch


def step_of(function: Any, arguments: tuple[Any, ...], leaves: list[Tensor]) -> Callable[[], Any]:
    def output() -> Any:
        result = function(*arguments)
        return result[0] if isinstance(result, tuple) else result

    seed = torch.rand_like(output())
    return lambda: torch.autograd.grad(output(), leaves, seed, allow_unused=True)


def measure(name: str, nodes: int, rounds: int) -> dict[str, float]:
    torch.manual_seed(0)
    torch.compiler.reset()
    layer, batch = LAYERS[name].make(), random_batch(nodes)
    leaves = [batch.x, *(layer.parameters() if isinstance(layer, nn.Module) else ())]
    engines = {"eager": layer, "Serried": serried.torch.compile(layer, options={"strict": True})}
    steps = {n: step_of(f, LAYERS[name].arguments(batch), leaves) for n, f in engines.items()}
    for step in steps.values():
        step()
    return median_times(steps, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="layer", help=", ".join(LAYERS))
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("| layer | eager, ms | Serried, ms | lead |\n|---|---:|---:|---:|")
    leads = []
    for name in options.names or LAYERS:
        eager, ours = measure(name, options.nodes, options.rounds).values()
        leads.append(eager / ours)
        print(f"| {name} | {eager:.1f} | {ours:.1f} | {leads[-1]:.1f} |", flush=True)
    print(f"\ngeometric mean of the leads: {statistics.geometric_mean(leads):.1f}")


if __name__ == "__main__":
    main()
