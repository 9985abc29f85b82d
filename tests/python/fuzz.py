"""Random programs, compared with eager PyTorch and with the interpreter.

    python tests/python/fuzz.py --first 0 --count 1000

A failing program is shrunk, and printed as a script.
"""

import argparse
import gc
import random
import sys
import traceback
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from fuzz_steps import STEPS, Pool
from harness import assert_close, outcome, outcome_on

PRELUDE = """\
import torch
import torch.nn.functional as F
from torch import segment_reduce
aten = torch.ops.aten
"""


class WrongResultError(Exception):
    """Unlike a failure to compile, this is never put down to PyTorch."""


class SignedTies(torch.autograd.Function):
    """Eager shares only a positive gradient among tied extremes, so this takes each sign apart."""

    @staticmethod
    def forward(context, x, reduce):
        context.save_for_backward(x)
        context.reduce = reduce
        return reduce(x)

    @staticmethod
    def backward(context, gradient):
        _, pull_back = torch.func.vjp(context.reduce, *context.saved_tensors)
        return pull_back(gradient.relu())[0] - pull_back((-gradient).relu())[0], None


def right_segment_reduce(x, how, **rows):
    return SignedTies.apply(x, lambda x: torch.segment_reduce(x, how, **rows))


@contextmanager
def set_default_dtype(dtype):
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@dataclass(frozen=True)
class Case:
    seed: int
    inputs: dict[str, str]  # by name, the code that makes each
    lines: dict[str, str]
    outputs: list[str]
    dynamic: bool
    device: str = "cpu"
    interprets: bool = True

    def script(self):
        making = "".join(f"{name} = {code}\n" for name, code in self.inputs.items())
        body = "".join(f"    {name} = {code}\n" for name, code in self.lines.items())
        names = ", ".join(self.inputs)
        return (
            f"{PRELUDE}torch.manual_seed({self.seed})\n{making}"
            f"def f({names}):\n{body}    return {', '.join(self.outputs)},\n"
            f"arguments = ({names})\n"
        )

    def outcome_under(self, scope, **compiler):
        torch._dynamo.reset()
        function = torch.compile(scope["f"], **compiler, fullgraph=True, dynamic=self.dynamic)
        return outcome_on(self.device, function, scope["arguments"])

    def check(self):
        ours, theirs = {}, {}
        exec(self.script(), ours)
        exec(self.script(), theirs)
        theirs["segment_reduce"] = right_segment_reduce
        arguments = ours["arguments"]
        wanted = outcome(theirs["f"], arguments)
        # The floats that come of integers must be wide too.
        with set_default_dtype(torch.float64):
            precise = outcome(theirs["f"], arguments, widen=True)
        is_small = sum(x.numel() for x in wanted) < 1e5
        for codegen in [None, "interpreter"] if is_small and self.interprets else [None]:
            options = {"strict": True, "codegen": codegen}
            got = self.outcome_under(ours, backend="serried", options=options)
            for a, b, c in zip(got, wanted, precise, strict=True):
                # Rounding is relative to the largest terms of a sum.
                size = c.detach().double().nan_to_num(0, 0, 0).abs().max() if c.numel() else 0
                try:
                    assert_close([a], [b], [c], floor=10 * max(1, float(size)))
                except AssertionError as difference:
                    raise WrongResultError(difference) from None

    def is_traceable(self):
        """Whether PyTorch can compile and run it at all, with no part of Serried."""
        scope = {}
        exec(self.script(), scope)
        try:
            # The second drops some of the assertions on sizes that the first keeps.
            for backend in ("eager", "aot_eager"):
                self.outcome_under(scope, backend=backend)
        except Exception:
            return False
        return True

    def error(self):
        try:
            self.check()
        except Exception as error:
            return error
        return None

    def smaller_cases(self):
        for name in self.outputs if len(self.outputs) > 1 else ():
            yield replace(self, outputs=[name]).without_unused_lines()
        for name in self.lines:
            if [name] < self.outputs[:1] and len(self.outputs) == 1:
                yield replace(self, outputs=[name]).without_unused_lines()

    def without_unused_lines(self):
        used, lines = " ".join(self.outputs), {}
        for name, code in reversed(self.lines.items()):
            if name in used:
                used, lines = f"{used} {code}", {name: code, **lines}
        return replace(self, lines=lines)

    def shrunk(self):
        smaller = next((case for case in self.smaller_cases() if case.error()), None)
        return smaller.shrunk() if smaller else self


def random_case(seed):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    pool = Pool(chance, PRELUDE)
    wanted = chance.randint(2, 16)
    while len(pool.lines) < wanted:
        pool.attempt(chance.choice(STEPS))
    names = list(pool.lines)
    used = " ".join(pool.lines.values())
    outputs = [name for name in names if name not in used or chance.random() < 0.15]
    return Case(seed, pool.inputs, pool.lines, outputs, dynamic=chance.random() < 0.4)


def report_failure(seed, **settings):
    """The text of a failure, or None."""
    case = replace(random_case(seed), **settings)
    if (error := case.error()) is None:
        return None
    if not isinstance(error, WrongResultError) and not case.is_traceable():
        print(
            f"seed {seed} is skipped: PyTorch's own back ends fail too: {error!r:.100}", flush=True
        )
        return None
    case = case.shrunk()
    error = "".join(traceback.format_exception_only(case.error()))
    call = (
        f'torch.compile(f, backend="serried", fullgraph=True, dynamic={case.dynamic})(*arguments)'
    )
    return f"# seed {seed}\n{case.script()}{call}\n\n{error}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--device", default="cpu", help="of the tensors; see SERRIED_CODEGEN too")
    parser.add_argument("--no-interpreter", action="store_true", help="trace each program once")
    options = parser.parse_args()
    interprets = options.device == "cpu" and not options.no_interpreter
    # Tracing makes so many objects that collections would take a tenth of the time.
    gc.freeze()
    gc.set_threshold(50_000)
    failures = 0
    for seed in range(options.first, options.first + options.count):
        if text := report_failure(seed, device=options.device, interprets=interprets):
            failures += 1
            print(text, flush=True)
    print(f"{failures} of {options.count} programs failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
