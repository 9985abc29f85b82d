"""Grows a random program, line by line, that eager PyTorch can run at the sizes of each call.

Most inputs are small whole numbers, so most results are exact in any order of summation.
"""

import random
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import fuzz_products
from fuzz_steps import EXTREMES, STEPS, UPDATES, selection
from harness import outcome

LARGEST_VALUE = 2000
MOST_ELEMENTS = 300_000
INEXACT = ["mean", "sigmoid", "tanh", "sin", "/ ", "softmax", "var", "norm", "entropy", "sumexp"]
WIDTHS = [1, 2, 3, 4, 5, 8, 16, 17, 24, 32, 50, 64, 100]
ROWS, ELEMENTS = [2, 7, 33, 200, 1500], [5, 40, 300, 3000, 9000]

PRELUDE = """\
import torch
import torch.nn.functional as F
from torch import prod, segment_reduce
aten = torch.ops.aten
def valued(x, values):  # with the gradient of x
    return values + (x - x.detach())
"""


class UnsuitableError(Exception):
    pass


REFUSALS = UnsuitableError, RuntimeError, IndexError, TypeError, ValueError


def names_in(code):
    return set(re.findall(r"\w+", code))


def definition(head, statements):
    return f"def {head}:\n" + "".join(f"    {statement}\n" for statement in statements)


@dataclass(frozen=True)
class Program:
    seed: int
    dynamic: bool
    sizes: list[tuple[int, ...]]  # of each call: rows, elements and the widths
    inputs: dict[str, str]  # by name, the expression that makes each
    interior: list[str]  # the inputs that are passed as no leaves, and so may be updated
    lines: dict[str, str] = field(default_factory=dict)  # by name, the statement that makes each
    outputs: list[str] = field(default_factory=list)

    def script(self):
        """Defines `f`, the arguments of its `calls`, and `call`, which makes one."""
        names = ", ".join(self.inputs)
        making = [f"{name} = {code}" for name, code in self.inputs.items()]
        cloning = [f"{name} = {name}.clone()" for name in self.interior]
        return (
            PRELUDE
            + definition("inputs(rows, elements, *widths)", [*making, f"return {names}"])
            + definition(
                f"f({names})", [*self.lines.values(), f"return [{', '.join(self.outputs)}]"]
            )
            + definition(
                f"call(f, {names})",
                [*cloning, f"return {', '.join([f'f({names})', *self.interior])}"],
            )
            + f"torch.manual_seed({self.seed})\n"
            + f"calls = [inputs(*sizes) for sizes in {self.sizes}]\n"
        )

    def load(self):
        scope = {}
        exec(self.script(), scope)
        return scope

    def unused(self):
        used = {n for name, line in self.lines.items() for n in names_in(line) - {name}}
        return [name for name in self.lines if name not in used]

    def without(self, name):
        """And without what depends on it. What only those used becomes an output."""
        gone = {name}
        for other, line in self.lines.items():
            if names_in(line) & gone:
                gone.add(other)
        rest = replace(self, lines={n: line for n, line in self.lines.items() if n not in gone})
        outputs = [n for n in rest.lines if n in self.outputs or n in rest.unused()]
        return replace(rest, outputs=outputs)


def random_sizes(chance, rank, *, small):
    """`small` is the chance that a size is 0 or 1."""

    def size(choices):
        return chance.choice([0, 1, 1] if chance.random() < small else choices)

    rows = size(ROWS)
    most = [[], [13], [5, 8], [5, 4, 4]][rank]
    return rows, size(ELEMENTS) if rows else 0, *(size(WIDTHS[1:end]) for end in most)


def random_data(chance, sizes, dtype):
    """An expression for a tensor of these sizes, in one of several layouts."""

    def whole(sizes):
        return f"torch.randint(-4, 5, [{', '.join(sizes)}], dtype=torch.{dtype})"

    layouts = [whole(sizes)] * 4
    if sizes:
        axis = chance.randrange(len(sizes))
        thin = [*sizes[:axis], "1", *sizes[axis + 1 :]]
        layouts += [
            whole(sizes[::-1]) + f".permute({[*range(len(sizes))][::-1]})",
            whole([*sizes[:-1], f"2 * {sizes[-1]} + 1"]) + "[..., 1::2]",
            whole([f"{sizes[0]} + 3", *sizes[1:]]) + "[3:]",
            whole(thin) + f".expand({', '.join(sizes)})",
        ]
    if len(sizes) == 4:
        layouts += [whole(sizes) + ".contiguous(memory_format=torch.channels_last)"] * 4
    trains = "float" in dtype and chance.random() < 0.6
    return chance.choice(layouts) + (".requires_grad_()" if trains else "")


