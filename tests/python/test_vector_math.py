"""Math functions in vectors, against the C library's in a wider dtype."""

import math

import numpy as np
import pytest
import torch
from harness import compiled

# NumPy's name, where it differs.
OF_ONE = {
    **{name: name for name in ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p"]},
    **{name: name for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{f"a{name}": f"arc{name}" for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    "erf": None,
    "erfc": None,
}
OF_TWO = {"atan2": "arctan2", "pow": "power", "hypot": "hypot", "fmod": "fmod"}
WIDER = {torch.float32: np.float64, torch.float64: np.longdouble}
COUNT = 100_000

each_dtype = pytest.mark.parametrize("dtype", WIDER, ids=str)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def special(dtype):
    limits = torch.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 3, limits.tiny, limits.tiny / 8, limits.max, math.log(limits.max) + 0.5]
    values = torch.tensor(
        [*sizes, limits.max * (1 - 99 * limits.eps), math.inf, math.nan], dtype=dtype
    )
    return torch.cat([values, -values])


def inputs(dtype):
    """Floats of every sign and exponent, more of ordinary size, and the zeros of sin and cos."""
    every_size = torch.randint(256, (2 * COUNT * dtype.itemsize,), dtype=torch.uint8).view(dtype)
    quarter_turns = (torch.arange(30_000).double() * torch.pi / 2).to(dtype)
    ordinary = torch.randn(2, COUNT, dtype=dtype) * torch.tensor([[1], [50]])
    return torch.cat([every_size, ordinary.flatten(), quarter_turns, special(dtype)])


def assert_within(units, got, exact):
    got, rounded = got.numpy(), exact.astype(got.numpy().dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    unit = np.spacing(np.nextafter(abs(rounded), 0))
    assert (abs(got - exact) / unit)[finite].max() <= units
    np.testing.assert_array_equal(np.signbit(got)[finite], np.signbit(rounded)[finite])


@each_dtype
@pytest.mark.parametrize("name", OF_ONE)
def test_a_function_is_within_three_units_in_the_last_place(name, dtype):
    x = inputs(dtype)
    function = getattr(np, OF_ONE[name]) if OF_ONE[name] else np.vectorize(getattr(math, name))
    exact = function(x.numpy().astype(WIDER[dtype] if OF_ONE[name] else np.float64))
    assert_within(3, compiled(lambda x: getattr(x, name)())(x), exact)


@each_dtype
@pytest.mark.parametrize("name", OF_TWO)
def test_a_function_of_two_is_too_and_a_remainder_is_exact(name, dtype):
    x, pairs = inputs(dtype), torch.cartesian_prod(special(dtype), special(dtype))
    x, y = torch.cat([x, pairs[:, 0]]), torch.cat([x.roll(7), pairs[:, 1]])
    exact = getattr(np, OF_TWO[name])(*(z.numpy().astype(WIDER[dtype]) for z in (x, y)))
    assert_within(0 if name == "fmod" else 3, compiled(getattr(torch, name))(x, y), exact)


@each_dtype
def test_a_result_does_not_depend_on_its_lane(dtype):
    def every_function(x):
        results = [getattr(x, name)() for name in OF_ONE]
        return torch.stack(
            results + [getattr(x, name)(x * 0 + 0.3) for name in OF_TWO]
        ).nan_to_num()

    run = compiled(every_function, dynamic=True)
    x = torch.rand(999, dtype=dtype) * 2
    x[::50] = 1e30  # these take another path through several functions
    whole = run(x)
    assert run(x[3:20]).equal(whole[:, 3:20])
    assert run(x[1::7]).equal(whole[:, 1::7])


@pytest.mark.parametrize(("exponent", "units"), [(4, 2), (5, 0.501), (7.0, 0.501), (32, 0.501)])
def test_a_whole_power_is_multiplied_out(exponent, units):
    x = inputs(torch.float32)
    exact = x.numpy().astype(np.float64) ** exponent
    assert_within(units, compiled(lambda x: x**exponent)(x), exact)


@each_dtype
def test_the_logarithm_of_a_power_of_the_base_is_whole(dtype):
    limits = torch.finfo(dtype)
    twos = range(int(math.log2(limits.tiny * limits.eps)), int(math.log2(limits.max)) - 1)
    tens = range(int(math.log10(limits.tiny)), int(math.log10(limits.max)) + 1)
    for function, exponents, powers in [
        (torch.log2, twos, [2.0**n for n in twos]),
        (torch.log10, tens, [float(f"1e{n}") for n in tens]),
    ]:
        assert compiled(function)(torch.tensor(powers, dtype=dtype)).tolist() == [*exponents]


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_integers_are_divided_and_converted_exactly_at_every_size(dtype):
    def results(x, y):
        return x // y, x % y, x.fmod(y), x.div(y, rounding_mode="trunc"), x.float(), x.double()

    limits = torch.iinfo(dtype)
    ends = [end + n for end in (-(2**31), 0, 2**31 - 1, 2**53, limits.max) for n in (-1, 0, 1)]
    values = torch.tensor([n for n in ends if limits.min <= n <= limits.max], dtype=dtype)
    x, y = torch.cartesian_prod(values, values[values != 0]).repeat_interleave(40, 0).T.contiguous()
    x[(x == limits.min) & (y == -1)] = 7  # eager traps there
    x, y = (torch.cat([z, torch.randint(1, 2**31 - 1, (9999,), dtype=dtype)]) for z in (x, y))
    y[-5000:] = -(y[-5000:] % 1000) - 1
    assert all(map(torch.equal, compiled(results)(x, y), results(x, y)))
