"""The lines that random programs are made of. Each step takes the pool, and gives an expression.

Only exact values reach a comparison or a maximum, where a last bit could decide the outcome.
"""

ROWS, ELEMENTS = "len(lengths)", "len(source)"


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
    layout = "channels_last" if p[x].dim() == 4 else "contiguous_format"
    cut = f"{x}[{':, ' * axis}{p.one_of('1:', ':-1', '::2', '1::3', '0', '-1', ':2', 'None')}]"
    return p.one_of(
        cut,
        cut,
        f"{x}.transpose(0, {axis})",
        f"{x}.flatten({axis})",
        f"{x}.flip({axis})",
        f"{x}.contiguous(memory_format=torch.{layout})",
        f"{x}.unflatten({axis}, (-1, {p.one_of(2, 3, 4)}))",
        f"{x}[..., None].expand(*{x}.shape, {p.one_of(2, 5, 16)})",
    )


def join(p):
    x = p.pick(rank=1)
    y, axis = p.pick(length=f"len({x})"), p.axis(x)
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
    return p.one_of("source", "target", f"torch.repeat_interleave(lengths, output_size={ELEMENTS})")


def gather(p):
    x, index = p.pick(length=ROWS), row_index(p)
    return p.one_of(
        f"{x}[{index}]",
        f"{x}.index_select(0, {index})",
        f"{x}.repeat_interleave(lengths, 0, output_size={ELEMENTS})",
    )


def scatter(p):
    how = p.one_of("sum", "sum", "mean", "amax", "amin")
    x, index = p.pick(length=ELEMENTS, exact=how.startswith("a")), row_index(p)
    base = f"{x}.new_full(({ROWS}, *{x}.shape[1:]), {p.one_of(0, 0, 1)})"
    wide = f"{index}.long()[...{', None' * (p[x].dim() - 1)}].expand_as({x})"
    return p.one_of(
        f"{base}.index_add(0, {index}, {x})",
        f"{base}.index_put(({index},), {x}, accumulate=True)",
        f"{base}.scatter_reduce(0, {wide}, {x}, '{how}', include_self={p.one_of(False, True)})",
        f"{base}.scatter(0, {wide}, {x}.detach())",
    )


def segment(p):
    how = p.one_of("sum", "sum", "mean", "max", "min")
    x = p.pick(length=ELEMENTS, exact=how in ("max", "min"), real=True)
    rows = p.one_of(
        "lengths=lengths", "offsets=offsets", "offsets=F.pad(lengths.cumsum(0), (1, 0))"
    )
    return f"segment_reduce({x}, '{how}', {rows}, initial={p.one_of(None, 0, 0, 2)})"


def padding(p):
    x = p.pick(length=ELEMENTS)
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
    other = p.pick(length=f"len({x})", exact=True)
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
    x, table = p.pick(length=ELEMENTS), p.pick(length=ROWS)
    mask = f"source % {p.one_of(1, 2, 7)} == {p.one_of(0, 0, 0, 9)}"
    index = f"torch.where({mask}, target, source * 7 - 50)[{mask}]"
    base = f"{x}.new_ones({ROWS}, *{x}.shape[1:])"
    return p.one_of(
        f"{base}.index_add(0, {index}, {x}[{mask}])",
        f"{base}.index_put(({index},), {x}[{mask}] * {table}[{index}], accumulate=True)",
        f"{table}[{index}].sum(0)",
        f"({index}).bincount(minlength={ROWS})",
        f"(50 // ({index} + 1)).sum()",
    )


