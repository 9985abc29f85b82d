"""Programs that PyTorch traces wrongly, or not at all, with sizes and integers from data."""

import math

import harness
import pytest
import torch
from torch import tensor
from torch.testing import assert_close

import serried.torch
from serried.torch import explain

MANY, ONE, NONE = [1.0, 2, 3, -4], [-1.0, 2, -3, -4], [-1.0, -2, -3, -4]


def outcome(function, values):
    x = tensor(values, requires_grad=True)
    y = function(x)
    seed = torch.arange(1.0, y.numel() + 1).view(y.shape)
    return y, torch.autograd.grad(y, x, seed)


def like_eager(function, *inputs):
    fast = serried.torch.compile(function)
    for values in inputs:
        assert_close(outcome(fast, values), outcome(function, values))
    return fast


def breaks_of(fast, values):
    return explain(fast, tensor(values, requires_grad=True)).graph_breaks


SQUEEZES = {
    "every axis": lambda x: x[(x > 0).nonzero().squeeze()] * 2,
    "one axis": lambda x: x[x > 0].squeeze(-1) * 2,
    "several axes": lambda x: x[x > 0][:, None].squeeze((0, 1)) * 2,
    "a count": lambda x: x.sum().expand((x > 0).sum().item(), 2).squeeze().sum(0),
}


@pytest.mark.parametrize("name", SQUEEZES)
def test_a_squeeze_of_a_size_that_turns_out_to_be_one(name):
    fast = like_eager(SQUEEZES[name], MANY, ONE, NONE, ONE)
    assert breaks_of(fast, MANY) == ()


def test_explain_says_why_a_call_ran_again():
    (found,) = breaks_of(serried.torch.compile(SQUEEZES["one axis"]), ONE)
    assert found.location == f"test_capture.py:{SQUEEZES['one axis'].__code__.co_firstlineno}"
    assert "squeeze" in found.reason


def test_a_full_graph_refuses_to_squeeze_a_size_of_one():
    fast = torch.compile(SQUEEZES["every axis"], backend="serried", fullgraph=True)
    assert fast(tensor(MANY)).tolist() == [2, 4, 6]
    with pytest.raises(serried.Error, match=r"squeeze.*without fullgraph"):
        fast(tensor(ONE))


def test_a_squeeze_of_another_axis_assumes_nothing():
    fast = serried.torch.compile(lambda x: (x > 0).nonzero().squeeze(1), fullgraph=True)
    assert fast(tensor(ONE)).tolist() == [1]


def assigned(x):
    y = x.clone()
    y[x > -9] = x[x > 0]
    return y


BROADCASTS = {
    "against a fixed size": lambda x: x[x > 0] * x,
    "against a size from data": lambda x: x[x > 0] * x[x > -9],
    "where": lambda x: torch.where(x < 2, x[x > 0], x),
    "expand": lambda x: x[x > 0].expand(4) * 2,
    "a view as the result": lambda x: x[x > 0].expand(4),
    "assignment": assigned,
}


@pytest.mark.parametrize("name", BROADCASTS)
def test_a_broadcast_of_a_size_that_turns_out_to_be_one(name):
    like_eager(BROADCASTS[name], [1.0, 2, 3, 4], ONE)


def test_a_full_graph_refuses_to_broadcast_a_size_of_one():
    fast = serried.torch.compile(BROADCASTS["against a size from data"], fullgraph=True)
    with pytest.raises(serried.Error, match=r"the 1 comes from index at test_capture.py"):
        fast(tensor(ONE))


def test_sizes_that_do_not_broadcast_are_still_an_error():
    fast = serried.torch.compile(BROADCASTS["against a size from data"])
    with pytest.raises(serried.Error, match=r"the 3 comes from index at test_capture.py"):
        fast(tensor(MANY))
    assert fast(tensor(ONE)).tolist() == [-2, 4, -6, -8]


def test_a_call_that_runs_again_raises_the_programs_own_error():
    def checked(x):
        if x[x > 0].squeeze().sum() < 5:
            raise NotImplementedError("too small")
        return x

    with pytest.raises(NotImplementedError, match="too small"):
        serried.torch.compile(checked)(tensor(ONE))


