"""The judge accepts what rounding explains, and nothing else."""

import pytest
import torch
import torch.nn.functional as F
from harness import assert_close, floats, judge_of, outcome
from rounding import FORMATS, OtherRounding
from torch import tensor

INF, NAN = float("inf"), float("nan")

each_scale = pytest.mark.parametrize("scale", [1e-30, 1, 1e30])


def accepts(right, other, *arguments):
    try:
        judge_of(right, arguments).check(outcome(other, arguments))
    except AssertionError:
        return False
    return True


def scaled(scale, *shape):
    return (torch.randn(shape) * scale).requires_grad_()


def with_gradient_times(factor, x):
    return x.detach() + (x - x.detach()) * factor


@each_scale
def test_a_sum_may_take_any_order_but_needs_every_term(scale):
    x = scaled(scale, 2000, 50)
    assert accepts(lambda x: x.sum(0), lambda x: sum(x.flip(0)), x)
    assert not accepts(lambda x: x.sum(0), lambda x: x[1:].sum(0), x.detach())


@each_scale
def test_a_sum_that_cancels_is_judged_by_its_terms(scale):
    x = scaled(scale, 40, 1000).detach()
    x = torch.cat([x, -x])
    assert accepts(lambda x: x.sum(0), lambda x: sum(x), x)
    assert not accepts(lambda x: x.sum(0), lambda x: x.sum(0) + scale * 1e-3, x)


@each_scale
def test_a_slight_error_in_a_value_or_a_gradient(scale):
    x = scaled(scale, 100)
    assert accepts(lambda x: x / 3, lambda x: x * (1 / 3), x)
    assert not accepts(lambda x: x / 3, lambda x: x / 3.00003, x.detach())
    assert not accepts(lambda x: x / 3, lambda x: with_gradient_times(1.00001, x) / 3, x)


@pytest.mark.parametrize(
    ("dtype", "error"), [(torch.float64, 1e-13), (torch.float16, 1e-2), (torch.bfloat16, 0.08)]
)
def test_each_dtype_has_its_own_precision(dtype, error):
    x = floats(100, dtype=dtype)
    assert accepts(lambda x: x / 3 * 7, lambda x: (x.double() * 7 / 3).to(dtype), x)
    assert not accepts(lambda x: x / 3, lambda x: x * ((1 + error) / 3), x)


def test_a_large_value_does_not_excuse_a_small_one():
    assert not accepts(lambda x: x * 3, lambda x: x * tensor([3, 3.001]), tensor([1e9, 0.7]))


def test_more_accuracy_than_eager_is_no_fault_but_less_is():
    x = torch.randn(20, 100) + 1000

    def naive(x):
        return (x * x).mean(1) - x.mean(1) ** 2

    assert accepts(naive, lambda x: x.var(1, correction=0), x)
    assert not accepts(lambda x: x.var(1, correction=0), naive, x)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_result_in_range_must_not_leave_it_on_the_way(scale):
    x = scaled(scale, 9).detach()
    assert not accepts(torch.std, lambda x: x.var().sqrt(), x)
    assert accepts(lambda x: x.var().sqrt(), torch.std, x)


def test_where_eager_overflows_rounding_is_judged_in_float64():
    x = scaled(1e25, 30).detach()

    def right(x):
        return (x * x).sqrt() - x.abs() * 0.999

    assert accepts(right, lambda x: x.abs() - x.abs() * 0.999, x)
    assert not accepts(right, lambda x: x.abs() - x.abs() * 0.9989, x)


def test_a_constant_row_is_not_excused_by_its_condition():
    def normalise(x):
        return F.layer_norm(x, (7,))

    assert not accepts(normalise, lambda x: normalise(x) + 1e-3, torch.full((7,), 101325.1))


def test_ties_and_steps_stay_where_they_are():
    x = (torch.randint(3, (50,)) * 0.7).requires_grad_()
    assert not accepts(lambda x: x.exp().amax(), lambda x: x.exp().max(0)[0], x)
    assert not accepts(torch.round, lambda x: (x + 0.5).floor(), tensor([0.1, 2.5]))


def test_random_draws_excuse_nothing():
    judge = judge_of(lambda x: x + torch.rand(x.shape), [x := torch.randn(50)])
    draws = torch.rand(50)
    judge.check([x + draws, x])
    with pytest.raises(AssertionError, match="result 0 has 50 of 50 values wrong"):
        judge.check([x + draws + 1e-3, x])


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        *((tensor(a), tensor(b)) for a in (1.0, INF, NAN) for b in (0.0, -INF, 3e38)),
        (tensor(1.0), tensor(NAN)),
        (tensor(INF), tensor(NAN)),
        (tensor(0.0), tensor(1e-30)),
        (tensor(1.0), tensor(1.0).double()),
        (tensor(1.0), tensor([1.0])),
        (tensor(1j), tensor(-1j)),
        (tensor(2**40), tensor(2**40 + 1)),
        (tensor(1), 1),
        (1, 2),
        (1, True),
    ],
    ids=str,
)
def test_special_values_integers_dtypes_and_shapes_must_match(right, wrong):
    assert accepts(lambda: right, lambda: right)
    assert not accepts(lambda: right, lambda: wrong)
    with pytest.raises(AssertionError):
        assert_close([wrong], [right])


def test_results_and_updates_must_all_be_there():
    x = torch.randn(3)
    assert not accepts(lambda x: (x, x), lambda x: x, x)
    assert not accepts(lambda x: x.mul_(2), lambda x: x * 2, x)


@each_scale
def test_results_alone_are_judged_by_their_largest(scale):
    wanted = tensor([1.0, 0]) * scale
    assert_close([wanted + scale * 1e-6], [wanted])
    with pytest.raises(AssertionError):
        assert_close([wanted + scale * 1e-5], [wanted])


@pytest.mark.parametrize("dtype", FORMATS, ids=str)
def test_other_rounding_keeps_order_and_is_applied_once(dtype):
    x, rounded = torch.rand(5000, dtype=dtype).sort().values, OtherRounding(1).rounded
    assert not rounded(x).equal(x)
    assert (rounded(x).diff() >= 0).all()
    assert rounded(rounded(x)).equal(rounded(x))


def test_a_mean_may_miss_the_term_that_it_equals():
    x = (
        torch.arange(-4.0, 5)[:, None] + tensor([-1.0, 0, 1]) * torch.arange(1, 10)[:, None]
    ) * 1e18
    centred = lambda x: x - x.mean(1, keepdim=True)  # noqa: E731
    assert accepts(centred, lambda x: x - x.mean(1, keepdim=True) * (1 + 2**-23), x)
    assert not accepts(centred, lambda x: x - x.mean(1, keepdim=True) * (1 + 2**-16), x)
