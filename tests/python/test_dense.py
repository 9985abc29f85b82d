"""Reductions, sorts and windows on dense tensors, at their edges."""

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, agrees_on_each, compiled, floats
from torch import tensor

import serried
from serried.torch import explain

INF, NAN = float("inf"), float("nan")


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((1 << 26,), 0),
        ((2, 1 << 25), 1),
        ((16, 1 << 22), 1),
        ((20, 1 << 20, 4), 1),
        ((1 << 15, 4096), 0),
    ],
    ids=str,
)
def test_long_sums_do_not_drift(shape, axis, dynamic):
    mean = compiled(lambda x: x.mean(axis), dynamic=dynamic)(tensor(0.1).expand(shape))
    torch.testing.assert_close(mean, torch.full_like(mean, 0.1), rtol=2e-5, atol=0)


@pytest.mark.parametrize("codegen", ["llvm", "halide", "interpreter"])
@pytest.mark.parametrize("shape", [(1 << 20,), (1 << 15, 4, 2, 3)], ids=str)
def test_long_sums_of_float64_do_not_drift(shape, codegen):
    mean = compiled(torch.mean, codegen=codegen)(torch.full(shape, 0.1, dtype=torch.float64))
    assert mean.item() == pytest.approx(0.1, rel=5e-14, abs=0)


@pytest.mark.parametrize(
    "total",
    [
        lambda x, y: x.sum(),
        lambda x, y: x.sum(0),
        lambda x, y: x.view(-1, 200, 64).sum(1),
        lambda x, y: (x[:, :16, None] * y[:, None, :16]).sum(0),
    ],
)
@pytest.mark.parametrize("offset", [0, 1000])
def test_a_sum_has_at_most_four_times_eagers_error(total, offset):
    errors = torch.zeros(2, dtype=torch.float64)
    run = compiled(total)
    for _ in range(8):
        x, y = torch.randn(2, 20_000, 64) + offset
        exact = total(x.double(), y.double())
        errors += torch.stack([(f(x, y) - exact).square().sum() for f in (run, total)])
    assert errors[0].sqrt() <= 4 * errors[1].sqrt()


def test_a_long_segment_does_not_drift():
    count = 1 << 25
    run = compiled(lambda x, offsets: torch.segment_reduce(x, "mean", offsets=offsets))
    mean = run(tensor(0.1).expand(count, 4), tensor([0, 5, count]))
    torch.testing.assert_close(mean, torch.full((2, 4), 0.1), rtol=5e-5, atol=0)


def test_variance_is_stable_on_a_large_mean():
    x = torch.randn(4, 100_000) + 1e6
    got = compiled(lambda x: (x.var(), x.var(1), x[:, :50].var(1)))(x)
    wide = x.double()
    wanted = wide.var(), wide.var(1), wide[:, :50].var(1)
    torch.testing.assert_close(got, wanted, rtol=1e-5, atol=0, check_dtype=False)


