"""Programs that depend on where in memory a result lies."""

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, compiled, floats

from serried.torch import explain


def channels_last(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last).requires_grad_()


def in_memory_order(x):
    return x.as_strided((x.numel(),), (1,))


# PyTorch traces other strides than its kernels give for some of these.
OPERATORS = {
    "roll": lambda x: x.roll(1, 0),
    "roll and more": lambda x: x.roll(1, 0).exp() * 2,
    "flip": lambda x: x.flip(1),
    "pad": lambda x: F.pad(x, (1, 1, 1, 1), "reflect"),
    "pixel_shuffle": lambda x: F.pixel_shuffle(x, 2),
    "softmax": lambda x: x.softmax(1),
    "sort": lambda x: x.sort(2).values,
    "tril": torch.tril,
    "pooling": torch.nn.AvgPool2d(2),
    "pooling and roll": lambda x: torch.nn.AvgPool2d(2)(x).roll(1, 0),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", OPERATORS)
def test_raw_strides_see_the_layout_that_eager_gives(name, dynamic):
    def read(x):
        return in_memory_order(OPERATORS[name](x)) * 2

    agrees(read, channels_last(2, 4, 5, 6), strict=False, dynamic=dynamic)


@pytest.mark.parametrize("name", OPERATORS)
def test_strides_that_the_program_asked_for_fit_the_result(name):
    def read(x):
        y = OPERATORS[name](x)
        return y.as_strided(y.shape, y.stride()) * 2

    agrees(read, channels_last(2, 4, 5, 6), strict=False)


def test_only_a_wrong_layout_keeps_a_graph_from_being_compiled():
    x = channels_last(2, 4, 5, 6)
    assert explain(lambda x: in_memory_order(x.exp() * 2), x).kernels
    assert explain(lambda x: x.roll(1, 0), x).kernels
    report = explain(lambda x: in_memory_order(x.roll(1, 0)), x)
    assert [program.name for program in report.programs] == ["uncompiled"]
    assert "PyTorch traces others for roll" in report.fallbacks[0].reason
    with pytest.raises(Exception, match="PyTorch traces others for roll"):
        compiled(lambda x: in_memory_order(x.roll(1, 0)))(x)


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


def test_constant_strides_in_a_function_that_also_asks_for_them():
    def read(x):
        y = F.group_norm(x, 2)
        return y.as_strided((4,), (x.stride(1),)), y.as_strided((3,), (y.stride(3),))

    x = channels_last(2, 4, 3, 3)
    with pytest.raises(RuntimeError, match="its strides are traced wrongly"):
        compiled(read, strict=False)(x)
    torch.testing.assert_close(torch.compile(read, backend="serried")(x), read(x))
    assert "PyTorch traces others for native_group_norm" in str(explain(read, x))
