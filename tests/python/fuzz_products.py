"""The inputs and the lines of random programs with products, for `fuzz_programs.py`.

Products stand next to gathers, scatters, masks and concatenations, in the spellings that users
write. The odd rows of `holey` hold NaN and infinities, and no index reads them.
"""

import fuzz_steps
from fuzz_steps import ELEMENTS, ROWS, row_index

WIDTHS = [1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 40]
KINDS = 3


def inputs_with_products(data, dtype):
    """`data` gives the code of a tensor with the sizes that it is given."""
    a, b = "widths[0]", "widths[1]"
    shapes = {"x0": ["elements", a], "x1": ["rows", a], "x2": ["elements", b], "x3": ["rows", b]}
    for n, (rows, columns) in enumerate([(a, a), (a, b), (b, a), (b, b), (f"2 * {a}", b)]):
        shapes[f"w{n}"] = [rows, columns]
    shapes |= {"w5": [f"{a} + {b}", a], "w6": [b, f"{a} * {b}"], "table": [str(KINDS), a, b]}
    shapes |= {"bias_a": [a], "bias_b": [b], "scale": ["elements"]}
    holes = "torch.tensor([0, torch.nan, 0, torch.inf]).repeat(rows + 1)[: 2 * rows, None]"
    holey = f"torch.randint(-4, 5, [2 * rows, {a}]) + {holes}"
    return {name: data(sizes) for name, sizes in shapes.items()} | {
        "holey": f"({holey}).to(torch.{dtype}).requires_grad_()",
        "kind": f"torch.randint({KINDS}, (elements,))",
    }


def weight_for(p, x):
    """A matrix with a row for each column of `x`. Entries below 1 keep long chains in range."""
    fitting = [
        w
        for n in range(7)
        for w in (f"w{n}", f"w{n}.T")
        if p.each(f"len({w})") == p.each(f"{x}.shape[-1]")
    ]
    w = p.one_of(*fitting)
    return p.one_of(w, w, f"({w} / 8)")


def times(p, x):
    w = weight_for(p, x)
    biases = [b for b in ("bias_a", "bias_b") if p.each(f"len({b})") == p.each(f"{w}.shape[1]")]
    return p.one_of(
        f"{x} @ {w}",
        f"F.linear({x}, {w}.T, {p.one_of(None, *biases, *biases)})",
        f"torch.einsum('...i,io->...o', {x}, {w})",
        f"torch.tensordot({x}, {w}, 1)",
        f"({x}[..., None] * {w}).sum(-2)",
        f"({x} @ {w}[:, 0])[..., None]",
    )


def on_edges(p):
    x, index = p.pick(length=ROWS, rank=2), row_index(p)
    return p.one_of(
        p.pick(length=ELEMENTS, rank=2),
        f"{x}[{index}]",
        f"{x}.index_select(0, {index})",
        f"{x}.repeat_interleave(lengths, 0, output_size={ELEMENTS})",
        f"({x}[source] - {x}[target])",
        "holey[source * 2]",
    )


def summed(p, x):
    index, base = row_index(p), f"{x}.new_zeros({ROWS}, *{x}.shape[1:])"
    wide = f"{index}.long().view(-1, *[1] * ({x}.dim() - 1)).expand_as({x})"
    return p.one_of(
        f"{base}.index_add(0, {index}, {x})",
        f"{base}.index_add(0, {index}, {x})",
        f"{base}.scatter_reduce(0, {wide}, {x}, 'mean', include_self=False)",
        f"segment_reduce({x}, 'sum', {p.one_of('lengths=lengths', 'offsets=offsets')})",
        f"{x}.sum(0, keepdim=True)",
    )


def product(p):
    return times(p, p.one_of(p.pick(rank=2), on_edges(p), f"({on_edges(p)} * scale[:, None])"))


def product_of_pieces(p):
    return times(p, f"torch.cat([{on_edges(p)}, {on_edges(p)}], -1)")


def message(p):
    code = p.one_of(product, product_of_pieces, typed, matrices, outer)(p)
    return f"(lambda m: {summed(p, 'm')})({code})"


def sum_of_edges(p):
    return summed(p, p.pick(length=ELEMENTS, rank=2))


def typed(p):
    x = on_edges(p)
    hot = f"(kind[:, None] + {p.one_of(0, 0, 1)} == torch.arange({KINDS})).to({x}.dtype)"
    return p.one_of(
        f"torch.bmm({x}.unsqueeze(1), table[kind]).squeeze(1)",
        f"({x}[..., None] * table[kind]).sum(1)",
        f"torch.einsum('ei,et,tio->eo', {x}, {hot}, table)",
        f"torch.einsum('ei,et,tio->eo', {x}, F.one_hot(kind, {KINDS}).to({x}.dtype), table)",
        f"{hot} @ table.flatten(1)",
    )


def matrices(p):
    x, made = on_edges(p), p.one_of("x2 @ w6", "x2 @ w6 + 1", "x3[target] @ w6")
    return f"({x}.unsqueeze(1) @ ({made}).unflatten(1, w1.shape)).squeeze(1)"


def outer(p):
    a, b = on_edges(p), on_edges(p)
    return p.one_of(
        f"{a}[:, :, None] * {b}[:, None]",
        f"({a}[:, :, None] * {b}[:, None]).flatten(1) @ w6.T",
        f"torch.einsum('tij,ei,ej,e->et', table, {a}, {b}, scale)",
    )


def over_edges(p):
    return f"{on_edges(p)}.T @ {on_edges(p)}"


def few_rows(p):
    x = p.pick(length=ROWS, rank=2)
    return p.one_of(f"({times(p, x)})[source[:3]]", f"({times(p, 'holey')})[source * 2]")


def masked(p):
    mask = f"source % {p.one_of(1, 2, 50)} == {p.one_of(0, 0, 0, 99)}"
    x = p.pick(length=ROWS, rank=2)
    m = f"({x}[source[{mask}]] @ {weight_for(p, x)})"
    return p.one_of(
        f"{m}.tanh().sum(0)",
        f"{m}.new_zeros({ROWS}, {m}.shape[1]).index_add(0, target[{mask}], {m})",
        times(p, f"torch.where(({mask})[:, None], {on_edges(p)}, 0)"),
    )


def neighbours(p):
    """An index of two axes, as in a graph of nearest neighbours."""
    x = p.pick(length=ROWS, rank=2)
    index = f"torch.stack([source, target, source], {p.one_of(0, 1)})"
    return f"({times(p, f'{x}[{index}]')}){p.one_of('', '.sum(0)', '.sum(1)')}"


STEPS = [
    *[product, message] * 4,
    *[product_of_pieces, sum_of_edges, typed] * 2,
    *[matrices, outer, over_edges, few_rows, masked, neighbours],
    *[fuzz_steps.arithmetic, fuzz_steps.unary, fuzz_steps.view] * 2,
    *[fuzz_steps.comparison, fuzz_steps.scatter, fuzz_steps.reduction, fuzz_steps.ordering],
]
