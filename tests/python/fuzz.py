"""Random programs, judged against eager PyTorch.

    python tests/python/fuzz.py --first 0 --count 1000

A failing program is shrunk, and printed as a script.
"""

import argparse
import faulthandler
import re
import sys
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context

import torch
from blame import WrongResultError, is_pytorchs, unwrapped
from fuzz_programs import REFUSALS, Program, random_program, run_eagerly
from harness import judge_of, outcome_on, speed_up_tracing
from torch._dynamo.exc import BackendCompilerFailed

import serried.torch

SECONDS_FOR_A_SEED = 600
# The two kinds: a program that PyTorch traces wrongly, and a size from data that turns out to be 1.
REFUSED_BY_DESIGN = r"PyTorch mistraces|(one|the other) is 1\b|no size from data were 1"


class SignedTies(torch.autograd.Function):
    """Eager shares only a positive gradient among tied extremes, so this takes each sign apart."""

    @staticmethod
    def forward(context, x, reduce):
        context.save_for_backward(x)
        context.reduce = reduce
        return reduce(x)

    @staticmethod
    def backward(context, gradient):
        with torch.enable_grad():
            x = context.saved_tensors[0].detach().requires_grad_()
            pull_back = partial(torch.autograd.grad, context.reduce(x), x, retain_graph=True)
        return pull_back(gradient.relu())[0] - pull_back((-gradient).relu())[0], None


def right_segment_reduce(x, how, **rows):
    reduce = partial(torch.segment_reduce, reduce=how, **rows)
    return SignedTies.apply(x, reduce) if how in ("max", "min") else reduce(x)


def running_prod(x, axis):
    """Eager's lanes overflow where the running product stays in range, in float64 too."""
    return x.cumprod(axis).select(axis, -1) if x.size(axis) else x.prod(axis)


@dataclass(frozen=True)
class Case:
    program: Program
    device: str = "cpu"
    interprets: bool = True

    def outcomes(self, compile_=None, fullgraph=True, **compiler):
        torch._dynamo.reset()
        scope = self.program.load()
        dynamic = self.program.dynamic or None
        compile_ = compile_ or torch.compile
        f = compile_(scope["f"], **compiler, fullgraph=fullgraph, dynamic=dynamic)
        return [outcome_on(self.device, scope["call"], [f, *call]) for call in scope["calls"]]

    def serrieds_outcomes(self, codegen):
        """What `strict` and `fullgraph` refuse by design must be right without them."""
        try:
            return self.outcomes(backend="serried", options={"strict": True, "codegen": codegen})
        except (BackendCompilerFailed, serried.Error) as error:
            if not re.search(REFUSED_BY_DESIGN, str(unwrapped(error))):
                raise
        return self.outcomes(serried.torch.compile, False, options={"codegen": codegen})

    def judges(self):
        scope = self.program.load()
        scope |= {"segment_reduce": right_segment_reduce, "prod": running_prod}
        return [judge_of(scope["call"], [scope["f"], *call]) for call in scope["calls"]]

    def is_right_under(self, backend):
        try:
            for judge, got in zip(self.judges(), self.outcomes(backend=backend), strict=True):
                judge.check(got)
        except Exception:
            return False
        return True

    def check(self):
        judges = self.judges()
        try:
            self.check_by(judges)
        except WrongResultError:
            # AOTAutograd adds up a gradient's parts in another order than eager.
            with suppress(Exception):
                for judge, traced in zip(judges, self.outcomes(backend="aot_eager"), strict=True):
                    for wanted, result in zip(judge.expected, traced, strict=True):
                        wanted.observe_last_places(result)
            self.check_by(judges)

    def check_by(self, judges):
        is_small = sum(x.eager.numel() for judge in judges for x in judge.expected) < 1e5
        for codegen in [None, "interpreter"] if is_small and self.interprets else [None]:
            results = self.serrieds_outcomes(codegen)
            for sizes, judge, got in zip(self.program.sizes, judges, results, strict=True):
                try:
                    judge.check(got)
                except AssertionError as difference:
                    where = f"at the sizes {sizes}" + (" in the interpreter" if codegen else "")
                    raise WrongResultError(f"{where}, {difference}") from None

    def error(self):
        try:
            self.check()
        except Exception as error:
            return error
        return None

    def fails_with(self, kind):
        try:
            run_eagerly(self.program)
        except REFUSALS:
            return False
        return type(unwrapped(self.error())) is kind

    def shrunk(self, kind):
        """As few calls and lines as still give an error of that kind."""
        case = self

        def keep_if_it_fails(program):
            nonlocal case
            if program != case.program and replace(self, program=program).fails_with(kind):
                case = replace(self, program=program)

        keep_if_it_fails(replace(self.program, sizes=self.program.sizes[:1]))
        for name in reversed(self.program.lines):
            keep_if_it_fails(case.program.without(name))
        return case

    def script(self):
        settings = f'backend="serried", fullgraph=True, dynamic={self.program.dynamic or None}'
        return (
            f"{self.program.script()}fast = torch.compile(f, {settings})\n"
            "results = [call(fast, *arguments) for arguments in calls]\n"
        )


