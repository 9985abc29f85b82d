"""The inputs and the lines that random programs are made of.

Inputs are small whole numbers, so most results are exact in any order of summation. Only exact
values reach a comparison or a maximum, where a last bit could decide the outcome.
"""

import contextlib

import torch

LARGEST_VALUE = 2000
MOST_ELEMENTS = 1_000_000
INEXACT = ["mean", "sigmoid", "tanh", "sin", "/ ", "softmax", "var", "norm", "entropy", "sumexp"]
WIDTHS = [1, 2, 3, 4, 5, 8, 16, 17, 24, 32, 50, 64, 100]


class UnsuitableError(Exception):
    pass


class Pool:
    """The tensors of a program so far, computed eagerly as it grows."""

    def __init__(self, chance, prelude):
        self.chance, self.inputs, self.lines = chance, {}, {}
        self.names, self.inexact, self.scope = [], set(), {}
        self.sized_by_data = set()
        exec(prelude, self.scope)
        pick = chance.choice
        self.rows = pick([0, *[1, 2, 7, 33, 200, 1500] * 3])
        self.elements = pick([0, 1, 5, 40, 300, 3000, 9000]) if self.rows else 0
        rows, elements = self.rows, self.elements
        tail = pick([[], [pick(WIDTHS)], [pick(WIDTHS)], [pick(WIDTHS[:5]), pick(WIDTHS[:8])]])
        integers = pick(["", ".int()"])
        skewed = f"(torch.rand({elements}) ** {pick([1, 3, 30])} * {rows}).long()"
        self._input("lengths", f"{skewed}.bincount(minlength={rows}){integers}")
        self._input("offsets", f"torch.randint({elements + 1}, ({rows + 1},)).sort().values")
        self._input("source", f"torch.randint({max(rows, 1)}, ({elements},)){integers}")
        self._input("target", skewed + pick(["", ".sort().values"]))
        dtype = pick(["float32", "float32", "float32", "float64", "int64", "int32"])
        shapes = [[elements, *tail], [rows, *tail], [elements, *tail[:-1]], [rows], tail]
        for number, shape in enumerate(shapes):
            self._input(f"x{number}", self._data(shape, dtype))
            self.names.append(f"x{number}")

    def _data(self, shape, dtype):
        made = f"torch.randint(-4, 5, {{}}, dtype=torch.{dtype})"
        layouts = [made.format(shape)] * 3
        if shape:
            layouts.append(made.format(shape[::-1]) + f".permute({[*range(len(shape))][::-1]})")
            layouts.append(made.format([*shape[:-1], 2 * shape[-1] + 1]) + "[..., 1::2]")
        trains = "float" in dtype and self.chance.random() < 0.6
        return self.chance.choice(layouts) + (".requires_grad_()" if trains else "")

    def _input(self, name, code):
        self.inputs[name] = code
        self.scope[name] = eval(code, self.scope)

    def __getitem__(self, name):
        return self.scope[name]

    def pick(self, *, length=None, rank=0, exact=False, real=False, any_size=False):
        """The name of a tensor, more likely a recent one."""
        names = [
            name
            for name in self.names
            if self[name].dim() >= max(rank, length is not None)
            and (length is None or len(self[name]) == length)
            and not (exact and name in self.inexact)
            and (any_size or name not in self.sized_by_data)
            and (self[name].is_floating_point() or not real)
        ]
        if not names:
            raise UnsuitableError
        return names[int(len(names) * self.chance.random() ** 0.5)]

    def pair(self, *, exact=False):
        """Two tensors that broadcast, aligned at either end."""
        a, b = self.pick(exact=exact), self.pick(exact=exact)
        missing = self[a].dim() - self[b].dim()
        if missing > 0 and self[a].shape[: self[b].dim()] == self[b].shape:
            b = f"{b}[...{', None' * missing}]"
        torch.broadcast_shapes(self[a].shape, eval(b, self.scope).shape)
        if eval(f"torch.broadcast_tensors({a}, {b})[0].numel()", self.scope) > MOST_ELEMENTS:
            raise UnsuitableError
        return a, b

    def axis(self, name):
        return self.chance.randrange(self[name].dim())

    def one_of(self, *choices):
        return self.chance.choice(choices)

    def attempt(self, step):
        with contextlib.suppress(UnsuitableError, RuntimeError, IndexError, TypeError):
            code = step(self)
            value = eval(code, self.scope)
            if value.numel() > MOST_ELEMENTS or value.dim() > 4:
                return
            if not (value.detach().abs() <= LARGEST_VALUE).all():
                return
            name = f"v{len(self.lines):02}"
            if any(word in code for word in [*self.inexact, *INEXACT]):
                self.inexact.add(name)
            inherits = any(word in code for word in self.sized_by_data)
            if value.dim() > 0 and (step is selection or inherits):
                self.sized_by_data.add(name)
            self.lines[name], self.scope[name] = code, value
            self.names.append(name)