def selection(p):
    x, key = p.pick(rank=1), p.pick(rank=1, exact=True)
    mask, edge = mask_for(p, x), p.pick(length=ELEMENTS)
    pooled = f"{edge}.new_zeros(len(u), *{edge}.shape[1:]).index_add(0, i, {edge})"
    return p.one_of(
        f"{x}[{mask}]",
        f"{x}[{mask}]",
        f"({mask}).nonzero()",
        f"{key}.detach().unique(return_counts=True)[{p.one_of(0, 1)}]",
        f"{key}.detach().unique_consecutive(return_counts=True)[{p.one_of(0, 1)}]",
        f"{key}.long().abs().flatten().bincount()",
        f"{p.pick(length=ROWS)}.repeat_interleave(lengths, 0)",
        f"{x}[: ({mask}).sum().item() - 1]" if min(p.each(f"len({x})")) > 1 else f"{x}[{mask}]",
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


def update(p):
    """Of an argument or of a result, as a whole or through a view. Exact values stay exact."""
    x = p.pick(rank=1, writable=True)
    axis = p.axis(x)
    part = p.one_of(
        "", "", "", f"[{':, ' * axis}{p.one_of('1:', '::2', '0')}]", ".transpose(0, -1)"
    )
    # A new tensor, since eager's result is unspecified where the operands overlap.
    y = f"({p.pick(like=x, exact=True)}{part} * 2)"
    return p.one_of(
        f"{x}{part}.add_({y})",
        f"{x}{part}.mul_({p.one_of(y, 2, -1)})",
        f"{x}{part}.copy_({y})",
        f"{x}{part}.masked_fill_({y} > 0, 3)",
        f"{x}{part}.{p.one_of('zero_()', 'neg_()' if x in p.inexact else 'relu_()')}",
        f"{x}.index_put_(({mask_for(p, x)},), {x}.new_ones(()))",
    )


def update_rows(p):
    x, y = p.pick(length=ROWS, writable=True), p.pick(length=ELEMENTS, exact=True)
    return f"{x}.index_add_(0, {row_index(p)}, {y} * 2)"


def moment(p, x, axis):
    return p.one_of(
        f"{x}.std({axis}, correction=0)",
        f"{x}.std(correction=0)",
        f"{x}.var({axis}, correction=0)",
        f"{x}.mean({axis})",
        f"{x}.norm({p.one_of(1, 2)}, {axis})",
        f"{x}.softmax({axis})",
        f"{x}.logsumexp({axis})",
    )


def constant_rows(p):
    x = p.pick(rank=1, real=True, exact=True)
    axis, value = p.one_of(p.axis(x), p[x].dim() - 1), p.one_of(0.1, 12345.6, 101325.1, 3e15)
    rows = f"valued({x}, ({x}.narrow({axis}, 0, 1).detach() + 5) * {value})"
    return p.one_of(moment(p, rows, axis), f"F.layer_norm({rows}, {x}.shape[{axis}:])")


def extreme_scale(p):
    x = p.pick(rank=1, real=True, exact=True)
    scaled = f"valued({x}, {x}.detach() * {p.one_of(1e-30, 1e-18, 1e15, 1e18, 1e30)})"
    return moment(p, scaled, p.axis(x))


def extreme_product(p):
    """Large and small factors take turns, so the running product stays in range."""
    x = p.pick(length=ELEMENTS, real=True)
    turns = f"torch.where(torch.arange(len({x})) % 2 == 0, 1e10, 1e-10)"
    factors = f"((1 + {x}.detach().sin() / 64) * {turns}[...{', None' * (p[x].dim() - 1)}])"
    return p.one_of(
        f"prod({factors}, 0)",
        f"{factors}.cumprod(0)",
        f"segment_reduce({factors}, 'prod', lengths=lengths)",
    )


UPDATES = [update, update, update, update_rows]
# Their results may be of any magnitude, so no other line uses them.
EXTREMES = [constant_rows, extreme_scale, extreme_product]
STEPS = [
    *UPDATES,
    *EXTREMES,
    *[normalisation, window, ordering, masked_use, masked_index, selection, on_any_size] * 2,
    *[arithmetic] * 5,
    *[comparison, unary, view, reduction, gather, scatter, segment] * 2,
    *[gather, join, padding],
]