def tall_tables():
    rows = 300_001
    middle = (torch.arange(rows)[:, None] - rows // 2).abs() <= rows // 16
    middle_apart = torch.randn(rows, 2) + 1e4 * middle
    infinite = torch.randn(rows, 2).index_put((tensor([-1]), tensor([0])), tensor(INF))
    sorted_values = torch.randn(rows, 2).sort(0).values + 1e5
    return [middle_apart, infinite, sorted_values, torch.randn(3, 2), torch.ones(0, 2)]


@pytest.mark.filterwarnings("ignore:var")
def test_variance_of_a_tall_table_whose_middle_misleads():
    run = compiled(lambda x: (x.var(), x.var(0)), dynamic=True)
    for x in tall_tables():
        wanted = x.double().var(), x.double().var(0)
        torch.testing.assert_close(
            run(x), wanted, rtol=1e-5, atol=0, check_dtype=False, equal_nan=True
        )


@pytest.mark.parametrize("width", [0, 1, 5, 70, 1030])
def test_values_that_are_stored_while_they_are_reduced(width):
    def shares(x):
        grown = x.exp()
        return grown, grown.sum(), grown / grown.sum(1, keepdim=True), x * 2

    agrees(shares, floats(67, width))


@pytest.mark.parametrize(("size", "step"), [(32, 4), (7, 3), (5, 1)])
def test_windows_and_padding_near_edges_and_far_from_them(size, step):
    def smoothed(x):
        return F.pad(x, (size, 2)).unfold(1, size, step).square().sum(-1)

    agrees_on_each(smoothed, [(floats(3, 200),), (floats(2, 9),)])


@pytest.mark.parametrize(("size", "step"), [(9, 1), (8, 2), (12, 3), (35, 7), (64, 8), (300, 1)])
@pytest.mark.parametrize("shape", [(3, 701), (40_003,)], ids=str)
def test_reductions_of_windows_that_overlap(shape, size, step):
    def features(x, taper):
        windows = x.unfold(-1, size, step)
        return (windows * taper).var(-1), windows.amax(-1), (windows > 0).sum(-1)

    # The interpreter has no vectors to lay windows side by side in, and would take a minute.
    agrees_on_each(features, [(floats(*shape), torch.rand(size))], [None])


def test_large_floats_become_int64_beside_small_ones():
    x = torch.linspace(-300, 300, 101)
    x[[3, 40, 41, 90]] = tensor([2.0**31, -(2.0**31), -3e15, 2.0**31 - 128])
    agrees(lambda x: x.long(), x)


def test_partial_results_stay_wide():
    x = tensor([-8.0, 8], dtype=torch.float16).repeat(1 << 19)
    assert compiled(lambda x: (x.var(correction=0), x.abs().mean()))(x) == (64, 8)


def test_a_running_extreme_is_the_element_at_its_position():
    x = tensor([0.0, -0.0, 0.0, -0.0])
    for values in compiled(lambda x: (x.cummax(0).values, x.cummin(0).values))(x):
        assert torch.equal(values.signbit(), x.signbit())


def test_infinite_rows():
    x = tensor([[-INF, -INF], [0, -INF], [INF, 1], [NAN, 1], [3e38, -3e38]])
    agrees(lambda x: (x.softmax(1), x.log_softmax(1), x.logsumexp(1), x.max(1), x.var(1)), x)


def test_a_normalised_block_is_one_kernel_in_each_pass():
    def block(x, residual):
        return F.rms_norm(F.layer_norm(x + residual.T, (96,)), (96,)).softmax(1)

    arguments = floats(500, 96), floats(96, 500)
    agrees(block, *arguments)
    forward, backward = explain(block, *arguments).programs
    assert len(forward.kernels) == 1
    # The result, and one tensor in place of the two inputs, which eager does not keep either.
    assert forward.bytes_written < 2.1 * 500 * 96 * 4
    assert backward.bytes_written <= 2 * 500 * 96 * 4


def test_cross_entropy_never_writes_its_log_probabilities():
    def loss(x, weight, labels):
        return F.cross_entropy(x @ weight, labels)

    explanation = explain(loss, floats(200, 8), floats(8, 1000), torch.randint(1000, (200,)))
    assert explanation.bytes_written < 2.1 * 200 * 1000 * 4  # the logits, and their gradient


def test_a_label_out_of_range():
    with pytest.raises(IndexError, match=r"index\[1\] = 3 is out of range for size 3"):
        compiled(F.cross_entropy)(torch.ones(2, 3), tensor([0, 3]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64, torch.int8], ids=str)
@pytest.mark.parametrize("count", [0, 1, 100, 5000])
def test_sorts_are_stable_on_awkward_values(dtype, count):
    if dtype.is_floating_point:
        values = tensor([0.0, -0.0, NAN, -NAN, INF, -INF, 1e-40, -1, 1, 2.5], dtype=dtype)
    else:
        values = tensor([0, -1, 1, torch.iinfo(dtype).min, torch.iinfo(dtype).max], dtype=dtype)

    def orders(x):
        return (
            x.sort(stable=True),
            x.sort(stable=True, descending=True),
            x[0].unique(return_counts=True),
        )

    agrees(orders, values[torch.randint(len(values), (2, count))])


def long_vectors():
    count = 70_000
    near = torch.randint(2**62, (50,))[torch.randint(50, (count,))] + torch.randint(9, (count,))
    awkward = tensor([NAN, -NAN, INF, -INF, 0.0, -0.0, 1.0], dtype=torch.float64)
    mixed = torch.randn(count).double().put(torch.arange(0, count, 10), awkward.repeat(1000))
    return {
        "wide integers": torch.randint(-(2**63), 2**63 - 1, (count,)),
        "integers that differ only in their last bits": near,
        "few integers": torch.randint(-5, 5, (count,), dtype=torch.int32),
        "two digits": torch.randint(-(10**6), 10**6, (count,)),
        "all equal": torch.ones(count),
        "descending": torch.arange(count).flip(0) * 1e3,
        "float64": mixed,
        "float32": mixed.float(),
    }


@pytest.mark.parametrize("kind", long_vectors())
def test_threads_share_a_long_vector(kind):
    def ordered(x):
        orders = [x.sort(stable=True, descending=down).indices for down in (False, True)]
        middles = x.median(), x.nanmedian(), x.view(7, -1).nanmedian(1).values
        return orders, middles, x.nan_to_num().unique(return_inverse=True)

    x = long_vectors()[kind]
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        got = compiled(ordered)(x)
    torch.testing.assert_close(got, ordered(x), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("right", [False, True])
@pytest.mark.parametrize("length", [0, 1, 16, 1000])
def test_searches_that_run_side_by_side(length, right):
    table = torch.randint(50, (3, length)).float().sort().values
    table[2, -1:] = NAN
    sought = torch.randint(-2, 53, (3, 41)).float().index_fill(1, tensor(7), NAN)
    agrees(lambda table, sought: torch.searchsorted(table, sought, right=right), table, sought)


def test_a_median_that_its_sample_misses():
    x = torch.randn(4096 * 8)
    sampled = torch.arange(4096)
    x[sampled * 8 + sampled**2 % 8] += 100
    assert compiled(torch.median)(x) == x.median()


@pytest.mark.parametrize("count", [6, 6000])
def test_topk_prefers_the_lower_index(count):
    x = torch.arange(count) % 3
    assert compiled(lambda x: x.topk(2)[1])(x).tolist() == [2, 5]
    assert compiled(lambda x: x.topk(2, largest=False)[1])(x).tolist() == [0, 3]


@pytest.mark.parametrize("count", [5, 200])
def test_a_large_topk_across_memory_prefers_the_lower_index(count):
    x = torch.randint(3, (2000, 300)).float()
    stable = x.sort(dim=0, descending=True, stable=True).indices
    assert torch.equal(compiled(lambda x: x.topk(count, 0).indices)(x), stable[:count])


def test_a_search_keeps_the_offset_of_a_view():
    run = compiled(lambda offsets, at: torch.searchsorted(offsets[1:], at, right=True))
    assert run(tensor([0, 2, 5, 6]), torch.arange(6)).tolist() == [0, 0, 1, 1, 1, 2]


@pytest.mark.parametrize(
    ("shape", "axis", "size", "step"),
    [
        ((8,), 0, 3, 2),
        ((5,), 0, 0, 1),
        ((5,), -1, 5, 9),
        ((11,), 0, 2, 4),
        ((), 0, 1, 1),
        ((), 0, 0, 2),
        ((1, 0), 1, 0, 7),
        ((3, 70, 5), 1, 8, 3),
        ((2, 3000), 1, 32, 4),
        ((3, 50, 2), 1, 45, 2),
        ((400_001,), 0, 400_000, 1),
    ],
    ids=str,
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_windows(shape, axis, size, step, dynamic):
    x = torch.randn(shape, requires_grad=True)
    agrees(lambda x: x.unfold(axis, size, step).sin(), x, dynamic=dynamic)


def test_returned_windows_get_their_whole_gradient():
    agrees(lambda x: (x * 2).unfold(0, 3, 1), floats(9))


def test_windows_are_never_written_and_need_no_scatter():
    explanation = explain(lambda x: x.unfold(1, 32, 1).square().mean(2), floats(20, 5000))
    assert explanation.bytes_written < 4 * 20 * 5000 * 4
    assert "groups" not in str(explanation)


def test_a_window_that_does_not_fit():
    run = compiled(lambda x: x[x > 0].unfold(0, 3, 1) * 2)
    assert run(tensor([1, 2, 0, 3])).tolist() == [[2, 4, 6]]
    with pytest.raises(serried.Error, match=r"window of 3 does not fit|assertion failed"):
        run(tensor([1, 2, 0, 0]))


def test_int64_arithmetic_stays_wide():
    run = compiled(lambda x: torch.arange(len(x)) * 1_500_000_000 + x)
    assert run(torch.zeros(4, dtype=torch.int64)).tolist() == [n * 1_500_000_000 for n in range(4)]


def test_a_long_scatter_of_single_values_does_not_stall():
    count = 2**24 + 1000
    add = compiled(lambda index: torch.zeros(2).index_add(0, index, torch.ones(len(index))))
    assert add(torch.zeros(count, dtype=torch.int32)).tolist() == [count, 0]


@pytest.mark.parametrize("width", [64, 50])
def test_large_results_whose_rows_start_on_a_cache_line_or_not(width):
    def scale(x, factors):
        return x * factors[:, None], (x * 3).double()

    run = compiled(scale, dynamic=True)
    for rows in (200_001, 9):
        arguments = torch.randn(rows, width), torch.randn(rows)
        torch.testing.assert_close(run(*arguments), scale(*arguments), rtol=0, atol=0)


@pytest.mark.parametrize("width", [512, 500])
def test_a_large_result_that_its_own_kernel_reads_back(width):
    def centre(x):
        centred = x - x.amax(1, keepdim=True)
        return centred, centred / centred.amin(1, keepdim=True)

    run = compiled(centre, dynamic=True)
    for rows in (9001, 9):
        x = torch.randn(rows, width)
        torch.testing.assert_close(run(x), centre(x), rtol=0, atol=0)


@pytest.mark.parametrize("pieces", [2, 200])
def test_a_large_result_that_is_written_in_pieces_and_read_back(pieces):
    def joined(x):
        wide = torch.cat([x.amax(1, keepdim=True) * x + i for i in range(pieces)], 1)
        return wide, wide.amax(1)

    agrees(joined, torch.randn(700_000 // pieces, 8))


def test_a_large_result_that_is_updated_and_read_back():
    def updated(x, index, rows):
        total = (x * 2).index_add(0, index, rows)
        return total, total.amax(1)

    agrees(updated, torch.randn(90_000, 64), torch.randint(90_000, (99,)), torch.randn(99, 64))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("columns", [(0, 1, 2), (3, 1), (6, 0, 4, 5, 2)], ids=str)
def test_columns_of_gathered_rows(columns, dtype):
    def waves(points, index):
        chosen = points[index]
        return sum(chosen[:, column].sin() * column for column in columns)

    points = torch.randn(50, max(columns) + 1, dtype=dtype)
    run = compiled(waves, dynamic=True)
    for count in (1003, 1):
        index = torch.randint(-50, 50, (count,))
        for table in (points, points.T.contiguous().T):
            torch.testing.assert_close(run(table, index), waves(points, index))
