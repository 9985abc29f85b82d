"""Loops follow memory, and give the same results for any order of axes."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, agrees_on_each

from serried.torch import explain


def laid_out(order, *shape, dtype=torch.float32):
    """`order` lists the axes from the slowest in memory to the fastest."""
    x = torch.empty_permuted(shape, order, dtype=dtype).copy_(torch.randn(shape) * 9)
    return x.requires_grad_(dtype.is_floating_point)


def many_kinds(x, ids):
    return [
        x.sum(),
        x.amax(0),
        x.var((0, 2)),
        x.softmax(1),
        x.cumsum(2),
        torch.cat([x, x.exp2().clamp(max=9)], 1),
        F.pad(x, (1, 2, 0, 3)),
        x.index_select(1, ids),
        x.index_add(1, ids, x),
        x.flatten(1) + 1,
    ]


@pytest.mark.parametrize("order", [*itertools.permutations(range(3))][1:], ids=str)
def test_every_order_of_axes(order):
    agrees(many_kinds, laid_out(order, 9, 18, 21), torch.randint(18, (18,)))


def test_a_program_serves_strides_that_it_was_not_traced_for():
    def step(x):
        y = x * x
        return y, y.sum(0), y.sum(1)

    run = torch.compile(step, backend="serried", dynamic=True)
    x = torch.randn(70, 90, requires_grad=True)
    results = run(x)
    seeds = [torch.randn(90, 70).T, torch.randn(90, 2)[:, 0], torch.ones(()).expand(70)]
    got, wanted = (torch.autograd.grad(y, x, seeds) for y in (results, step(x)))
    torch.testing.assert_close(got, wanted)


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int16, torch.bfloat16, torch.float32, torch.int64], ids=str
)
def test_operands_that_disagree_are_transposed_in_tiles(dtype):
    def mixed(x, y):
        return x.t().contiguous(), torch.maximum(x, y), (x * y).sum(1), (x * y).sum(0)

    shapes = [(64, 48), (37, 101), (9, 8), (130, 3)]
    calls = [[laid_out(o, *shape, dtype=dtype) for o in ((0, 1), (1, 0))] for shape in shapes]
    agrees_on_each(mixed, calls, [None])


def test_what_no_order_of_loops_reads_well_is_copied_first():
    def function(x, ids):
        return x.flatten().exp2().cumsum(0), x[ids] * 2

    arguments = laid_out((1, 0), 300, 200), torch.randint(300, (400,))
    agrees_on_each(function, [arguments], [None])
    for place in (0, 1):
        assert any(
            "by 16" in one for one in schedules(lambda *a, k=place: function(*a)[k], *arguments)
        )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("dynamic", [False, True])
def test_several_rows_are_scanned_at_once(dynamic, dtype):
    def scans(x):
        return x.cumsum(-1), x.cummax(-1), x.logcumsumexp(-1), (1 + x / 99).cumprod(-1)

    calls = [[laid_out((0, 1, 2), *shape, dtype=dtype)] for shape in [(2, 19, 27), (3, 8, 8)]]
    agrees_on_each(scans, calls, [None], dynamic=dynamic)
    assert "tile 8 i0 by 8 row" in schedules(lambda x: x.cumsum(1), torch.ones(20, 30))[0]


def test_a_flipped_transpose():
    agrees(lambda x: (x.rot90().contiguous(), x.rot90(3).contiguous()), laid_out((0, 1), 50, 35))


def test_a_gradient_has_the_layout_of_its_input():
    x = laid_out((0, 2, 3, 1), 2, 16, 5, 6)
    y = torch.compile(lambda x: x[:, :, [0, 0, 3]].softmax(1), backend="serried")(x)
    assert torch.autograd.grad(y, x, torch.ones_like(y))[0].stride() == x.stride()


def schedules(function, *arguments):
    kernels = explain(function, *arguments).programs[0].kernels
    return [schedule for kernel in kernels for schedule in kernel.schedules]


def test_a_transposed_tensor_gets_the_loops_of_a_plain_one():
    x = torch.randn(300, 500)
    assert schedules(lambda x: x.exp().sum(1), x.T) == schedules(lambda x: x.exp().sum(0), x)
    (copy,) = schedules(torch.Tensor.contiguous, x.T)
    assert "tile 16 row by 16 i0" in copy


RUNS = "writes whole runs of memory"
COPIES = {
    "all": (lambda x, ids: x.clone(), True),
    "long parts of rows": (lambda x, ids: x[:, 1:, 3:-2].clone(), True),
    "short parts of rows": (lambda x, ids: x[..., :50].clone(), False),
    "every second": (lambda x, ids: x[..., ::2].clone(), False),
    "backwards": (lambda x, ids: x.flip(2), False),
    "gathered rows": (lambda x, ids: x[ids], True),
    "no rows": (lambda x, ids: torch.cat([x[ids[:0]], x]), True),
    "broadcast": (lambda x, ids: x[:1].expand_as(x).clone(), True),
    "zeros": (lambda x, ids: torch.zeros_like(x), True),
    "negative zeros": (lambda x, ids: torch.full_like(x, -0.0), False),
}


@pytest.mark.parametrize("name", COPIES)
def test_copies_move_whole_runs(name):
    function, has_runs = COPIES[name]
    x, ids = torch.randn(300, 3, 1100), torch.arange(-150, 300, 2)
    assert (RUNS in schedules(function, x, ids)) == has_runs
    compiled = torch.compile(function, backend="serried")
    for given in (x, x[:200, :2], x[1:, :, 5:], x.double(), x.half(), x > 0):
        places = ids.clamp(max=len(given) - 1)
        got, wanted = (f(given, places).contiguous() for f in (compiled, function))
        assert got.view(torch.uint8).equal(wanted.view(torch.uint8))
