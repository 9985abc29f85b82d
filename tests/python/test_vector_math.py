"""The inline float32 functions, against float64."""

import pytest
import torch
from harness import compiled

NAMES = ["exp", "expm1", "log", "log1p", "sin", "cos", "sinh", "cosh", "tanh", "erf"]


def inputs():
    """Floats of every sign and exponent, more of ordinary size, and the zeros of sin and cos."""
    every_size = torch.randint(-(2**31), 2**31, (1_000_000,), dtype=torch.int32).view(torch.float32)
    quarter_turns = (torch.arange(30_000).double() * torch.pi / 2).float()
    return torch.cat([every_size, torch.randn(500_000), torch.randn(500_000) * 50, quarter_turns])


@pytest.mark.parametrize("name", NAMES)
def test_error_is_within_three_units_in_the_last_place(name):
    function, x = getattr(torch, name), inputs()
    got, exact = compiled(lambda x: function(x))(x), function(x.double())
    rounded = exact.float()
    finite = rounded.isfinite()
    torch.testing.assert_close(got[~finite], rounded[~finite], equal_nan=True)
    unit = rounded.abs().nextafter(torch.tensor(torch.inf)) - rounded.abs()
    assert ((got - exact).abs() / unit)[finite].max() <= 3
    assert got.signbit()[finite].equal(rounded.signbit()[finite])


def test_a_result_does_not_depend_on_its_lane():
    run = compiled(lambda x: torch.stack([getattr(x, name)() for name in NAMES]), dynamic=True)
    x = torch.rand(999) * 5
    x[::50] = 1e9  # these take another path through exp, sin and cos
    whole = run(x)
    assert run(x[3:20]).equal(whole[:, 3:20])
    assert run(x[1::7]).equal(whole[:, 1::7])


@pytest.mark.parametrize("exponent", [4, 5, 7.0, 32])
def test_a_whole_power_is_rounded_once(exponent):
    special = torch.tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan, 3e38, -1e-45])
    x = torch.cat([torch.randn(1000) * torch.logspace(-12, 12, 1000), torch.randn(1000), special])
    got, wanted = compiled(lambda x: x**exponent)(x), (x.double() ** exponent).float()
    torch.testing.assert_close(got, wanted, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(got.signbit()[~x.isnan()], wanted.signbit()[~x.isnan()])