def arithmetic(p):
    a, b = p.pair()
    return p.one_of(f"{a} + {b}", f"{a} * {b}", f"{a} - {b}", f"{a} / ({b} * {b} + 1)")


def comparison(p):
    a, b = p.pair(exact=True)
    return p.one_of(
        f"torch.maximum({a}, {b})",
        f"torch.where({a} > {b}, {a}, 1 - {b})",
        f"({a} <= {b}).to({a}.dtype)",
        f"{a}.relu()",
        f"{a}.abs()",
        f"{a}.detach() % ({b}.detach().abs() + 1)",
    )


def unary(p):
    x = p.pick()
    return p.one_of(f"{x}.sigmoid()", f"{x}.tanh()", f"{x}.sin()", f"{x} * 2", f"{x}.detach() - 1")


def view(p):
    x = p.pick(rank=1)
    axis = p.axis(x)
    cut = f"{x}[{':, ' * axis}{p.one_of('1:', ':-1', '::2', '1::3', '0', '-1', ':2', 'None')}]"
    return p.one_of(
        cut,
        cut,
        f"{x}.transpose(0, {axis})",
        f"{x}.flatten({axis})",
        f"{x}.flip({axis})",
        f"{x}.unflatten({axis}, (-1, {p.one_of(2, 3, 4)}))",
        f"{x}[..., None].expand(*{x}.shape, {p.one_of(2, 5, 16)})",
    )


def join(p):
    x = p.pick(rank=1)
    y, axis = p.pick(length=len(p[x])), p.axis(x)
    widths = [p.one_of(-1, 0, 1, 3) for _ in range(2 * (p[x].dim() - axis))]
    return p.one_of(
        f"torch.cat([{x}, {y}], {axis})",
        f"torch.stack([{x}, {y}], {axis})",
        f"F.pad({x}, {widths}, value=2)",
    )


def reduction(p):
    x = p.pick(rank=1)
    axis, keep = p.axis(x), p.one_of(False, True)
    if p.chance.random() < 0.3:
        x = p.pick(rank=1, exact=True)
        return f"{x}.{p.one_of('amax', 'amin')}({p.axis(x)}, {keep})"
    return p.one_of(
        f"{x}.sum({axis}, {keep})",
        f"{x}.sum(-1)",
        f"{x}.mean({axis}, {keep})",
        f"{x}.sum()",
        f"{x}.cumsum({axis})",
        f"{x} @ {x}.new_ones({x}.shape[-1], 3)",
    )


def row_index(p):
    return p.one_of(
        "source", "target", f"torch.repeat_interleave(lengths, output_size={p.elements})"
    )


def gather(p):
    x, index = p.pick(length=p.rows), row_index(p)
    return p.one_of(
        f"{x}[{index}]",
        f"{x}.index_select(0, {index})",
        f"{x}.repeat_interleave(lengths, 0, output_size={p.elements})",
    )


def scatter(p):
    how = p.one_of("sum", "sum", "mean", "amax", "amin")
    x, index = p.pick(length=p.elements, exact=how.startswith("a")), row_index(p)
    base = f"{x}.new_full(({p.rows}, *{x}.shape[1:]), {p.one_of(0, 0, 1)})"
    wide = f"{index}.long()[...{', None' * (p[x].dim() - 1)}].expand_as({x})"
    return p.one_of(
        f"{base}.index_add(0, {index}, {x})",
        f"{base}.index_put(({index},), {x}, accumulate=True)",
        f"{base}.scatter_reduce(0, {wide}, {x}, '{how}', include_self={p.one_of(False, True)})",
        f"{base}.scatter(0, {wide}, {x}.detach())",
    )


def segment(p):
    how = p.one_of("sum", "sum", "mean", "max", "min")
    x = p.pick(length=p.elements, exact=how in ("max", "min"), real=True)
    rows = p.one_of(
        "lengths=lengths", "offsets=offsets", "offsets=F.pad(lengths.cumsum(0), (1, 0))"
    )
    return f"segment_reduce({x}, '{how}', {rows}, initial={p.one_of(None, 0, 0, 2)})"


def padding(p):
    x = p.pick(length=p.elements)
    offsets = p.one_of("offsets", "F.pad(lengths.cumsum(0), (1, 0))")
    width = p.one_of(1, 4, 20)
    return f"aten._jagged_to_padded_dense_forward({x}.detach(), [{offsets}], [{width}], 1.0)"


