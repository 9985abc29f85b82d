"""Ragged programs on awkward rows, and the rules of segment reductions and scatters."""

import pytest
import torch
from harness import agrees, agrees_on_each, compiled, floats, offsets_of, skewed_lengths
from programs import PROGRAMS
from samples import REDUCTIONS
from torch import tensor

from serried.torch import explain

aten = torch.ops.aten
INF, NAN = float("inf"), float("nan")


def awkward_lengths():
    return [
        skewed_lengths(90, 6),
        tensor([0, 0, 3, 0, 1, 0, 0]),
        tensor([2, 20_000, 0, 1]),
        torch.zeros(5, dtype=torch.int64),
        torch.ones(70, dtype=torch.int32),
        tensor([1]),
    ]


def gradient(function, x, *rest, seed=1):
    result = compiled(function)(x.requires_grad_(), *rest)
    return torch.autograd.grad(result, x, torch.full_like(result, seed))[0]


def assert_values(got, wanted):
    torch.testing.assert_close(
        got, tensor(wanted, dtype=got.dtype), atol=0, rtol=1e-6, equal_nan=True
    )


def reducer(how, **settings):
    return lambda x, offsets: torch.segment_reduce(x, how, offsets=offsets, **settings)


@pytest.mark.parametrize("name", PROGRAMS)
def test_benchmark_program(name):
    function, arguments = PROGRAMS[name](0.005)
    agrees(function, *arguments)


@pytest.mark.parametrize("tail", [(), (3,), (19,), (2, 8)], ids=str)
def test_segment_reductions(tail):
    def reduce(x, lengths):
        return [torch.segment_reduce(x, how, lengths=lengths) for how in REDUCTIONS[:4]]

    calls = [(floats(int(n.sum()), *tail), n) for n in awkward_lengths()]
    agrees_on_each(reduce, calls, dynamic=True)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("tail", [(), (19,)], ids=str)
def test_softmax_over_scattered_rows(tail, shuffled):
    def softmax(x, row, zeros):
        index = row.long()[(..., *[None] * len(tail))].expand_as(x)
        top = zeros.scatter_reduce(0, index, x.detach(), "amax", include_self=False)
        weight = (x - top[row]).exp()
        return weight / zeros.index_add(0, row, weight)[row]

    def arguments(lengths):
        row = torch.repeat_interleave(lengths)
        row = row[torch.randperm(len(row))] if shuffled else row
        return floats(len(row), *tail), row, torch.zeros(len(lengths), *tail)

    agrees_on_each(softmax, [*map(arguments, awkward_lengths())], dynamic=True)


@pytest.mark.parametrize("width", [0, 1, 7, 64])
def test_to_padded_and_back(width):
    def round_trip(x, lengths):
        table = aten._jagged_to_padded_dense_forward(x, [offsets_of(lengths)], [width], NAN)
        kept = offsets_of(lengths.clamp(max=width))
        return table, aten._padded_dense_to_jagged_forward(table + 1, [kept], None if width else 0)

    run = compiled(round_trip, dynamic=True)
    for lengths in awkward_lengths():
        x = torch.randn(int(lengths.sum()), 5)
        table, back = run(x, lengths)
        rows = x.split(lengths.tolist())
        assert back.equal(torch.cat([row[:width] + 1 for row in rows]))
        for row, padded in zip(rows, table, strict=True):
            assert padded[: len(row)].equal(row[:width])
            assert padded[len(row) :].isnan().all()


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("spelling", ["lengths", "offsets"])
def test_each_leading_position_has_its_own_rows(axis, spelling):
    def reduce(x, rows):
        return [torch.segment_reduce(x, how, axis=axis, **{spelling: rows}) for how in REDUCTIONS]

    lead = (3, 2)[:axis]
    lengths = torch.nn.functional.one_hot(torch.randint(4, (*lead, 9)), 5).sum(-2)
    offsets = torch.nn.functional.pad(lengths.cumsum(-1), (1, 0))
    agrees(reduce, floats(*lead, 9, 3), lengths if spelling == "lengths" else offsets)


def test_offsets_may_leave_elements_out():
    def reduce(x, offsets):
        return [reducer(how)(x.exp(), offsets) for how in REDUCTIONS]

    calls = [(floats(9, 3), tensor(offsets)) for offsets in ([2, 4, 4, 7], [9, 9], [0, 0, 0])]
    agrees_on_each(reduce, calls, dynamic=True)


def test_unsafe_lengths_may_fall_short():
    def reduce(x, lengths):
        return torch.segment_reduce(x, "sum", lengths=lengths, unsafe=True)

    assert_values(gradient(reduce, torch.ones(4), tensor([1, 2])), [1, 1, 1, 0])


def test_initial_seeds_every_row():
    def reduce(x, offsets):
        return [reducer(how, initial=0.5)(x, offsets) for how in REDUCTIONS]

    agrees(reduce, floats(7, 2), tensor([0, 3, 3, 7]))


def test_empty_rows():
    def reduce(x, offsets):
        return torch.cat([reducer(how)(x, offsets) for how in REDUCTIONS])

    assert_values(compiled(reduce)(torch.ones(2), tensor([1, 1])), [0, NAN, -INF, INF, 1])


