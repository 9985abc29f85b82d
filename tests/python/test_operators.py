"""Every operator and its gradient, against eager PyTorch and against the interpreter."""

import itertools

import pytest
import torch
from harness import agrees, agrees_on_each, compiled, judge_of, outcome
from samples import ELEMENTWISE, SAMPLES, STRUCTURAL
from torch.utils._pytree import tree_map_only

from serried import _core
from serried.torch._devices.framework import DTYPES
from serried.torch._rules.rule import Call

NAN, INF = float("nan"), float("inf")
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 1e-3, 90.0, -90.0, INF, -INF, NAN]

# For the slowest tests, as each engine is traced anew.
on_each_engine = pytest.mark.parametrize(
    "codegen", [None, pytest.param("interpreter", marks=pytest.mark.full)]
)


def on_floats(change, arguments):
    def changed(x):
        if not x.is_floating_point():
            return x
        return change(x.detach()).requires_grad_(x.requires_grad)

    return tree_map_only(torch.Tensor, changed, arguments)


def strided(x):
    """The same values, with reversed axes, gaps and an offset."""
    axes = list(reversed(range(x.dim())))
    room = x.new_zeros([2 * size + 1 for size in x.permute(axes).shape])
    view = room[(slice(1, None, 2),) * x.dim()].permute(axes)
    return view.copy_(x.detach()).requires_grad_(x.requires_grad)


def with_nan(x):
    return x.masked_fill(torch.rand(x.shape) < 0.1, NAN)


def in_one_graph(functions):
    return lambda calls: [f(*arguments) for f, arguments in zip(functions, calls, strict=True)]


def works_eagerly(function, arguments):
    try:
        outcome(function, arguments)
    except (RuntimeError, TypeError, IndexError, NotImplementedError):
        return False
    return True


def test_every_operator_has_a_sample():
    assert {name for names in SAMPLES for name in names.split()} == set(_core.operator_names())


@pytest.mark.parametrize("names", SAMPLES)
def test_operator(names, monkeypatch):
    used, look_up = set(), Call.__getattr__
    monkeypatch.setattr(Call, "__getattr__", lambda c, name: used.add(name) or look_up(c, name))
    function, make = SAMPLES[names]
    agrees(function, *make(23, 19))
    assert used >= set(names.split())


@on_each_engine
@pytest.mark.parametrize("names", STRUCTURAL)
def test_sizes_strides_and_nan(names, codegen):
    function, make = STRUCTURAL[names]
    calls = [make(n, w) for n, w in [(37, 7), (0, 7), (1, 1), (300, 67)]]
    calls.append(tree_map_only(torch.Tensor, strided, make(37, 7)))
    calls.append(on_floats(with_nan, make(37, 7)))
    agrees_on_each(function, calls, [codegen], dynamic=True)


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (5, 67)])
def test_elementwise_sizes_and_strides(shape):
    functions, makers = zip(*ELEMENTWISE.values(), strict=True)
    calls = tree_map_only(torch.Tensor, strided, [make(*shape) for make in makers])
    agrees(in_one_graph(functions), calls)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_elementwise_at_special_values(dtype):
    pairs = torch.cartesian_prod(*[torch.tensor(SPECIAL, dtype=dtype)] * 2).T.contiguous()
    samples = [
        (function, (*pairs, pairs[0].flip(0))[: len(example)])
        for name, (function, make) in ELEMENTWISE.items()
        if (example := make(1, 1))[0].is_floating_point() and name != "cast"
    ]
    functions, calls = zip(*samples, strict=True)
    agrees(in_one_graph(functions), calls)


@on_each_engine
@pytest.mark.parametrize("family", [ELEMENTWISE, STRUCTURAL], ids=["elementwise", "structural"])
@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype != torch.float32], ids=str)
def test_dtype(family, dtype, codegen):
    def converted(x):
        if not x.is_floating_point():
            return x.to(dtype) if family is ELEMENTWISE else x
        values = x.detach() if dtype.is_floating_point else (x.detach() * 3).long()
        return values.to(dtype).requires_grad_(dtype.is_floating_point)

    samples = [
        (function, arguments)
        for function, make in family.values()
        if works_eagerly(function, arguments := tree_map_only(torch.Tensor, converted, make(9, 5)))
    ]
    functions, calls = zip(*samples, strict=True)
    assert len(functions) > 20
    agrees_on_each(in_one_graph(functions), [(calls,)], [codegen])


def test_promotion_and_broadcasting():
    def combine(pairs):
        return [(a + b, a * b, a < b, torch.where(a > 0, a, b)) for a, b in pairs]

    columns = [torch.randint(5, (3, 1)).to(dtype) for dtype in DTYPES]
    others = [torch.randint(5, shape).to(dtype) for dtype in DTYPES for shape in [(4,), ()]]
    pairs = [(a.clone(), b) for a, b in itertools.product(columns, [*others, True, 3, 2.5])]
    judge_of(combine, [pairs]).check(outcome(compiled(combine), [pairs]))


def test_casts_between_all_dtypes():
    values = torch.tensor([0, 1, 2.5, 3.7, 100, 127])
    agrees(lambda xs: [x.to(to) for x in xs for to in DTYPES], [values.to(d) for d in DTYPES])