def normalisation(p):
    x = p.pick(rank=1, real=True)
    axis = p.axis(x)
    labels = f"torch.arange(len({x})) % {x}.shape[-1]"
    return p.one_of(
        f"{x}.softmax({axis})",
        f"{x}.log_softmax({axis})",
        f"{x}.logsumexp({axis})",
        f"{x}.detach().logcumsumexp({axis})",
        f"{x}.var({axis}, correction=0)",
        f"F.layer_norm({x}, {x}.shape[-1:], eps=1)",
        f"F.cross_entropy({x}, {labels}, reduction={p.one_of('sum', 'none')!r})",
    )


def window(p):
    x = p.pick(rank=1)
    return f"{x}.unfold({p.axis(x)}, {p.one_of(1, 2, 3, 8)}, {p.one_of(1, 2, 5)})"


def ordering(p):
    x = p.pick(rank=1, exact=True)
    axis, part = p.axis(x), p.one_of(0, 1)
    return p.one_of(
        f"{x}.sort(dim={axis}, descending={p.one_of(False, True)}, stable=True)[{part}]",
        f"{x}.detach().topk({p.one_of(1, 2, 5)}, {axis})[0]",
        f"{x}.{p.one_of('max', 'min', 'cummax')}({axis})[{part}]",
        f"torch.bucketize({x}.contiguous(), torch.arange(-3, 4, 2), right={bool(part)})",
    )


def mask_for(p, x):
    """Code that indexes the first axes of `x`, with none, some or all elements selected."""
    other = p.pick(length=len(p[x]), exact=True)
    axes = p.one_of(1, p[other].dim())
    return f"{other}[:{', 0' * (p[other].dim() - axes)}] > {p.one_of(-3000, 0, 0, 0, 2, 3000)}"


def masked_use(p):
    x = p.pick(rank=1)
    mask = mask_for(p, x)
    return p.one_of(
        f"({x}[{mask}] * 2 + 1).sum(0)",
        f"{x}[{mask}].tanh().sum()",
        f"{x}.index_put(({mask},), {x}[{mask}] * 3, accumulate={p.one_of(False, True)})",
        f"{x}.index_put(({mask},), {x}.new_ones(()))",
    )


def masked_index(p):
    """An index that is in range only where it is selected."""
    x, table = p.pick(length=p.elements), p.pick(length=p.rows)
    mask = f"source % {p.one_of(1, 2, 7)} == {p.one_of(0, 0, 0, 9)}"
    index = f"torch.where({mask}, target, source * 7 - 50)[{mask}]"
    base = f"{x}.new_ones({p.rows}, *{x}.shape[1:])"
    return p.one_of(
        f"{base}.index_add(0, {index}, {x}[{mask}])",
        f"{base}.index_put(({index},), {x}[{mask}] * {table}[{index}], accumulate=True)",
        f"{table}[{index}].sum(0)",
        f"({index}).bincount(minlength={p.rows})" if p.rows else f"({index}).sum()",
        f"(50 // ({index} + 1)).sum()",
    )


def selection(p):
    x, key = p.pick(rank=1), p.pick(rank=1, exact=True)
    mask, edge = mask_for(p, x), p.pick(length=p.elements)
    pooled = f"{edge}.new_zeros(len(u), *{edge}.shape[1:]).index_add(0, i, {edge})"
    return p.one_of(
        f"{x}[{mask}]",
        f"{x}[{mask}]",
        f"({mask}).nonzero()",
        f"{key}.detach().unique(return_counts=True)[{p.one_of(0, 1)}]",
        f"{key}.detach().unique_consecutive(return_counts=True)[{p.one_of(0, 1)}]",
        f"{key}.long().abs().flatten().bincount()",
        f"{p.pick(length=p.rows)}.repeat_interleave(lengths, 0)",
        f"{x}[: ({mask}).sum().item() - 1]" if len(p[x]) > 1 else f"{x}[{mask}]",
        f"(lambda u, i: {pooled})(*target.unique(return_inverse=True))",
    )


def on_any_size(p):
    """What PyTorch can trace without knowing a size."""
    x = p.pick(rank=1, any_size=True)
    return p.one_of(
        f"{x} * {x} - 1",
        f"{x}.sigmoid()",
        f"{x}.sum({p.axis(x)})",
        f"{x}.detach().cumsum(0)",
        f"{x} -  {x}.sum(0)",
        f"torch.cat([{x}, {x}])",
    )


STEPS = [
    *[normalisation, window, ordering, masked_use, masked_index, selection, on_any_size] * 2,
    *[arithmetic] * 5,
    *[comparison, unary, view, reduction, gather, scatter, segment] * 2,
    *[gather, join, padding],
]
