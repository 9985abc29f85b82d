"""Operators that are compiled as others."""

from pathlib import Path

import native_operators
import pytest
import torch
import torch.nn.functional as F
from harness import agrees, agrees_on_each, compiled, floats

import serried
from serried.torch import explain
from serried.torch._decompositions.compositions import COMPOSITIONS
from serried.torch._decompositions.decompose import BY_PYTORCH
from serried.torch._decompositions.shifts import SHIFTS
from serried.torch._internals.operators import decomposition_table
from serried.torch._translation import translate

aten = torch.ops.aten


def padded(x, mode):
    """In one, two and three dimensions."""
    return [F.pad(y, (1, 0, 0, 1, 1, 1)[: 2 * y.dim() - 2], mode) for y in (x[0], x, x[None])]


def in_each_rank(name):
    return " ".join(f"{name}{rank}d{suffix}" for rank in "123" for suffix in ("", "_backward"))


def spread_out(x):
    return torch.arange(0, x.numel(), 5)


# Each takes a cube. The names are those that it reaches.
OWN = {
    "native_dropout": lambda x: [
        aten.native_dropout(x, p, on)[0] for p, on in ((0, True), (1, True), (0.5, False))
    ],
    "binary_cross_entropy": lambda x: F.binary_cross_entropy(x.sigmoid(), (x > 0.5).to(x.dtype)),
    "diagonal diagonal_backward": lambda x: [x.diagonal(k, 2, 0) * 2 for k in (-1, 0, 2, 99)],
    "diagonal_copy diagonal_scatter": lambda x: x.diagonal_scatter(
        torch.diagonal_copy(x, 1) * 2, 1
    ),
    "take put": lambda x: x.put(spread_out(x), x.take(spread_out(x)).exp(), accumulate=True),
    "linspace logspace": lambda x: (
        x * torch.linspace(-1, 2, x.shape[2]) * torch.logspace(0, 1, x.shape[2])
    ),
    "_pdist_forward _pdist_backward": lambda x: [F.pdist(x[0], p) for p in (1, 2, 3, torch.inf)],
    "median nanmedian": lambda x: [
        f(y, *axis)[:1] if axis else f(y)
        for f in (torch.median, torch.nanmedian)
        for y in (x, x.detach().masked_fill(x > 1, torch.nan))
        for axis in ((), (1,))
    ],
    "nonzero_static": lambda x: [(x > 0).nonzero_static(size=n) for n in (2, 200)],
    "addbmm": lambda x: x[0, :, :1].addbmm(x, x.mT, beta=0.5, alpha=2),
    "_cdist_forward _cdist_backward": lambda x: [
        torch.cdist(x, x.cos(), p) for p in (0, 1, 1.5, 2, torch.inf)
    ],
    in_each_rank("replication_pad"): lambda x: padded(x, "replicate"),
    in_each_rank("reflection_pad"): lambda x: padded(x, "reflect"),
    "roll im2col col2im": lambda x: F.fold(F.unfold(x.roll(1, 2), 2), x.shape[1:], 2),
    "smooth_l1_loss_backward soft_margin_loss_backward": lambda x: [
        loss(x, x.detach().flip(0), reduction=reduction)
        for loss in (F.smooth_l1_loss, F.soft_margin_loss)
        for reduction in ("none", "mean", "sum")
    ],
    "angle": lambda x: (x.angle(), x.detach().long().angle()),
    "_unique": lambda x: aten._unique(x.detach().round(), True, True),
}


def name_of(op):
    return getattr(op, "overloadpacket", op).__name__


def test_every_composition_has_a_sample():
    sampled = {name for names in OWN for name in names.split()}
    assert sampled == set(map(name_of, COMPOSITIONS | SHIFTS))


@pytest.mark.parametrize("names", OWN)
def test_composition(names, monkeypatch):
    used, parts_of = set(), translate.parts_of

    def noting(node, decomposition):
        used.add(name_of(node.target))
        return parts_of(node, decomposition)

    monkeypatch.setattr(translate, "parts_of", noting)
    agrees_on_each(OWN[names], [(floats(3, 4, 5),), (floats(5, 6, 2),)])
    assert used >= set(names.split())


@pytest.mark.parametrize("axis", [0, 2])
def test_weight_norm(axis):
    gain = floats(*(size if own == axis else 1 for own, size in enumerate((3, 4, 5))))
    agrees(lambda v, gain: torch._weight_norm(v, gain, axis), floats(3, 4, 5), gain)


def test_operators_on_lists():
    def update(xs, ys):
        results = [
            torch._foreach_add(xs, ys, alpha=2),
            torch._foreach_mul(xs, [2, 0.5]),
            torch._foreach_div(xs, ys[0][0]),
            torch._foreach_pow(2, xs),
            torch._foreach_lerp(xs, ys, 0.25),
            torch._foreach_addcmul(xs, ys, ys, [3, 4]),
            torch._foreach_addcdiv(xs, xs, ys, -2),
            torch._foreach_maximum(xs, 0.5),
            torch._foreach_minimum(xs, ys),
            torch._foreach_norm(xs, 1),
            torch._foreach_tanh(xs),
        ]
        torch._foreach_copy_(xs, ys)
        torch._foreach_zero_(ys)
        return results

    agrees(update, *([torch.randn(3), torch.randn(2, 4).double()] for _ in range(2)))


def test_the_page_of_native_operators_is_current():
    page = Path(__file__).parents[2] / "docs" / "native-operators.md"
    assert page.read_text() == native_operators.page(), "run `make docs`"


def test_pytorch_has_each_decomposition():
    assert {op.overloadpacket for op in decomposition_table if hasattr(op, "tags")} >= BY_PYTORCH


def test_decompositions_fuse_and_keep_their_names():
    def loss(x, y):
        return F.mse_loss(F.hardswish(x.roll(1, 0).tril()), F.logsigmoid(y))

    arguments = floats(100, 100), floats(100, 100)
    agrees(loss, *arguments)
    forward = explain(loss, *(x.detach() for x in arguments))
    assert forward.bytes_written < 1000
    assert "hardswish" in str(forward)


def test_where_a_decomposition_would_differ_aten_decides():
    def ranked(x):
        start = x[0, 0] * 0 + 4.3
        spaced = [torch.linspace(start, -3, 50, dtype=d) for d in (torch.int64, torch.bfloat16)]
        return x.kthvalue(3, 1), spaced

    agrees(ranked, torch.randint(3, (20, 9)), strict=False)


def test_a_probability_out_of_range():
    with pytest.raises(serried.DataError, match="input should be between 0 and 1"):
        compiled(F.binary_cross_entropy)(torch.tensor([1.5]), torch.tensor([1.0]))