@pytest.mark.parametrize("width", [1, 4, 16, 64, 100])
def test_a_batch_without_nodes(width):
    def pool(x, source, target, lengths):
        total = x.new_zeros(3, width).index_add(0, target, x[source])
        return total, torch.segment_reduce(x[source].exp(), "sum", lengths=lengths)

    nothing = torch.zeros(0, dtype=torch.int64)
    agrees(pool, floats(0, width), nothing, nothing, tensor([0, 0, 0]))


def test_no_columns_of_a_table_without_any():
    def pool(x, source, columns, lengths):
        return torch.segment_reduce(x[source][:, columns], "sum", lengths=lengths)

    nothing = torch.zeros(0, dtype=torch.int64)
    assert compiled(pool)(torch.ones(4, 0), tensor([3, 1, 2]), nothing, tensor([1, 2])).shape == (
        2,
        0,
    )


@pytest.mark.parametrize("tail", [(), (3,), (70,)], ids=str)
def test_rows_long_enough_for_threads_to_share(tail):
    def normalise(x, target, offsets):
        top = torch.segment_reduce(x.detach(), "max", offsets=offsets)
        total = x.new_zeros(5, *tail).index_add(0, target, x.exp())
        return top, (x.exp() / total[target] * len(x)).sin(), (x * total[target]).mean(0)

    count = 200_000 // (tail[0] if tail else 1) + 70_000 * (tail != (70,))
    target = (torch.rand(count) ** 40 * 5).long()
    offsets = tensor([3, count // 2, count // 2, count - 9, count - 2])
    x = floats(count, *tail, dtype=torch.float64)
    agrees(normalise, x, target, offsets)


def test_ties_share_a_gradient_of_either_sign():
    assert_values(gradient(reducer("max"), tensor([5.0, 5]), tensor([0, 2]), seed=-1), [-0.5, -0.5])


def test_gradient_of_a_product_does_not_divide():
    x = tensor([1e-30, 1e-30, 0, 3, 0, 0])
    assert_values(gradient(reducer("prod"), x, tensor([0, 2, 4, 6])), [1e-30, 1e-30, 3, 0, 0, 0])


def test_narrow_floats_accumulate_in_float32():
    def totals(ones, halves, index):
        zero = ones.new_zeros(1)
        return torch.cat(
            [
                reducer("sum")(ones, tensor([0, 1000])),
                zero.index_add(0, index, ones),
                zero.index_reduce(0, index, halves, "mean", include_self=False),
            ]
        )

    ones, halves = torch.ones(1000).bfloat16(), (torch.arange(1000) % 2).bfloat16()
    assert_values(compiled(totals)(ones, halves, torch.zeros(1000).long()), [1000, 1000, 0.5])


def test_gradient_of_a_product_at_zeros():
    x = tensor([0.0, 2, 3, 0, 0, 5])
    assert_values(gradient(reducer("prod"), x, tensor([0, 3, 6])), [6, 0, 0, 0, 0, 0])


def test_an_update_through_a_repeated_index_applies_once():
    def triple(y, index):
        y[index] += 2 * y[index]

    y = tensor([1.0, 2])
    compiled(triple)(y, tensor([1, 1, 1]))
    assert_values(y, [1, 6])


def test_the_last_assignment_stays():
    put = compiled(lambda index, x: torch.zeros(3).index_put((index,), x))
    assert_values(put(torch.arange(50_000) % 2, torch.arange(50_000.0)), [49_998, 49_999, 0])


def test_recomputed_extremes_find_their_winner():
    def largest(x, offsets):
        return reducer("max")((x * 1.1 + 0.3).sin().exp(), offsets)

    lengths = skewed_lengths(200, 9) + 1
    slopes = gradient(largest, torch.rand(int(lengths.sum()), 5), offsets_of(lengths))
    winners = torch.segment_reduce((slopes != 0).float(), "sum", lengths=lengths)
    assert winners.min() >= 1


def test_a_changed_index_is_grouped_anew():
    add = compiled(lambda index, x: torch.zeros(3, 4).index_add(0, index, x))
    index, x = tensor([0, 1]), torch.ones(2, 4)
    assert_values(add(index, x)[:, 0], [1, 1, 0])
    index.numpy()[0] = 2  # which no version counter sees
    assert_values(add(index, x)[:, 0], [0, 1, 1])


@pytest.mark.parametrize("how", ["sum", "amax"])
def test_a_scatter_of_single_values_is_shared_among_blocks(how):
    def binned(base, index, x):
        return base.scatter_reduce(0, index, x, how)

    def data(bins, count):
        return floats(bins), torch.randint(bins, (count,)), floats(count)

    calls = [data(5000, 70_000), data(70_000, 5000), data(2, 40_000), data(7, 0)]
    agrees_on_each(binned, calls, dynamic=True)
    forward, _ = explain(binned, *calls[0]).programs
    assert any(kernel.split_by for kernel in forward.kernels)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_a_short_row_leaves_its_neighbours_and_the_margins_alone(width):
    def summed(x, offsets):
        return torch.segment_reduce(x, "sum", offsets=offsets)

    offsets = offsets_of(skewed_lengths(9000, 3)) + 5
    agrees(summed, floats(int(offsets[-1]) + 3, width), offsets)