def empty_program(seed, chance, *, products):
    pick, rank = chance.choice, chance.choice([0, 0, 1, 1, 1, 1, 2, 2, 3])
    dynamic = chance.random() < 0.25
    sizes = [random_sizes(chance, rank, small=0.12)]
    if chance.random() < (0.9 if dynamic else 0.05):
        sizes.append(random_sizes(chance, rank, small=0.1))
    integers = pick(["", ".int()"])
    skewed = f"(torch.rand(elements) ** {pick([1, 3, 30])} * rows).long()"
    inputs = {
        "lengths": f"{skewed}.bincount(minlength=rows){integers}",
        "offsets": "torch.randint(elements + 1, (rows + 1,)).sort().values",
        "source": f"torch.randint(max(rows, 1), (elements,)){integers}",
        "target": skewed + pick(["", ".sort().values"]),
    }
    dtype = pick(["float32", "float32", "float32", "float64", "int64", "int32"])
    if products:
        dtype = pick(["float32", "float32", "float64"])
        widths = pick(fuzz_products.WIDTHS), pick(fuzz_products.WIDTHS)
        sizes = [(rows, min(elements, 3000), *widths) for rows, elements, *_ in sizes]
        inputs |= fuzz_products.inputs_with_products(
            partial(random_data, chance, dtype=dtype), dtype
        )
        return Program(seed, dynamic, sizes, inputs, [])
    tail = [f"widths[{axis}]" for axis in range(rank)]
    shapes = [["elements", *tail], ["rows", *tail], ["elements", *tail[:-1]], ["rows"], tail]
    inputs |= {f"x{n}": random_data(chance, shape, dtype) for n, shape in enumerate(shapes)}
    interior = [n for n, code in inputs.items() if "grad" in code and chance.random() < 0.3]
    return Program(seed, dynamic, sizes, inputs, interior)


def overlaps_itself(x):
    reach = 0
    for stride, size in sorted(zip(x.stride(), x.shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * max(size - 1, 0)
    return False


class Pool:
    """The tensors of a program so far, computed eagerly for each call."""

    def __init__(self, chance, program):
        self.chance, self.program = chance, program
        self.names = [name for name in program.inputs if name.startswith("x")]
        self.inexact, self.sized_by_data = set(), set()
        self.replay()

    def replay(self):
        loaded, self.scopes = self.program.load(), []
        for arguments in loaded["calls"]:
            scope = loaded | dict(zip(self.program.inputs, arguments, strict=True))
            scope |= {name: scope[name].clone() for name in self.program.interior}
            exec("\n".join(self.program.lines.values()), scope)
            self.scopes.append(scope)

    def __getitem__(self, name):
        return self.scopes[0][name]

    def each(self, code):
        """Its value in each call."""
        return [eval(code, scope) for scope in self.scopes]

    def pick(
        self,
        *,
        length=None,
        like=None,
        rank=0,
        exact=False,
        real=False,
        writable=False,
        any_size=False,
    ):
        """The name of a tensor, more likely a recent one."""
        lengths = length and self.each(length)
        names = [
            name
            for name in self.names
            if self[name].dim() >= max(rank, length is not None)
            and (length is None or [len(s[name]) for s in self.scopes] == lengths)
            and (like is None or all(s[name].shape == s[like].shape for s in self.scopes))
            and not (exact and name in self.inexact)
            and (any_size or name not in self.sized_by_data)
            and (self[name].is_floating_point() or not real)
            and not (writable and any(overlaps_itself(s[name]) for s in self.scopes))
        ]
        if not names:
            raise UnsuitableError
        return names[int(len(names) * self.chance.random() ** (1 if writable else 0.5))]

    def pair(self, *, exact=False):
        """Two tensors that broadcast, aligned at either end."""
        a, b = self.pick(exact=exact), self.pick(exact=exact)
        missing = self[a].dim() - self[b].dim()
        if missing > 0 and self[a].shape[: self[b].dim()] == self[b].shape:
            b = f"{b}[...{', None' * missing}]"
        if max(self.each(f"torch.broadcast_tensors({a}, {b})[0].numel()")) > MOST_ELEMENTS:
            raise UnsuitableError
        return a, b

    def axis(self, name):
        return self.chance.randrange(self[name].dim())

    def one_of(self, *choices):
        return self.chance.choice(choices)

    def attempt(self, step):
        try:
            self._append(step)
        except REFUSALS:
            if step in UPDATES:
                self.replay()

    def _append(self, step):
        name, code = f"v{len(self.program.lines):02}", step(self)
        is_recorded = self.chance.random() > (0.35 if step in UPDATES else 0.04)
        line = f"{'' if is_recorded else 'with torch.no_grad(): '}{name} = {code}"
        for scope in self.scopes:
            exec(line, scope)
            value = scope[name].detach()
            is_tame = step in EXTREMES or (value.abs() <= LARGEST_VALUE).all()
            if value.numel() > MOST_ELEMENTS or value.dim() > 4 or not is_tame:
                raise UnsuitableError
        program = replace(self.program, lines=self.program.lines | {name: line})
        if step in UPDATES:  # autograd may have saved what it changes
            run_eagerly(replace(program, outputs=[*program.lines]))
        self.program = program
        if names_in(code) & self.inexact or any(word in code for word in INEXACT):
            self.inexact.add(name)
        if value.dim() > 0 and (step is selection or names_in(code) & self.sized_by_data):
            self.sized_by_data.add(name)
        if step not in EXTREMES:
            self.names.append(name)


def run_eagerly(program):
    scope = program.load()
    for arguments in scope["calls"]:
        outcome(scope["call"], [scope["f"], *arguments])


def random_program(seed, *, products=False):
    chance = random.Random(seed)
    steps, most_lines = (fuzz_products.STEPS, 5) if products else (STEPS, 11)
    while True:
        pool = Pool(chance, empty_program(seed, chance, products=products))
        wanted = chance.randint(2, most_lines)
        while len(pool.program.lines) < wanted:
            pool.attempt(chance.choice(steps))
        lines, unused = pool.program.lines, pool.program.unused()
        outputs = [name for name in lines if name in unused or chance.random() < 0.15]
        with suppress(*REFUSALS):  # eager's backward pass may refuse what its forward pass ran
            run_eagerly(program := replace(pool.program, outputs=outputs))
            return program