def test_a_call_that_runs_again_has_its_effects_once():
    def run(compile_):
        log, count = [], torch.zeros(1)

        @compile_
        def step(x, /, *rest, scale=2, **named):
            log.append("before")
            print(end="")
            count.add_(1)
            log.append("after")
            noise = torch.rand(4)
            return (lambda: x[x > 0] * noise * scale)() + rest[0] + named["shift"]

        torch.manual_seed(0)
        return log, (step(tensor(ONE), 3, shift=4), count, torch.rand(1))

    got, wanted = run(serried.torch.compile), run(lambda function: function)
    assert got[0] == wanted[0]
    assert_close(got[1], wanted[1])


def test_every_kind_of_parameter_reaches_a_call_that_runs_again():
    def shifted(x, /, y, *rest, scale=2, **named):
        return (lambda: x[x > 0] * y * scale)() + rest[0] + named["shift"]

    fast = serried.torch.compile(shifted)
    assert fast(tensor(ONE), tensor([1.0, 2]), 3, scale=5, shift=4).tolist() == [17, 27]


def test_a_module_runs_again_with_its_statistics_updated_once():
    class Normed(torch.nn.BatchNorm1d):
        def forward(self, x):
            return super().forward(x[:, None])[x > 0].squeeze()

    module, twin = Normed(1), Normed(1)
    assert_close(outcome(serried.torch.compile(twin), ONE), outcome(module, ONE))
    assert_close(twin.state_dict(), module.state_dict())


@pytest.mark.parametrize("kept", [1, 2])
def test_an_input_that_overlaps_another_is_updated_once(kept):
    def function(a, b, mask):
        a.add_(1)
        return b[mask].squeeze() * 2

    def story(run):
        whole = torch.arange(5.0)
        return run(whole[:4], whole[1:], torch.arange(4) < kept), whole

    assert_close(story(serried.torch.compile(function)), story(function))


def in_a_loop(x):
    for least in (0, 1):
        x = x + x[x > least].cumsum(0).sum()
    return x


UNTRACEABLE = {
    "variance": lambda x: x[x > -3.5].var(),
    "product": lambda x: x[x > 0].prod(),
    "scan": lambda x: x[x > 0].cumsum(0),
    "position": lambda x: x[None][:, (x > 0).sum().item() - 1],
    "bytes as a mask": lambda x: x[(x > 0).byte()],
    "branch": lambda x: x * 2 if len(x[x > 0]) > 1 else x,
    "squeeze in place": lambda x: (x[x > 0] * 2).squeeze_(),
    "loop": in_a_loop,
}


@pytest.mark.filterwarnings("ignore:indexing with dtype torch.uint8")
@pytest.mark.parametrize("name", UNTRACEABLE)
def test_what_pytorch_cannot_trace_whole(name):
    assert breaks_of(like_eager(UNTRACEABLE[name], MANY, ONE), MANY)


def test_the_variance_of_one_selected_row_is_nan():
    fast = like_eager(lambda x: x[x > 0][:, None].var(0), MANY)
    value, (gradient,) = outcome(fast, ONE)
    assert_close(
        (value, gradient), (tensor([math.nan]), tensor([0, math.nan, 0, 0])), equal_nan=True
    )


def test_only_the_size_at_fault_ends_the_graph():
    def both(x):
        total = x[x < 0].sum()
        return x[x > 0].cumsum(0) + total

    (found,) = breaks_of(like_eager(both, MANY), MANY)
    assert found.location == f"test_capture.py:{both.__code__.co_firstlineno + 2}"
    assert "PyTorch cannot trace" in found.reason


def test_strict_still_refuses_a_fallback():
    fast = serried.torch.compile(lambda x: x[x > 0].lgamma(), options={"strict": True})
    with pytest.raises(RuntimeError, match="lgamma is not compiled"):
        fast(tensor(MANY))


