"""Functions that update an input which shares memory with another."""

import itertools

import pytest
import torch
from harness import compiled
from torch.testing import assert_close

from serried import NotCompiledError
from serried.torch import explain


def update_and_multiply(a, b):
    a.add_(1)
    return a * b


def update_both(a, b):
    a.mul_(2)
    b.add_(a.sum())
    return a + b


def update_through_data(a, b):
    b.data.add_(1)
    return a * b


PAIRS = {
    "unrelated": lambda z: (z[:4], z[4:8].clone()),
    "side by side": lambda z: (z[:4], z[4:8]),
    "shifted": lambda z: (z[:4], z[1:5]),
    "shifted further": lambda z: (z[5:9], z[2:6]),
    "by the last element": lambda z: (z[:4], z[3:7]),
    "interleaved": lambda z: (z[:8:2], z[1:9:2]),
    "corners": lambda z: (z.view(3, 3)[:2, :2], z.view(3, 3)[1:, 1:]),
    "detached": lambda z: (z[:4], z[:4].detach()),
    "of other storages": lambda z: (z[:4], torch.from_dlpack(z.detach()[2:6])),
    "of another dtype": lambda z: (z[:4], z.detach()[:4].view(torch.int32)),
}


def outcome(function, pair, trains=False):
    leaf = torch.arange(9.0, requires_grad=trains)
    whole = leaf * 1
    result = function(*PAIRS[pair](whole))
    if trains:
        (result.sum() + whole.sum()).backward()
    return result, whole, leaf.grad


@pytest.mark.parametrize("first", ["unrelated", "shifted"])
@pytest.mark.parametrize("function", [update_and_multiply, update_through_data])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_each_call_has_its_own_overlap(function, first, mode):
    run = compiled(function, strict=False)
    with mode():
        for pair in [first, *PAIRS]:
            assert_close(outcome(run, pair), outcome(function, pair), msg=pair)


@pytest.mark.parametrize("function", [update_and_multiply, update_both])
def test_gradients_pass_through_shared_memory(function):
    run = compiled(function, strict=False)
    for pair in itertools.islice(PAIRS, 8):
        assert_close(outcome(run, pair, True), outcome(function, pair, True), msg=pair)


def test_a_tensor_of_a_fixed_address_may_overlap():
    def story(how):
        whole = torch.arange(5.0)
        state = whole[:4]
        torch._dynamo.mark_static_address(state, guard=True)
        run = how(lambda b: update_and_multiply(state, b))
        return run(torch.ones(4)), run(whole[1:]), whole

    assert_close(story(lambda f: compiled(f, strict=False)), story(lambda f: f))


def test_the_values_of_nested_tensors_may_overlap():
    def story(function):
        whole, offsets = torch.arange(5.0)[:, None], torch.tensor([0, 1, 4])
        a, b = (torch.nested.nested_tensor_from_jagged(v, offsets) for v in (whole[:4], whole[1:]))
        return function(a, b).values(), whole

    def scale(a, b):
        return a.mul_(2) * b

    assert_close(story(compiled(scale, strict=False)), story(scale))


def test_inputs_that_lie_apart_or_are_only_read_are_compiled():
    assert_close(
        outcome(compiled(update_both), "side by side"), outcome(update_both, "side by side")
    )
    z = torch.arange(5.0)
    run = compiled(lambda total, a, b: total.add_(a * b))
    assert run(torch.ones(4), z[:4], z[1:]).tolist() == [1, 3, 7, 13]


def test_an_overlap_is_never_silent():
    z = torch.arange(5.0)
    report = explain(update_and_multiply, z[:4], z[1:])
    assert [program.name for program in report.programs] == ["uncompiled"]
    assert "shares memory" in report.fallbacks[0].reason
    run = compiled(update_and_multiply)
    for _ in range(2):
        with pytest.raises(NotCompiledError, match="shares memory"):
            run(z[:4], z[1:])
