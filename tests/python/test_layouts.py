"""Programs that depend on where in memory a result lies."""

import math

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, compiled, floats, judge_of, outcome

from serried.torch._corrections import layouts


def channels_last(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last).requires_grad_()


def in_memory_order(x):
    return x.as_strided((x.numel(),), (1,))


def transposed(x):
    return x.transpose(1, 3)


def one_channel(x):
    return x.sum(1)[..., None].permute(0, 3, 1, 2)


def updated(update):
    def function(x):
        y = x * 2
        update(y)
        return y

    return function


# PyTorch traces other strides than its kernels give for most of these.
OPERATORS = {
    "roll": lambda x: x.roll(1, 0),
    "roll and more": lambda x: x.roll(1, 0).exp() * 2,
    "flip": lambda x: x.flip(1),
    "pad": lambda x: F.pad(x, (1, 1, 1, 1), "reflect"),
    "pixel_shuffle": lambda x: F.pixel_shuffle(x, 2),
    "channel_shuffle": lambda x: F.channel_shuffle(x, 2),
    "softmax": lambda x: x.softmax(1),
    "sort": lambda x: x.sort(2).values,
    "tril": torch.tril,
    "pooling and roll": lambda x: torch.nn.AvgPool2d(2)(x).roll(1, 0),
    "group_norm": lambda x: F.group_norm(x, 2),
    "batch_norm": lambda x: F.batch_norm(transposed(x), None, None, training=True),
    "a gradient": lambda x: torch.func.grad(lambda a: (a.roll(1, 0) * x).sum())(x),
    "one channel": lambda x: F.conv2d(one_channel(x).roll(1, 0), x.new_ones(4, 1, 1, 1)),
    "copysign": lambda x: x.contiguous().copysign(x),
    "floor_divide": lambda x: x.long().floor_divide(x.long().abs().contiguous() + 1).float(),
    "masked_fill_": updated(lambda y: y.masked_fill_(y > 1, 0)),
    "tril_": updated(torch.Tensor.tril_),
    "cumsum_": updated(lambda y: y.cumsum_(1)),
    "index_add_": updated(lambda y: y.index_add_(0, torch.tensor([1]), y[:1] * 2)),
    "an update of a view": updated(lambda y: transposed(y).cumsum_(1)),
    "out": lambda x: torch.neg(x.detach(), out=torch.empty(x.shape)),
    "a write to a slice": updated(lambda y: y[:, 1].mul_(2)),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", OPERATORS)
def test_a_result_has_the_layout_that_eager_gives(name, dynamic):
    def read(x):
        y = OPERATORS[name](x)
        return y, in_memory_order(y) * 2, torch.tensor(y.stride())

    x = channels_last(2, 4, 5, 6)
    fast = compiled(read, strict=False, dynamic=dynamic)
    got = outcome(fast, [x])
    assert got[0].stride() == read(x)[0].stride()
    judge_of(read, [x]).check(got)


@pytest.mark.parametrize("name", ["roll", "group_norm", "masked_fill_"])
def test_contiguous_copies_where_eager_does(name):
    def function(x):
        y = OPERATORS[name](x)
        y.contiguous().zero_()
        return y

    agrees(function, channels_last(2, 4, 5, 6).detach())


@pytest.mark.parametrize("unique", [torch.unique, torch.unique_consecutive])
def test_distinct_columns_lie_column_by_column(unique):
    def function(edges):
        return in_memory_order(unique(edges, dim=1) + 1)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        agrees(function, torch.tensor([[0, 0, 1, 2], [1, 1, 5, 3]]), strict=False)


def test_an_axis_whose_size_is_a_fraction_of_a_count_keeps_its_place():
    def function(x, mask):
        y = x[:, mask][:, ::3]
        z = y.transpose(0, 2).contiguous().transpose(0, 2).copysign(y)
        return in_memory_order(z) * 1

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        agrees(function, torch.arange(80.0).view(2, 10, 4), torch.arange(10) != 3, strict=False)


def test_sizes_break_a_tie_between_strides_as_in_eager():
    agrees(lambda x: in_memory_order(x.unfold(0, 40, 1).exp()), torch.randn(69, 4), strict=False)


def test_the_number_of_results_may_follow_a_size():
    agrees(lambda x: torch.unbind_copy(x.t()), torch.randn(3, 20))


def test_stand_ins_are_small_and_warn_of_nothing(monkeypatch, capfd):
    def pairs(a):
        return (a.t()[:, None] - a.t()[None]).softmax(1).var(0, correction=2).sum()

    counts, usual = [], layouts._stand_in
    monkeypatch.setattr(
        layouts, "_stand_in", lambda op, x: counts.append(math.prod(x.shape)) or usual(op, x)
    )
    compiled(pairs)(torch.randn(16, 301))
    assert 0 < max(counts) <= 24 * 24 * 16
    assert capfd.readouterr().err == ""


def test_looking_at_layouts_draws_no_random_numbers():
    def read(x):
        return in_memory_order(torch.rand_like(x.T))

    x, results = floats(3, 4), []
    for function in (compiled(read, strict=False), read):
        torch.manual_seed(1)
        results.append(function(x))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    "make",
    [lambda x: torch.zeros(3, pin_memory=True), lambda x: torch.ones_like(x, pin_memory=True)],
)
def test_pinned_memory_is_left_to_aten(make):
    with pytest.raises(Exception, match="its result is in pinned memory"):
        compiled(make)(torch.ones(3))


def test_a_slice_that_starts_far_beyond_a_strided_tensor():
    agrees(lambda x: torch.cat([x[2**63 - 1 :], x]) + 1, torch.arange(10)[::2])
