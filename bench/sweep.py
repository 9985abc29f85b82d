"""Looks for cliffs: varies one property of the data at a time, and prints Serried's leads."""

import argparse
import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from programs import step_of
from timing import median_times
from torch import Tensor

VALUES = 2_000_000  # in the elements of all rows


@dataclasses.dataclass(frozen=True)
class Case:
    width: int = 16
    mean_length: int = 20
    share_of_one_row: float = 0
    shuffled: bool = False
    index_dtype: torch.dtype = torch.int64
    dtype: torch.dtype = torch.float32


VARIATIONS: dict[str, list[Any]] = {
    "width": [1, 3, 17, 50, 64, 100, 512],
    "mean_length": [1, 3, 100, 1000, 10_000],
    "share_of_one_row": [0.1, 0.5, 0.9],
    "shuffled": [True],
    "index_dtype": [torch.int32],
    "dtype": [torch.float64, torch.bfloat16],
}


def segment_sum(x: Tensor, _table: Tensor, _source: Tensor, _row: Tensor, lengths: Tensor) -> Any:
    return torch.segment_reduce(x, "sum", lengths=lengths)


def scatter_sum(x: Tensor, table: Tensor, _source: Tensor, row: Tensor, _lengths: Tensor) -> Any:
    return x.new_zeros(table.shape).index_add(0, row, x)


def propagate(_x: Tensor, table: Tensor, source: Tensor, row: Tensor, _lengths: Tensor) -> Any:
    return torch.zeros_like(table).index_add(0, row, table.index_select(0, source))


def attend(x: Tensor, table: Tensor, _source: Tensor, row: Tensor, _lengths: Tensor) -> Any:
    weight = (x * table[row]).mean(1, keepdim=True).exp()
    total = weight.new_zeros(len(table), 1).index_add(0, row, weight)
    return torch.zeros_like(table).index_add(0, row, x * (weight / total[row]))


# Each with the places of the arguments that get a gradient.
PROGRAMS: dict[Callable[..., Any], tuple[int, ...]] = {
    segment_sum: (0,),
    scatter_sum: (0,),
    propagate: (1,),
    attend: (0, 1),
}


def arguments_of(case: Case) -> tuple[Tensor, ...]:
    elements = VALUES // case.width
    rows = elements // case.mean_length
    row = torch.randn(rows).exp().multinomial(elements, replacement=True)
    row[torch.rand(elements) < case.share_of_one_row] = rows // 2
    row = row if case.shuffled else row.sort().values
    indices = torch.randint(rows, (elements,)), row, row.bincount(minlength=rows)
    x, table = (torch.randn(count, case.width, dtype=case.dtype) for count in (elements, rows))
    return x, table, *(index.to(case.index_dtype) for index in indices)


def lead_of(function: Callable[..., Any], case: Case, rounds: int) -> float:
    torch.manual_seed(0)
    arguments = arguments_of(case)
    for place in PROGRAMS[function]:
        arguments[place].requires_grad_()
    seed = torch.rand_like(arguments[1])
    steps = {
        name: step_of(torch.compile(function, backend=name, dynamic=True), arguments, seed)
        for name in ("inductor", "serried")
    } | {"eager": step_of(function, arguments, seed)}
    for step in steps.values():
        step()
    times = median_times(steps, rounds)
    return min(times["eager"], times["inductor"]) / times["serried"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="property", help=", ".join(VARIATIONS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch._dynamo.config.recompile_limit = 64
    print(f"| case | {' | '.join(f.__name__ for f in PROGRAMS)} |\n|---|{'---:|' * len(PROGRAMS)}")
    for name in options.names or VARIATIONS:
        for value in VARIATIONS[name]:
            leads = (lead_of(f, Case(**{name: value}), options.rounds) for f in PROGRAMS)
            title = f"{name} {value}".replace("_", " ").replace("torch.", "")
            print(f"| {title} | {' | '.join(f'{lead:.1f}' for lead in leads)} |", flush=True)


if __name__ == "__main__":
    main()
