"""The time to the first result of ever larger graphs, with no cache."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import serried as sr

Function = Callable[..., Any]
rng = np.random.default_rng(0)
FEATURES = sr.asarray(rng.random((50, 8), np.float32))
WEIGHTS = sr.asarray(rng.random((8, 8), np.float32))
ROWS = sr.Ragged.from_lengths(FEATURES, [10, 0, 15, 25])
SOURCES, TARGETS = map(sr.asarray, rng.integers(50, size=(2, 200)))


def _chain(step: Function, operators: int, start: sr.Tensor = FEATURES) -> Function:
    def of_size(size: int) -> tuple[Function, list[sr.Tensor]]:
        def chain(x: sr.Tensor) -> sr.Tensor:
            for _ in range(size // operators):
                x = step(x)
            return x

        return chain, [start]

    return of_size


def _gradient(graph: Function) -> Function:
    def of_size(size: int) -> tuple[Function, list[sr.Tensor]]:
        function, arguments = graph(size // 3)
        return sr.grad(lambda x: function(x).sum()), arguments

    return of_size


def _normalise(x: sr.Tensor) -> Any:
    return x + sr.tanh(x - x.mean(1, keepdims=True))


GRAPHS: dict[str, Function] = {
    "elementwise": _chain(lambda x: x * 0.99 + 0.01, 2),
    "along rows": _chain(_normalise, 4, ROWS),
    "the gradient of that": _gradient(_chain(_normalise, 4, ROWS)),
    "across rows": _chain(lambda x: x - x.mean(0) * 0.5, 3),
    "messages": _chain(lambda x: sr.index_add(x, TARGETS, x[SOURCES] * 0.01), 3),
    "matrix products": _chain(lambda x: sr.tanh(x @ WEIGHTS), 2),
    "masks": _chain(lambda x: x + x[x > 0.5].mean(), 4),
    "many arguments": lambda size: (
        lambda *xs: [x * 0.5 + 1 for x in xs],
        [FEATURES] * (size // 2),
    ),
}


def _seconds(function: Function, arguments: list[sr.Tensor]) -> float:
    start = time.perf_counter()
    sr.compile(function)(*arguments)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1250, 5000, 20_000])
    sizes = parser.parse_args().sizes
    print(
        f"| operators | {' | '.join(f'{size:,}' for size in sizes)} |\n|---|{'---:|' * len(sizes)}"
    )
    for name, graph in GRAPHS.items():
        times = [f"{_seconds(*graph(size)):.2f}" for size in sizes]
        print(f"| {name} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