def verdict_on(seed, *, products=False, **settings):
    """Whether it passed, was skipped or failed, and what there is to say about that."""
    case = Case(random_program(seed, products=products), **settings)
    if (error := case.error()) is None:
        return "passed", ""
    if is_pytorchs(error, case.outcomes):
        return "skipped", f"PyTorch's own back ends fail too: {unwrapped(error)!r:.120}"
    case = case.shrunk(type(unwrapped(error)))
    error = "".join(traceback.format_exception_only(unwrapped(case.error() or error)))
    hint = "" if case.is_right_under("aot_eager") else "aot_eager gets it wrong too"
    return "failed", f"{hint}\n{case.script()}\n{error}"


def prepare_worker(threads):
    faulthandler.enable()
    warnings.simplefilter("ignore")
    torch.set_num_threads(threads)
    speed_up_tracing()


def in_time(function, seed):
    faulthandler.dump_traceback_later(SECONDS_FOR_A_SEED, exit=True)
    return function(seed)


def verdicts_in_workers(function, seeds, threads=1):
    """A process that crashes or hangs fails its seed, and another takes over."""
    seeds, is_done = iter(seeds), False
    while not is_done:
        with ProcessPoolExecutor(1, get_context("spawn"), prepare_worker, (threads,)) as worker:
            for seed in seeds:
                try:
                    yield seed, *worker.submit(in_time, function, seed).result()
                except BrokenProcessPool:
                    yield seed, "failed", "the process crashed or hung"
                    break
            else:
                is_done = True


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--device", default="cpu", help="of the tensors; see SERRIED_CODEGEN too")
    parser.add_argument("--no-interpreter", action="store_true", help="trace each program once")
    parser.add_argument("--products", action="store_true", help="programs made mostly of those")
    options = parser.parse_args()
    interprets = options.device == "cpu" and not options.no_interpreter
    function = partial(
        verdict_on, products=options.products, device=options.device, interprets=interprets
    )
    seeds = iter(range(options.first, options.first + options.count))
    threads = max(1, torch.get_num_threads() // options.jobs)

    def job(_):
        counts = Counter()
        for seed, verdict, text in verdicts_in_workers(function, seeds, threads):
            counts[verdict] += 1
            if text:
                print(f"seed {seed} {verdict}: {text}", flush=True)
        return counts

    with ThreadPoolExecutor(options.jobs) as jobs:
        counts = sum(jobs.map(job, range(options.jobs)), Counter())
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("passed", "skipped", "failed")))
    return int(counts["failed"] > 0 or counts["passed"] == 0)


if __name__ == "__main__":
    sys.exit(main())
