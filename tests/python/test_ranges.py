"""Norms, products and minima whose inputs are near the ends of their dtype's range."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import agrees_on_each, compiled, floats

aten = torch.ops.aten


def batch_norm(x, gain, bias, eps):
    return F.batch_norm(x, None, None, gain, bias, training=True, eps=eps)


def with_update(x, gain, bias, eps):
    return aten._batch_norm_with_update(
        x, gain, bias, gain.new_zeros(6), gain.new_ones(6), 0.1, eps
    )[0]


NORMS = {
    "layer": lambda x, gain, bias, eps: F.layer_norm(x.mT, (6,), gain, bias, eps).mT,
    "batch": batch_norm,
    "batch with update": with_update,
    "instance": lambda x, gain, bias, eps: F.instance_norm(x, weight=gain, bias=bias, eps=eps),
    "group": lambda x, gain, bias, eps: F.group_norm(x, 2, gain, bias, eps),
}


def with_gradients(function, *tensors):
    y = function(*tensors)
    seed = torch.arange(y.numel()).reshape(y.shape).remainder(5).to(y.dtype)
    return y, *torch.autograd.grad(y, tensors, seed)


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_at_any_scale(name):
    def norm(*tensors):
        return NORMS[name](*tensors, 1e-5)

    run, gain, bias = compiled(norm), floats(6), floats(6)
    for scale in (1e-30, 1, 1e30):
        tensors = floats(3, 6, 19) * scale, gain, bias
        precise = with_gradients(norm, *(x.double() for x in tensors))
        for got, wanted in zip(with_gradients(run, *tensors), precise, strict=True):
            assert (got - wanted).abs().max() <= 2e-6 * wanted.abs().max()
    for value in (0.1, 101325.1, -3e38):
        x = torch.full((3, 6, 19), value, requires_grad=True) * 1
        assert run(x, gain, bias).equal(bias[:, None].expand_as(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("training", [True, False])
def test_batch_norm_with_running_statistics(training, dtype):
    def norm(x, mean, variance, gain):
        return F.batch_norm(x, mean, variance, gain, training=training)

    def arguments(*shape):
        return floats(*shape, dtype=dtype), torch.randn(4), torch.rand(4) + 1, floats(4)

    agrees_on_each(norm, [arguments(9, 4), arguments(3, 4, 5, 2)])


def test_group_norm_without_a_gain():
    agrees_on_each(lambda x: F.group_norm(x, 2), [(floats(3, 4, 5),), (floats(2, 6, 3, 2),)])


def test_every_kind_of_product_keeps_its_range():
    def products(x, small):
        index = torch.zeros_like(x, dtype=torch.int64)
        lengths = index[:1] + len(x)
        large = x.abs().max().expand(2)
        return [
            x.prod(),
            x[x != 0].prod(),
            torch.segment_reduce(x, "prod", lengths=lengths),
            torch.ones(1).scatter_reduce(0, index, x, "prod"),
            torch.zeros(1).index_reduce(0, index, x, "prod", include_self=False),
            # The first factor brings these back into range.
            small.scatter_reduce(0, index[:2], large, "prod") / large[0],
            torch.segment_reduce(large, "prod", lengths=index[:1] + 2, initial=2.0**-100)
            / large[0],
        ]

    x = torch.tensor([2.0**100, 2.0**-100] * 40)
    assert [y.item() for y in compiled(products)(x, x[1:2])] == [1] * 7


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_ldexp_rounds_once(dtype):
    limits = torch.finfo(dtype)
    values = [0, -0.0, 1.5, -limits.max, limits.tiny * limits.eps, torch.inf, torch.nan]
    x = torch.tensor(values, dtype=dtype)[:, None]
    n = torch.tensor([0, 1, -1, 24, -25, 150, -150, 270, -270, 1075, -1075, 2090, -2090, 2**30])
    got = compiled(lambda x, n: x.ldexp(n))(x, n)
    with np.errstate(over="ignore"):
        wanted = torch.from_numpy(np.ldexp(x.numpy(), n.numpy()))
    torch.testing.assert_close(got, wanted, rtol=0, atol=0, equal_nan=True)
    assert got[:-1].signbit().equal(wanted[:-1].signbit())


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64])
def test_extremes_of_nested_integers(dtype):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    rows = [torch.tensor(row, dtype=dtype) for row in ([3, 5, 4], [high], [low], [7, 1])]
    x = torch.nested.nested_tensor(rows, layout=torch.jagged)
    got = compiled(lambda x: (x.amin(1), x.argmin(1), x.amax(1), x.argmax(1)))(x)
    wanted = [[3, high, low, 1], [0, 0, 0, 1], [5, high, low, 7], [1, 0, 0, 0]]
    assert [y.tolist() for y in got] == wanted


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_of_values_whose_difference_overflows(name):
    def norm(x):
        return NORMS[name](x, x.new_ones(6), x.new_zeros(6), 1e-5)

    x = torch.full((2, 6, 4), 1.5 * 2**127)
    x[:, 1::3, 1] *= -1
    torch.testing.assert_close(compiled(norm)(x), norm(x.double()).float())


def test_the_norm_of_one_element_is_its_size():
    x = torch.tensor([[1e30], [-1e-30]])
    assert compiled(lambda x: x.norm(2, 1))(x).equal(x.abs()[:, 0])


@pytest.mark.parametrize("count", [1534, 1536, 6000])
@pytest.mark.parametrize("significand", [0.708, 1.414])
def test_a_product_whose_significands_alone_would_leave_the_range(significand, count):
    exponent = round(count * math.log2(significand))
    x = torch.full((count,), significand, dtype=torch.float64)
    x[:4] *= 2.0 ** -(exponent // 4)
    wanted = math.prod(map(Fraction, x.tolist()))
    assert compiled(torch.prod)(x).item() == pytest.approx(float(wanted), rel=1e-12)


def test_a_mean_near_zero_keeps_its_digits_beside_a_variance():
    x = torch.randint(-4, 5, (9000,)).double()
    assert compiled(torch.var_mean)(x)[1].item() == pytest.approx(x.sum().item() / 9000, 1e-15, 0)
