"""Rolls, paddings, patches and interpolation, which move runs of elements."""

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, agrees_on_each, compiled, floats, outcome

from serried.torch import explain


@pytest.mark.parametrize(
    "how", [(5,), (-3, 1), (0, 0), (14, 1), ((1, -2), (0, 1)), ((1, 2), (1, 1))], ids=str
)
def test_roll(how):
    agrees_on_each(lambda x: x.roll(*how), [(floats(4, 7),), (floats(9, 2),), (floats(0, 3),)])


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
@pytest.mark.parametrize("widths", [(2, 1, 0, 3), (4, 4, 3, 3), (-1, 2, 1, -2)], ids=str)
def test_padding(widths, mode):
    calls = [(floats(2, 3, 4, 5),), (floats(2, 3, 11, 20),)]
    agrees_on_each(lambda x: F.pad(x, widths, mode), calls)


@pytest.mark.parametrize(
    "window",
    [
        {"kernel_size": 3, "padding": 1},
        {"kernel_size": (2, 3), "stride": (3, 2)},
        {"kernel_size": (3, 2), "dilation": (2, 3), "padding": (0, 2), "stride": (1, 2)},
    ],
    ids=str,
)
def test_patches(window):
    def round_trip(x):
        patches = F.unfold(x, **window)
        return patches, F.fold(patches.sin(), x.shape[-2:], **window)

    agrees_on_each(round_trip, [(floats(2, 3, 7, 9),), (floats(3, 2, 10, 6),), (floats(2, 8, 8),)])
    assert "group" not in str(explain(round_trip, floats(2, 3, 7, 9)))


@pytest.mark.parametrize("aligns", [False, True])
@pytest.mark.parametrize("how", [{"scale_factor": 2}, {"scale_factor": 0.6}, {"size": 5}], ids=str)
@pytest.mark.parametrize(
    ("mode", "shape"),
    [("linear", (9,)), ("bilinear", (6, 9)), ("trilinear", (4, 2, 3)), ("bicubic", (6, 9))],
)
def test_interpolation(mode, shape, how, aligns):
    def resized(x):
        return F.interpolate(x, mode=mode, align_corners=aligns, **how)

    x = floats(2, 3, *shape)
    got, wanted = compiled(resized)(x), resized(x)
    seed = torch.randn_like(wanted)
    gradients = [torch.autograd.grad(y, x, seed) for y in (got, wanted)]
    # A position is rounded to float32 as in eager, which the judge's float64 would not follow.
    torch.testing.assert_close((got, gradients[0]), (wanted, gradients[1]))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize(
    "how", [{"scale_factor": (2, 3)}, {"scale_factor": 1.7}, {"size": 8}], ids=str
)
def test_nearest_neighbours(how, mode):
    calls = [(floats(2, 3, 4, 4),), (floats(2, 3, 2, 8),), (floats(2, 3, 5, 3),)]
    agrees_on_each(lambda x: F.interpolate(x, mode=mode, **how), calls)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("factor", [1.005, 1.1, (1.01, 0.5), (1, 2), 2.1], ids=str)
@pytest.mark.parametrize("size", [4, 128])
def test_a_factor_that_is_lost_in_rounding_the_size(size, factor, mode):
    def resized(x):
        return F.interpolate(x, scale_factor=factor, mode=mode)

    x = floats(1, 2, size, size)
    x.detach()[0, 0, 1, 1] = torch.nan
    got, wanted = (outcome(f, [x]) for f in (compiled(resized, strict=False), resized))
    torch.testing.assert_close(got, wanted, rtol=0, atol=2e-4, equal_nan=True)


def test_integers_are_interpolated_as_in_eager():
    x = torch.randint(256, (1, 3, 20, 20), dtype=torch.uint8)
    agrees(lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear"), x, strict=False)


def test_interpolation_between_equal_infinities_is_no_nan():
    x = torch.full((1, 1, 3, 3), torch.inf)
    agrees(lambda x: F.interpolate(x, scale_factor=2, mode="bilinear")[..., 1:-1, 1:-1] * 1, x)
