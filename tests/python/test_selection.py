"""Masks, and other sizes that depend on data."""

import copy

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, agrees_on_each, compiled, floats, skewed_lengths
from torch import tensor

import serried
from serried import _core
from serried.torch import explain
from serried.torch._internals.graph_breaks import graph_break_reasons


def assign(x, mask):
    y = x.clone()
    y[mask] = y[mask].exp() * 2
    y[~mask] += 1
    y[mask] = 0.5 * y[mask].sum(0)
    return y


def select_twice(x, mask):
    kept = x[mask]
    return kept[kept[:, 0] > 0].square().sum()


def labels(mask):
    """Positions below 5, but out of range wherever the mask is false."""
    position = torch.arange(len(mask))
    return torch.where(mask, position % 5, (position - 20) * 1000)


# On a matrix, and a mask of its rows.
NEVER_COMPACTED = {
    "sum": lambda x, mask: x[mask].sum(),
    "mean of rows": lambda x, mask: x[mask].tanh().mean(0),
    "variance": lambda x, mask: x[mask].detach().var(0, correction=0),
    "loss": lambda x, mask: ((x[mask][:, 0] - x[mask][:, 1:].sum(1)) ** 2).sum(),
    "elements": lambda x, mask: x[(x > 0) & mask[:, None]].log().sum(),
    "columns": lambda x, mask: x.T[:, mask].exp().sum(1),
    "masked_select": lambda x, mask: x.masked_select(mask[:, None]).sin().sum(),
    "through nonzero": lambda x, mask: x[mask.nonzero().squeeze(1)].sum(0),
    "twice": select_twice,
    "assignment": assign,
    "count": lambda x, mask: x * len(x[mask]),
    "cross entropy": lambda x, mask: F.cross_entropy(x[mask], labels(mask)[mask]),
    "a selected index": lambda x, mask: x[:, 0][labels(mask)[mask]].square().sum(),
    "a selected column": lambda x, mask: x[mask].gather(1, labels(mask)[mask][:, None]).sum(),
    "a selected divisor": lambda x, mask: (100 // mask.long()[mask]).sum(),
    "index_add": lambda x, mask: x[0, :5].index_add(0, labels(mask)[mask], x[mask].exp().sum(1)),
    "a maximum by group": lambda x, mask: (
        x[0]
        .detach()
        .scatter_reduce(0, labels(mask)[mask], x[:, 1].detach()[mask], "amax", include_self=False)
    ),
    "a histogram": lambda x, mask: labels(mask)[mask].bincount(x[:, 0].detach()[mask]).float(),
}
COMPACTED = {
    "rows": lambda x, mask: x[mask].exp(),
    "index_add of rows": lambda x, mask: x[:5].index_add(0, labels(mask)[mask], x[mask]),
    "with a reduction": lambda x, mask: x[mask] - x[mask].mean(0),
    "argwhere": lambda x, mask: torch.argwhere(mask[:, None] & (x > 0)),
    "where": lambda x, mask: x[torch.where(mask[:, None] & (x > 0))],
    "running total": lambda x, mask: x.index_put((mask,), x[mask].detach().cumsum(0)),
    "all but the last": lambda x, mask: x[mask][:-1] * 2,
    "head": lambda x, mask: x[: mask.sum().item()] * 2,
    "split": lambda x, mask: [
        y * 2 for y in x.split(torch.stack([mask.sum(), (~mask).sum()]).tolist())
    ],
    "a real number": lambda x, mask: x * (mask.double().mean().item() + 1),
    "one_hot": lambda x, mask: F.one_hot(mask.long()[mask], 3),
    "sorted": lambda x, mask: x[mask].sort(0)[0],
}


def masks(count):
    one = torch.arange(count) == count // 2
    return [torch.rand(count) < 0.4, one & False, one, one | True]


@pytest.mark.parametrize("name", [*NEVER_COMPACTED, *COMPACTED])
def test_nothing_one_or_everything_may_be_selected(name):
    calls = [(floats(count, 5), mask) for count in (41, 300) for mask in masks(count)]
    with torch._dynamo.config.patch(recompile_limit=2):  # at most one graph for each size
        agrees_on_each({**NEVER_COMPACTED, **COMPACTED}[name], calls, dynamic=True)


@pytest.mark.parametrize("name", NEVER_COMPACTED)
def test_wide_rows_that_are_not_selected_are_skipped(name):
    agrees_on_each(NEVER_COMPACTED[name], [(floats(41, 70), mask) for mask in masks(41)])


def test_tiles_that_select_nothing_skip_costly_work():
    def total(x, mask):
        return x[mask].atan().sum()

    x = floats(1000)
    agrees_on_each(total, [(x, torch.rand(1000) < share) for share in (0, 0.02, 0.5, 1)])
    report = str(explain(serried.torch.compile(total), x.detach(), x > 0))
    assert "branches" in report
    assert "compacts" not in report


def test_any_mask_runs_the_same_machine_code():
    x, run = floats(99, 5), compiled(lambda x, mask: (x[mask].erf(), x[~mask].mean()))
    counts = []
    for mask in masks(99):
        kept, mean = run(x, mask)
        (kept.sum() + mean).backward()
        counts.append(_core.compiled_routines())
    assert counts[0] == counts[-1]


@pytest.mark.parametrize("name", NEVER_COMPACTED)
def test_what_is_only_reduced_or_written_back_is_not_compacted(name):
    function = serried.torch.compile(NEVER_COMPACTED[name])
    explanation = explain(function, floats(41, 5), masks(41)[0])
    assert (explanation.fallbacks, explanation.graph_breaks) == ([], ())
    assert "a mask" not in str(explanation)


def test_compaction_keeps_order_across_threads():
    x = torch.randn(300_001)
    for share in (0.001, 0.5, 0.999):
        mask = torch.rand(len(x)) < share
        kept, back = compiled(lambda x, m: (x[m], x.masked_scatter(m, x)))(x, mask)
        assert kept.equal(x[mask])
        assert back.equal(x.masked_scatter(mask, x))


def test_what_is_not_selected_has_no_effect():
    x = tensor([4.0, -1, 0, float("nan"), 16], requires_grad=True)
    total = compiled(lambda x: x[x > 0].sqrt().sum())(x)
    assert (total, torch.autograd.grad(total, x)[0].tolist()) == (6, [0.25, 0, 0, 0, 0.125])
    look_up = compiled(lambda x, i: (x[i[i < 5]].sum(), (8 // i[i != 0]).sum()))
    assert look_up(x.detach(), tensor([0, 99, 4])) == (20, 2)


def test_a_selected_index_is_still_checked():
    total = compiled(
        lambda x, i: x.index_add(0, i[i != 99], x.new_ones(len(i))[i != 99]), dynamic=True
    )
    assert total(torch.zeros(2), tensor([99, 1, 1, *[99] * 20])).tolist() == [0, 2]
    assert total(torch.zeros(0), tensor([99, 99])).tolist() == []
    with pytest.raises(
        serried.IndexRangeError, match=r"index\[2\] = 7 .* count unselected elements"
    ):
        total(torch.zeros(2), tensor([99, 1, 7]))


@pytest.mark.parametrize("one_hot", [F.one_hot, lambda i: F.one_hot(i, num_classes=-1)])
def test_one_hot_finds_its_number_of_classes(one_hot):
    def encode(i):
        return one_hot(i) * 2

    run = serried.torch.compile(encode, fullgraph=True, options={"strict": True})
    for i in (tensor([1, 4]), tensor([0, 0]), tensor([[2], [1]])):
        assert run(i).equal(encode(i))
    with pytest.raises(serried.DataError, match=r"must be non-negative.*\s+at test_selection.py"):
        run(tensor([-1, -3]))
    assert explain(encode, tensor([1, 4])).graph_breaks[0].avoidable


def test_one_hot_with_a_class_count_is_left_to_dynamo():
    i = tensor([0, 2, 1, 2])
    run = serried.torch.compile(lambda i: F.one_hot(input=i, num_classes=len(i.unique())))
    assert run(i).equal(F.one_hot(i))


def test_rows_are_not_looked_up_for_what_is_not_selected():
    run = serried.torch.compile(lambda table, i, mask: table[i[mask]].softmax(1).sum(0))
    arguments = torch.randn(9, 5000), torch.randint(9, (1000,)), torch.arange(1000) < 10
    assert explain(run, *arguments).bytes_written < 1e6


def test_selection_follows_the_logical_order():
    x = torch.arange(6).reshape(3, 2).t()
    assert compiled(torch.masked_select)(x, tensor([True, False, True])).tolist() == [0, 4, 1, 5]


def test_sizes_that_differ_are_named_with_their_origins():
    def add(x):
        positive = x[x > 0]
        negative = x[x < 0]
        return positive + negative

    run, line = compiled(add), add.__code__.co_firstlineno
    with pytest.raises(serried.Error) as raised:
        run(tensor([1.0, 2, 3, -1, -2]))
    assert f"the 3 comes from index at test_selection.py:{line + 1}" in str(raised.value)
    assert f"the 2 comes from index at test_selection.py:{line + 2}" in str(raised.value)
    assert run(tensor([1.0, 2, 0, -1, -4])).tolist() == [0, -2]


@pytest.mark.parametrize(
    "holds", [lambda n: n <= 3, lambda n: n < 4, lambda n: n != 4, lambda n: (n < 4) | (n > 7)]
)
def test_pytorchs_assertions_run(holds):
    def checked(x):
        torch._check(holds(x.sum().item()))
        return x * 2

    run = compiled(checked)
    assert run(tensor([1, 2])).tolist() == [2, 4]
    with pytest.raises(RuntimeError, match="assertion failed"):
        run(tensor([2, 2]))


def test_no_kernel_runs_before_a_requirement_that_it_relies_on():
    def add(x, y):
        grown = y.exp()
        return grown + x[: (grown > 1).sum().item()].narrow(0, 0, len(y))

    for codegen in (None, "interpreter"):
        with pytest.raises(serried.Error, match=r"20000|slice needs"):
            compiled(add, dynamic=True, codegen=codegen)(torch.ones(4), torch.ones(20_000))


def test_dividing_by_a_size_of_zero():
    run = compiled(lambda x: x * (len(x) // len(x[x > 0])))
    assert run(tensor([1.0, -1])).tolist() == [2, -2]
    with pytest.raises(serried.Error, match="division by zero"):
        run(tensor([-1.0, -1]))


def test_a_selection_that_feeds_much_work_is_compacted():
    def pairs(x):
        return (x[x > 2][:, None] - x[x < -2]).abs().sum()

    agrees(pairs, floats(2000))
    assert str(explain(serried.torch.compile(pairs), torch.randn(2000))).count("compacts") == 2


def test_a_mask_that_is_larger_than_the_tensor():
    def select(x, mask):
        return x.masked_select(mask), x.masked_select(mask).sum()

    agrees_on_each(select, [(floats(n), torch.rand(9, n) < 0.8) for n in (5, 7)])


def test_a_mask_of_the_wrong_size_and_other_bad_contents():
    with pytest.raises(serried.Error, match="selects 3 elements, but the source has only 2"):
        compiled(torch.masked_scatter)(torch.ones(3), torch.ones(3) > 0, torch.ones(2))
    with pytest.raises(serried.DataError, match=r"bincount: .* negative, but input\[1\] = -2"):
        compiled(torch.bincount)(tensor([3, -2]))
    with pytest.raises(serried.Error, match=r"weights have length 2, but the input has length 3"):
        compiled(torch.bincount)(tensor([3, 2, 1]), tensor([1.0, 2.0]))
    with pytest.raises(RuntimeError, match=r"minlength must be at least 0, but is -1"):
        compiled(lambda x: torch.bincount(x, minlength=-1))(tensor([3, 2]))
    with pytest.raises(serried.DataError, match=r"negative, but lengths\[1\] = -2"):
        compiled(torch.repeat_interleave)(tensor([3, -2]))


@pytest.mark.parametrize("strict", [True, False])
def test_rows_over_sizes_that_depend_on_data(strict):
    def pool(x, lengths, index):
        # Without `strict`, the sizes come from a fallback.
        lengths = lengths if strict else lengths.gcd(lengths * 2)
        spread = x.repeat_interleave(lengths, 0)
        rows = (index if strict else index.gcd(index) + 1).max().item() + 1
        pooled = torch.segment_reduce(spread.sin(), "sum", lengths=lengths)
        return pooled, x.new_zeros(rows, 8).index_add(0, index, x)

    calls = [(floats(n, 8), skewed_lengths(n, 4), torch.randint(7, (n,))) for n in (20, 300)]
    agrees_on_each(pool, calls, strict=strict)


def test_the_inverse_of_unique_is_one_partition():
    def pool(keys, x):
        _, inverse, counts = keys.unique(return_inverse=True, return_counts=True)
        mean = x.new_zeros(len(counts), 8).index_add(0, inverse, x) / counts[:, None]
        return x - mean[inverse]

    arguments = torch.randint(-50, 50, (999,)), floats(999, 8)
    agrees(pool, *arguments)
    kernels = explain(serried.torch.compile(pool), *arguments).kernels
    assert sum(kernel.description.startswith("groups") for kernel in kernels) == 1


class Filter(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x[x[:, 0] > 0]).sum(0)


def test_compile_captures_for_its_own_function_alone():
    def breaks_in(function, x):
        before = len(graph_break_reasons)
        torch.testing.assert_close(function(x), module(x))
        return len(graph_break_reasons) - before

    x, module = torch.randn(9, 3), Filter(3, 2)
    fast = serried.torch.compile(module, options={"strict": True})
    assert breaks_in(fast, x) == 0
    assert list(fast.parameters()) == list(module.parameters())
    assert len(explain(fast, x).programs) == 2
    torch._dynamo.reset()
    assert breaks_in(copy.deepcopy(fast), x) == 0

    @serried.torch.compile(dynamic=True)
    def decorated(x):
        return module(x)

    assert breaks_in(decorated, x) == 0
    assert breaks_in(torch.compile(decorated.__wrapped__, backend="serried"), x) > 0
    assert not torch._dynamo.config.capture_scalar_outputs
