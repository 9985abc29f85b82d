"""Times each native operator by itself beside eager PyTorch, and prints the slowest first.

A case runs in float32, float64 and int64, contiguous and transposed, alone and with its gradient,
as far as PyTorch has those. Both sides' results are compared before they are timed. A loss is also
timed under Dynamo with ATen's own kernels, which shows what `torch.compile` itself costs.
"""

import argparse
import inspect
import itertools
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import torch
from operator_cases import ARGUMENTS, CASES, Case
from timing import median_times
from torch import Tensor

import serried.torch

DTYPES = {"f32": torch.float32, "f64": torch.float64, "i64": torch.int64}
LAYOUTS = ["contiguous", "transposed"]
PASSES = ["forward", "gradient"]
LEAST_MILLISECONDS = 0.5  # of eager's time, for a case to count among the losses
LEAST_LEAD = 0.8


@dataclass(frozen=True)
class Result:
    name: str
    eager: float
    ours: float
    is_right: bool
    dynamo: float | None = None

    @property
    def lead(self) -> float:
        return self.eager / self.ours

    def __str__(self) -> str:
        mark = "" if self.is_right else "  differs from eager"
        times = f"{self.eager:8.2f} {self.ours:8.2f} {self.lead:7.2f}x"
        return f"{self.name:60} {times}{f' {self.dynamo:8.2f}' if self.dynamo else ''}{mark}"


@cache
def argument(name: str, dtype: torch.dtype, layout: str) -> Tensor:
    if layout == "contiguous":
        torch.manual_seed(1 + [*ARGUMENTS].index(name))
        return ARGUMENTS[name](dtype)
    x = argument(name, dtype, "contiguous")
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if x.dim() > 2 else x.t().contiguous().t()


def stepper(function: Case, arguments: list[Tensor]) -> Callable[[], list[Tensor]]:
    leaves = [x for x in arguments if x.requires_grad]
    cotangents: list[Tensor] = []

    def step() -> list[Tensor]:
        result = function(*arguments)
        outputs = [*result] if isinstance(result, tuple) else [result]
        if not leaves:
            return outputs
        floats = [y for y in outputs if y.requires_grad]
        if not cotangents:
            torch.manual_seed(0)
            cotangents.extend(torch.empty_like(y).copy_(torch.rand(y.shape)) for y in floats)
        gradients = torch.autograd.grad(floats, leaves, cotangents, allow_unused=True)
        return outputs + [g for g in gradients if g is not None]

    return step


def seeded(step: Callable[[], list[Tensor]]) -> list[Tensor]:
    torch.manual_seed(0)
    return [y.detach() for y in step()]


def agree(got: Tensor, wanted: Tensor) -> bool:
    """Ties may be broken in another way, so a few elements may differ."""
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return False
    if got.equal(wanted):
        return True
    size = float(wanted.double().nan_to_num(0, 0, 0).abs().mean()) if got.is_floating_point() else 0
    are_close = got.isclose(wanted, rtol=1e-3 if size else 0, atol=1e-3 * size, equal_nan=True)
    return bool(are_close.logical_not().sum() <= got.numel() // 50)


def measured(name: str, case: Case, arguments: list[Tensor], rounds: int) -> Result | None:
    """None if PyTorch has no such form, or if integers would only be converted to floats."""
    eager = stepper(case, arguments)
    try:
        wanted = seeded(eager)
    except (RuntimeError, TypeError, ValueError):
        return None
    if wanted[0].is_floating_point() and not any(x.is_floating_point() for x in arguments):
        return None
    torch.compiler.reset()
    ours = stepper(serried.torch.compile(case), arguments)
    is_right = all(itertools.starmap(agree, zip(seeded(ours), wanted, strict=True)))
    del wanted
    times = median_times({"eager": eager, "ours": ours}, rounds, turn=2)
    # Among so many cases, some are hit by a busy spell. A loss is timed again, for longer.
    if times["ours"] > times["eager"]:
        dynamo = stepper(torch.compile(case, backend="eager"), arguments)
        dynamo()
        times = median_times({"eager": eager, "ours": ours, "dynamo": dynamo}, 3 * rounds, turn=4)
    return Result(name, times["eager"], times["ours"], is_right, times.get("dynamo"))


def results(options: argparse.Namespace) -> Iterator[Result]:
    forms = options.names or CASES, options.dtypes, options.layouts, options.passes
    for name, dtype, layout, passes in itertools.product(*forms):
        case, trains = CASES[name], passes == "gradient"
        given = [argument(one, DTYPES[dtype], layout) for one in inspect.signature(case).parameters]
        if layout == "transposed" and all(x.is_contiguous() for x in given):
            continue
        arguments = [x.detach().requires_grad_(trains and x.is_floating_point()) for x in given]
        if trains and not any(x.requires_grad for x in arguments):
            continue
        if result := measured(f"{name} {dtype} {layout} {passes}", case, arguments, options.rounds):
            print(result, file=sys.stderr, flush=True)
            yield result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of operator_cases.py; all by default")
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument("--passes", nargs="+", choices=PASSES, default=PASSES)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    ranked = sorted(results(options), key=lambda result: result.lead)
    print(f"{'ms':60} {'eager':>8} {'serried':>8} {'lead':>8} {'dynamo':>8}", *ranked, sep="\n")
    long = [one for one in ranked if one.eager >= LEAST_MILLISECONDS]
    print(
        f"geomean of {len(ranked)} cases: {statistics.geometric_mean(r.lead for r in ranked):.2f}x"
    )
    if long:
        losses = [one for one in long if one.lead < LEAST_LEAD]
        own = sum((one.dynamo or 0) < LEAST_LEAD * one.ours for one in losses)
        print(
            f"of the {len(long)} that take eager {LEAST_MILLISECONDS} ms or more, "
            f"{len(losses)} are below {LEAST_LEAD}x, and the least is {long[0].lead:.2f}x; "
            f"{own} are also below {LEAST_LEAD}x of Dynamo alone"
        )
    if wrong := [one.name for one in ranked if not one.is_right]:
        raise SystemExit(f"these differ from eager: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
