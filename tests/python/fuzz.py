"""Random programs, compared with eager PyTorch and with the interpreter.

    python tests/python/fuzz.py --first 0 --count 1000

A failing program is shrunk, and printed as a script.
"""

import argparse
import random
import sys
import traceback
from dataclasses import dataclass, replace

import torch
from fuzz_steps import STEPS, Pool
from harness import assert_close, compiled, outcome

PRELUDE = """\
import torch
import torch.nn.functional as F
from torch import segment_reduce
aten = torch.ops.aten
"""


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


@dataclass(frozen=True)
class Case:
    seed: int
    inputs: dict[str, str]  # by name, the code that makes each
    lines: dict[str, str]
    outputs: list[str]
    dynamic: bool

    def script(self):
        making = "".join(f"{name} = {code}\n" for name, code in self.inputs.items())
        body = "".join(f"    {name} = {code}\n" for name, code in self.lines.items())
        names = ", ".join(self.inputs)
        return (
            f"{PRELUDE}torch.manual_seed({self.seed})\n{making}"
            f"def f({names}):\n{body}    return {', '.join(self.outputs)},\n"
            f"arguments = ({names})\n"
        )

    def check(self):
        ours, theirs = {}, {}
        exec(self.script(), ours)
        exec(self.script(), theirs)
        theirs["segment_reduce"] = right_segment_reduce
        arguments = ours["arguments"]
        wanted = outcome(theirs["f"], arguments)
        precise = outcome(theirs["f"], arguments, widen=True)
        torch._dynamo.reset()
        codegens = [None, "interpreter"] if sum(x.numel() for x in wanted) < 1e5 else [None]
        for codegen in codegens:
            function = compiled(ours["f"], dynamic=self.dynamic, codegen=codegen)
            for a, b, c in zip(outcome(function, arguments), wanted, precise, strict=True):
                # Rounding is relative to the largest terms of a sum.
                size = c.detach().double().nan_to_num(0, 0, 0).abs().max() if c.numel() else 0
                assert_close([a], [b], [c], floor=10 * max(1, float(size)))

    def is_traceable(self):
        """Whether PyTorch can compile and run it at all, with no part of Serried."""
        scope = {}
        exec(self.script(), scope)
        try:
            # The second drops some of the assertions on sizes that the first keeps.
            for backend in ("eager", "aot_eager"):
                torch._dynamo.reset()
                plain = torch.compile(
                    scope["f"], backend=backend, fullgraph=True, dynamic=self.dynamic
                )
                outcome(plain, scope["arguments"])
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


def report_failure(seed):
    """The text of a failure, or None."""
    case = random_case(seed)
    if case.error() is None:
        return None
    if not case.is_traceable():
        print(f"seed {seed} is skipped: it fails under PyTorch's own back ends too", flush=True)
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
    options = parser.parse_args()
    failures = 0
    for seed in range(options.first, options.first + options.count):
        if text := report_failure(seed):
            failures += 1
            print(text, flush=True)
    print(f"{failures} of {options.count} programs failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
