"""Random programs that update their arguments and intermediates in parts, through views.

All values are small integers, so any order of a sum gives the same result. Some programs fail half
way, and must then leave their arguments as they were.

    python tests/python/fuzz_updates.py 0 500
"""

import math
import random
import sys

import torch

import serried.torch

SHAPES = [(12, 4, 20), (40, 20), (600, 64), (50,), (3, 5, 2, 4)]


class Writer:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self.shape = self.chance.choice(SHAPES)
        self.dtype = self.chance.choice([torch.float32, torch.float32, torch.float64, torch.int64])
        self.arguments = {name: self.values(self.shape) for name in "xy"}
        self.tensors = ["x", "y"]
        self.lines, self.results, self.indices = [], [], []

    def values(self, shape):
        return torch.randint(-3, 4, shape, generator=self.generator).to(self.dtype)

    def given(self, tensor):
        name = f"a{len(self.arguments)}"
        self.arguments[name] = tensor
        return name

    def index(self, extent, count):
        name = self.given(torch.randint(extent, (count,), generator=self.generator))
        self.indices.append(name)
        return name

    def view(self):
        """The text of a view, to follow a tensor's name, and the view's shape."""
        text, probe = "", torch.empty(self.shape)
        for _ in range(self.chance.choice([0, 0, 1, 1, 2])):
            axis = self.chance.randrange(probe.dim())
            at = self.chance.randrange(probe.shape[axis])
            stop, step = at + self.chance.randint(1, 4), self.chance.choice([1, 1, 2])
            before = ":, " * axis
            steps = [f"[{before}{at}:{stop}:{step}]", f".transpose(0, {axis})"]
            if probe.dim() > 1:
                steps.append(f"[{before}{at}]")
            if probe.is_contiguous() and self.is_row_major:
                steps += [".view(-1)", f".view(-1, {probe.shape[-1]})"]
            chosen = self.chance.choice(steps)
            text, probe = text + chosen, eval("probe" + chosen)
        return text, tuple(probe.shape)

    def source(self, shape):
        """A new argument, or elements of a tensor that may be about to change."""
        if self.chance.random() < 0.6 or math.prod(shape) > math.prod(self.shape):
            return self.given(self.values(shape))
        other = self.chance.choice(self.tensors)
        return f"({other}.flatten().flip(0)[: {math.prod(shape)}].reshape({shape}) + 1)"

    def update(self, name):
        text, shape = self.view()
        target, axis = name + text, self.chance.randrange(len(shape))
        count = self.chance.choice([1, 2, 2, 3, shape[axis]])
        part, before = (*shape[:axis], count, *shape[axis + 1 :]), ":, " * axis
        how = self.chance.choice(
            [
                lambda: f"{target}[{before}{self.index(shape[axis], count)}] = {self.source(part)}",
                lambda: (
                    f"{target}[{before}{self.index(shape[axis], count)}] += {self.source(part)}"
                ),
                lambda: f"{target}.index_fill_({axis}, {self.index(shape[axis], count)}, 7)",
                lambda: (
                    f"{target}.index_add_({axis}, {self.index(shape[axis], count)}, "
                    f"{self.source(part)})"
                ),
                lambda: f"{target}.copy_({self.source(shape)})",
                lambda: f"{target}.mul_(-1).add_({self.source(shape)})",
                lambda: f"{target}.add_({target}.flip({axis}))",
            ]
        )
        self.lines.append(how())

    def read(self, name):
        text, shape = self.view()
        reads = [".clone()", ".sum(0)", " * 2", ".cummax(0).values", ".sort(0).values"]
        how = self.chance.choice([*reads, None, None])
        self.results.append(f"r{len(self.lines)}")
        self.lines.append(
            f"{self.results[-1]} = {name}{text}{how or f'[{self.index(shape[0], 3)}]'}"
        )

    def write(self):
        self.is_row_major = self.chance.random() < 0.7
        for _ in range(self.chance.randint(2, 10)):
            name, roll = self.chance.choice(["x", *self.tensors]), self.chance.random()
            if roll < 0.6:
                self.update(name)
            elif roll < 0.85:
                self.read(name)
            elif roll < 0.9:
                self.lines.append(f"x.copy_({name}.clone())")
            else:
                self.tensors.append(f"t{len(self.lines)}")
                self.results.append(self.tensors[-1])
                self.lines.append(
                    f"{self.tensors[-1]} = {name}{self.chance.choice(['.clone()', ' + 1'])}"
                )
        body = "".join(f"    {line}\n" for line in self.lines)
        names, results = ", ".join(self.arguments), ", ".join(self.results)
        return f"def program({names}):\n{body}    return [{results}]"

    def fresh_arguments(self):
        """Copies. Unless the program needs row-major order, `x` has gaps and `y` is transposed."""
        copies = {name: tensor.clone() for name, tensor in self.arguments.items()}
        if not self.is_row_major:
            copies["x"] = torch.stack([copies["x"], copies["y"]], -1)[..., 0]
            copies["y"] = copies["y"].transpose(0, -1).contiguous().transpose(0, -1)
        return copies


def memory_of(arguments):
    """With the gaps, which no update may touch."""
    return [x if x._base is None else x._base for x in arguments.values()]


def in_order(function, arguments):
    """With several threads, any of eager's writes to a repeated index may be the last."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return function(**arguments)
    finally:
        torch.set_num_threads(threads)


def check(seed):
    writer, scope = Writer(seed), {}
    text = writer.write()
    exec(text, scope)
    torch.compiler.reset()
    fast = serried.torch.compile(scope["program"], dynamic=seed % 4 == 0, fullgraph=True)

    def require_equal(got, wanted):
        torch.testing.assert_close(got, wanted, rtol=0, atol=0, msg=lambda m: f"{text}\n{m}")

    # The last calls are replayed.
    for _ in range(4):
        ours, theirs = writer.fresh_arguments(), writer.fresh_arguments()
        require_equal(fast(**ours), in_order(scope["program"], theirs))
        require_equal(memory_of(ours), memory_of(theirs))
    for name in writer.indices[-2:]:
        ours = writer.fresh_arguments()
        ours[name][-1] = 10**6
        before = [x.clone() for x in memory_of(ours)]
        try:
            fast(**ours)
        except IndexError:
            require_equal(memory_of(ours), before)


if __name__ == "__main__":
    for number in range(*map(int, sys.argv[1:])):
        try:
            check(number)
        except Exception as error:
            print(f"seed {number}: {Writer(number).write()}\n{str(error)[-400:]}\n", flush=True)