ARITHMETIC = {
    "remainder": lambda n: (n * 6364136223846793005 + 1) % 1000,
    "quotient": lambda n: -n * n * n // 2**62,
    "bits": lambda n: (n * n * n) >> 62 & 255,
    "a constant beyond 64 bits": lambda n: (n - 9) % 2**64 % 1000,
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_integers_have_no_limit(name):
    formula, x = ARITHMETIC[name], torch.zeros((), dtype=torch.int64)
    of_data = serried.torch.compile(lambda x, n: x + formula(n.item()))
    of_argument = torch.compile(lambda x, n: x + formula(n), backend="serried", fullgraph=True)
    for n in (0, 1, -1, 3, 2**31 + 5, -(2**30) - 7):
        assert [of_data(x, tensor(n)), of_argument(x, n)] == [formula(n)] * 2


def test_a_product_with_a_size_has_no_limit():
    formula = ARITHMETIC["remainder"]
    fast = torch.compile(lambda x: x + formula(len(x)), backend="serried", dynamic=True)
    assert fast(torch.zeros(3)).tolist() == [formula(3)] * 3


def test_integers_beyond_64_bits_are_explained_or_refused():
    def cubed(x):
        return x + x.sum().item() ** 3 % 1000

    fast = serried.torch.compile(cubed, fullgraph=True, options={"strict": True})
    assert fast(tensor([11])).tolist() == [342]
    with pytest.raises(serried.Error, match="does not fit in 64 bits"):
        fast(tensor([2**40]))
    assert "64 bits" in explain(fast, tensor([2**40])).graph_breaks[0].reason

    def wrapped(x):
        return x + (x.sum().item() - 9) % 2**64 % 1000

    (fallback, *_) = explain(serried.torch.compile(wrapped), tensor([1])).fallbacks
    assert "64 bits" in fallback.reason
    with pytest.raises(RuntimeError, match="beyond 64 bits"):
        serried.torch.compile(wrapped, options={"strict": True})(tensor([1]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x[: n.item()] * x,
        lambda x, n: torch.ones(n.item(), 2).squeeze() * x[0],
        lambda x, n: x[: n.item()].squeeze() * 2,
        lambda x, n: x.view(n.item() * 2 - 3, 2) * 2,
    ],
)
@pytest.mark.parametrize("trains", [False, True])
def test_the_item_of_an_input(function, trains):
    fast = serried.torch.compile(function, fullgraph=True)
    for n in (3, 1):
        arguments = torch.randn(3, 2, requires_grad=trains), torch.tensor(n)
        torch.testing.assert_close(*(harness.outcome(f, arguments) for f in (fast, function)))


def test_the_item_of_an_input_may_change_without_a_new_trace():
    fast = serried.torch.compile(lambda x, n: x[: n.item()].exp().sum(0), fullgraph=True)
    x = torch.randn(9, 2, requires_grad=True)
    fast(x, torch.tensor(3))
    with torch.compiler.set_stance("fail_on_recompile"):
        (gradient,) = torch.autograd.grad(fast(x, torch.tensor(5)).sum(), x)
    torch.testing.assert_close(gradient, x.exp() * (torch.arange(9) < 5)[:, None])


@pytest.mark.parametrize(
    "write",
    [
        lambda y: y[:, 0].contiguous().zero_(),
        lambda y: y.t().reshape(-1).mul_(2),
        lambda y: (y[:, 0].contiguous(), y.zero_())[0],
        lambda y: y.expand(1, -1, -1).mul_(2).squeeze(),
    ],
)
def test_a_write_where_a_size_of_one_makes_a_view(write):
    def function(x, mask):
        y = x[mask]
        return y, write(y) * 1

    fast, x = serried.torch.compile(function), torch.randn(3, 2)
    for mask in ([True, False, True], [False, True, False]):
        torch.testing.assert_close(fast(x, torch.tensor(mask)), function(x, torch.tensor(mask)))


@pytest.mark.parametrize("dynamic", [None, True])
def test_sizes_that_follow_from_the_item_of_an_input(dynamic):
    def function(x, index, n):
        totals = x.new_zeros(n.item(), 2).index_add(0, index, x)
        return totals.exp(), torch.ones(2 * n.item() + 1, 2) * x[0], x[:n].sin() * n.item()

    fast = serried.torch.compile(function, fullgraph=True, dynamic=dynamic)
    for n in (3, 4, 1):
        arguments = torch.randn(5, 2, requires_grad=True), torch.randint(n, (5,)), torch.tensor(n)
        harness.judge_of(function, arguments).check(harness.outcome(fast, arguments))


def test_an_asserted_bool_from_data_is_checked_in_each_call():
    def positive(x):
        torch._check((x.sum() > 0).item())
        return x * 2

    fast = serried.torch.compile(positive, fullgraph=True)
    assert fast(torch.ones(3)).tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="assertion failed"):
        fast(-torch.ones(3))
