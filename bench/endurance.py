"""Resident memory over many calls and many compilations. It fails unless that levels off."""

import argparse
import gc
import resource
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import serried as sr

MARKS = 10
MOST_GROWTH = 4  # MiB, from the first half's peak to the second's
rng = np.random.default_rng(0)


def _resident() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def _batch() -> tuple[np.ndarray, np.ndarray]:
    lengths = rng.integers(20, size=rng.integers(2, 200))
    return rng.random((lengths.sum() + 2, 8), np.float32), np.append(lengths, 2)


def _library_calls() -> Callable[[int], object]:
    pool = sr.compile(sr.grad(lambda x: (sr.softmax(x, axis=1) * x).sum(1).max()))
    return lambda _: pool(sr.Ragged.from_lengths(*_batch()))


def _pytorch_calls() -> Callable[[int], object]:
    @torch.compile(backend="serried", dynamic=True)
    def pool(x: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        return torch.segment_reduce(x.sigmoid(), "sum", lengths=lengths).sum()

    def step(_: int) -> None:
        x, lengths = map(torch.from_numpy, _batch())
        torch.autograd.grad(pool(x.requires_grad_(), lengths), x)

    return step


def _compilations() -> Callable[[int], object]:
    rows = sr.Ragged.from_lengths(*_batch())
    # The number is a constant of the code, so each has code of its own.
    return lambda number: sr.compile(lambda x: (x * (number + 0.5)).sum(1))(rows)


def _new_integers() -> Callable[[int], object]:
    rows = sr.Ragged.from_lengths(*_batch())
    scaled = sr.compile(lambda x, number: (x * number).sum(1))
    return lambda number: scaled(rows, number)


def _levels_off(name: str, step: Callable[[int], object], count: int) -> bool:
    marks = []
    for mark in range(MARKS):
        for number in range(mark * count // MARKS, (mark + 1) * count // MARKS):
            step(number)
        marks.append(_resident())
    growth = max(marks[MARKS // 2 :]) - max(marks[: MARKS // 2])
    print(f"| {count:,} {name} | {marks[0]:.1f} | {marks[MARKS // 2 - 1]:.1f} | {marks[-1]:.1f} |")
    return growth <= MOST_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--compilations", type=int, default=2000)
    options = parser.parse_args()
    print("| MiB, during | after a tenth | after half | at the end |\n|---|---:|---:|---:|")
    results = [
        _levels_off("calls of the library", _library_calls(), options.calls),
        _levels_off("training steps under PyTorch", _pytorch_calls(), options.calls),
        _levels_off("compilations", _compilations(), options.compilations),
        _levels_off("new integers for one function", _new_integers(), options.compilations),
    ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
