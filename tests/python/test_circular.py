"""Circular padding, which Serried traces in a form of its own."""

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, agrees_on_each, compiled, floats


@pytest.mark.parametrize(
    "widths",
    [(2, 1, 0, 3), (0, 0, 0, 0), (6, 6, 5, 5), (-1, 2, 1, -2), (1, 2, 3, 1, 2, 0)],
    ids=str,
)
def test_values_and_gradients(widths):
    agrees(lambda x: F.pad(x, widths, mode="circular"), floats(2, 4, 5, 6))


def test_the_result_has_the_layout_of_eager():
    def padded(x):
        return F.pad(x, (1, 1, 2, 0), "circular")

    x = torch.randn(2, 4, 5, 6).contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(compiled(padded)(x), padded(x), check_stride=True)


def test_widths_may_follow_sizes():
    def padded(x):
        return F.pad(x, (x.shape[-1] // 2, x.shape[-1] - 6), "circular")

    agrees_on_each(padded, [[floats(2, 3, n)] for n in (9, 12, 6, 5)], dynamic=True)


@pytest.mark.parametrize("widths", [(4, 0), (0, 4)], ids=str)
def test_wrapping_twice_is_refused(widths):
    run = compiled(lambda x: F.pad(x, widths, "circular"), dynamic=True)
    run(torch.ones(2, 2, 7))
    with pytest.raises(RuntimeError, match="wrapping around more than once"):
        run(torch.ones(2, 2, 3))
