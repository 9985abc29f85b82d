"""Functions that update an input which shares memory with another."""

import itertools
import random
from collections import Counter

import pytest
import torch
from harness import compiled
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from serried import NotCompiledError
from serried.torch import explain
from serried.torch._analysis.overlap import any_overlap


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


UPDATES = [
    lambda x: x.add_(100),
    lambda x: x.data.add_(100),
    lambda x: torch.nn.functional.batch_norm(torch.ones(3, 4), x, torch.ones(4), training=True),
]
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


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize(
    "view", [lambda z: z.unfold(0, 4, 2), lambda z: z[:4].expand(2, 4)], ids=["windows", "expanded"]
)
def test_an_updated_input_may_overlap_itself(view, update):
    def function(x):
        update(x[0])
        return x * 1

    def story(run):
        whole = torch.arange(6.0)
        return run(view(whole)), whole

    assert_close(story(compiled(function, strict=False)), story(function))


@pytest.mark.parametrize(
    "read",
    [
        lambda a, b: a.as_strided((6,), (1,)),
        lambda a, b: torch.as_strided(b, (2,), (1,), 4),
        lambda a, b: checkpoint(lambda t: t.as_strided((6,), (1,)) * 1, a, use_reentrant=False),
    ],
)
@pytest.mark.parametrize("update", UPDATES)
def test_as_strided_reads_updates_around_an_input(read, update):
    def function(a, b):
        update(b)
        return read(a, b) * 2

    run = compiled(function, strict=False)
    assert_close(outcome(run, "side by side"), outcome(function, "side by side"))


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("way", ["traced", "checkpointed", "hidden from Dynamo"])
def test_a_state_that_only_the_backward_pass_updates_may_overlap(update, way):
    class Counted(torch.autograd.Function):
        @staticmethod
        def forward(context, x, count, scale):
            context.count, context.scale = count, scale
            return x * 1

        @staticmethod
        def backward(context, gradient):
            update(context.count)
            return gradient * context.scale, None, None

    def story(run):
        x, whole = torch.ones(4, requires_grad=True), torch.arange(5.0)
        run(x, whole[:4], whole[1:]).sum().backward()
        return x.grad, whole

    def apply(*arguments):
        return Counted.apply(*arguments)

    def function(*arguments):
        if way == "checkpointed":
            return checkpoint(apply, *arguments, use_reentrant=False)
        return apply(*arguments)

    if way == "hidden from Dynamo":
        torch.compiler.allow_in_graph(apply)
    assert_close(story(compiled(function, strict=False)), story(function))


@pytest.mark.parametrize(
    "update",
    [
        lambda a, b: a.add_(1) * b,
        lambda a, b: a.add_(1) * b.as_strided((4,), (1,), 0),
        lambda a, b: a.expand(2, 4)[0].add_(1) * b,
    ],
    ids=["overlap", "as_strided", "expand"],
)
def test_a_graph_that_runs_eagerly_repeats_the_draws_of_a_checkpoint(update):
    def inner(x):
        return checkpoint(torch.nn.functional.dropout, x, use_reentrant=False) * x

    def function(x, a, b):
        return checkpoint(inner, x, use_reentrant=False).sum() + update(a, b).sum()

    def story(run):
        torch.manual_seed(0)
        x = torch.ones(64, requires_grad=True)
        total = run(x, *PAIRS["shifted"](torch.arange(9.0)))
        return total, torch.autograd.grad(total, x)

    assert_close(story(compiled(function, strict=False)), story(function))


@pytest.mark.parametrize("pair", ["side by side", "interleaved"])
def test_inputs_that_lie_apart_are_compiled(pair):
    assert_close(outcome(compiled(update_both), pair), outcome(update_both, pair))


def test_inputs_that_are_only_read_may_overlap():
    z = torch.arange(9.0)
    run = compiled(lambda total, a, b: total.add_(a * b))
    assert run(z[5:], z[:4], z[1:5]).tolist() == [5, 8, 13, 20]


def test_no_overlap_is_missed_and_few_are_imagined():
    draw, whole = random.Random(0), torch.arange(120)

    def view():
        x = whole.view(draw.choice([(4, 5, 6), (4, 6, 5), (2, 10, 6)]))
        for axis, size in enumerate(x.shape):
            start = draw.randrange(size)
            part = slice(start, draw.randint(start, size) + 1, draw.choice([1, 1, 2]))
            x = x[(slice(None),) * axis + (part,)]
        return x.permute(draw.sample(range(3), 3))

    pairs = [(view(), view()) for _ in range(3000)]
    meet = [bool({*a.flatten().tolist()} & {*b.flatten().tolist()}) for a, b in pairs]
    verdicts = Counter(zip(meet, (any_overlap(pair, {0}) for pair in pairs), strict=True))
    assert verdicts[True, False] == 0
    assert verdicts[True, True] > 100
    assert verdicts[False, True] < verdicts[False, False] / 5


def test_an_overlap_is_never_silent():
    z = torch.arange(5.0)
    report = explain(update_and_multiply, z[:4], z[1:])
    assert [program.name for program in report.programs] == ["uncompiled"]
    assert "shares memory" in report.fallbacks[0].reason
    run = compiled(update_and_multiply)
    for _ in range(2):
        with pytest.raises(NotCompiledError, match="shares memory"):
            run(z[:4], z[1:])


SCALE, LAYER = torch.tensor([2.0, 3.0]), torch.nn.Linear(2, 2)


@pytest.mark.parametrize(
    ("function", "first", "second"),
    [
        (lambda x: SCALE + 2 * x, SCALE, torch.ones(2)),
        (lambda x: 2 * x + SCALE, SCALE, torch.ones(2)),
        (lambda layer: layer(LAYER(torch.ones(2))), LAYER, torch.nn.Linear(2, 2)),
        (lambda layer: LAYER(layer(torch.ones(2))), LAYER, torch.nn.Linear(2, 2)),
    ],
)
def test_a_global_that_was_once_an_argument_too(function, first, second):
    fast = compiled(function)
    for argument in (first, second, first):
        assert_close(fast(argument), function(argument))
