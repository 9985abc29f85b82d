"""Bad contents raise an error that says what and where, and the next call works."""

import pytest
import torch
import torch.nn.functional as F
from harness import compiled, offsets_of
from torch import tensor

import serried

aten = torch.ops.aten
HUGE = 2**62

# On a table of 5 rows and an index of 3.
BY_INDEX = {
    "index": lambda x, i: x[i],
    "index_select": lambda x, i: x.index_select(0, i),
    "gather": lambda x, i: x[:, 0].gather(0, i),
    "embedding": lambda x, i: F.embedding(i, x),
    "index_add": lambda x, i: x.index_add(0, i, x[:3]),
    "index_reduce": lambda x, i: x.index_reduce(0, i, x[:3], "amax"),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:3]),
    "index_fill": lambda x, i: x.index_fill(0, i, 1),
    "index_put": lambda x, i: x.index_put((i,), x[:3], accumulate=True),
    "scatter": lambda x, i: x[:, 0].scatter(0, i, 1),
    "scatter_add": lambda x, i: x[:, 0].scatter_add(0, i, x[:, 1]),
    "scatter_reduce": lambda x, i: x[:, 0].scatter_reduce(0, i, x[:, 1], "mean"),
}
WRAPPING = {"index", "index_fill", "index_put"}
# On 5 elements.
BY_LENGTHS = {
    "segment_reduce": lambda x, n: torch.segment_reduce(x, "sum", lengths=n),
    "repeat_interleave": lambda x, n: x[:3].repeat_interleave(n, 0, output_size=5),
}
BY_OFFSETS = {
    "segment_reduce": lambda x, o: torch.segment_reduce(x, "max", offsets=o),
    "_jagged_to_padded_dense_forward": lambda x, o: aten._jagged_to_padded_dense_forward(
        x, [o], [2]
    ),
    "_padded_dense_to_jagged_forward": lambda x, o: aten._padded_dense_to_jagged_forward(
        x[None].expand(3, 5, 8), [o], 5
    ),
}


def check_errors(name, function, good, problems, error=serried.DataError):
    line = function.__code__.co_firstlineno
    x = torch.randn(5, 8)
    for codegen in (None, "interpreter"):
        run = compiled(function, codegen=codegen)
        for bad, problem in problems.items():
            with pytest.raises(error) as raised:
                run(x, tensor(bad))
            message, place = str(raised.value).split("\n  at test_bad_input.py:")
            assert message == f"{name}: {problem}"
            assert int(place) in (line, line + 1)
            torch.testing.assert_close(run(x, tensor(good)), function(x, tensor(good)))


@pytest.mark.parametrize("name", BY_INDEX)
def test_index_out_of_range(name):
    values = [5, -6, HUGE, -(2**63), *([] if name in WRAPPING else [-1])]
    problems = {(0, v, 9): f"index[1] = {v} is out of range for size 5" for v in values if v != -1}
    if name not in WRAPPING:
        problems[0, 1, -1] = "index[2] = -1 is out of range for size 5"
    check_errors(name, BY_INDEX[name], [4, 0, 2], problems, serried.IndexRangeError)


@pytest.mark.parametrize("name", BY_LENGTHS)
def test_bad_lengths(name):
    problems = {
        (4, -1, 2): "lengths must not be negative, but lengths[1] = -1",
        (1, 1, 1): "lengths add up to 3, but there are 5 elements",
        (3, 3, 3): "lengths add up to 9, but there are 5 elements",
        (0, HUGE, HUGE): f"lengths[1] = {HUGE} is more than all 5 elements",
    }
    check_errors(name, BY_LENGTHS[name], [2, 0, 3], problems)


@pytest.mark.parametrize("name", BY_OFFSETS)
def test_bad_offsets(name):
    problems = {
        (0, 4, 2, 5): "offsets must not decrease, but offsets[2] = 2 follows offsets[1] = 4",
        (0, 1, 2, 6): "offsets[3] = 6 is past the end of the 5 elements",
        (-1, 1, 2, 5): "offsets must not be negative, but offsets[0] = -1",
    }
    check_errors(name, BY_OFFSETS[name], [0, 2, 3, 5], problems)


def test_negative_length_behind_its_offsets():
    run = compiled(lambda x, n: torch.segment_reduce(x, "sum", offsets=offsets_of(n)))
    with pytest.raises(serried.DataError, match=r"offsets\[2\] = 1 follows offsets\[1\] = 2"):
        run(torch.ones(4), tensor([2, -1, 3]))


def test_bad_rows_on_a_later_axis():
    run = compiled(lambda x, n: torch.segment_reduce(x, "sum", lengths=n, axis=1))
    with pytest.raises(serried.DataError, match=r"lengths\[1, 0\] = -1 is out of range"):
        run(torch.ones(2, 3), tensor([[1, 2], [-1, 3]]))
    with pytest.raises(serried.DataError, match=r"to the 3 elements, but their sum\[0\] = 2"):
        run(torch.ones(2, 3), tensor([[1, 1], [2, 2]]))


def test_the_first_of_many_bad_indices_is_named():
    index = torch.zeros(500_000, dtype=torch.int32)
    index[123_456::1000] = 7
    with pytest.raises(IndexError, match=r"index\[123456\] = 7 "):
        compiled(lambda x, i: x[i].sum())(torch.ones(3), index)


def test_an_index_is_checked_even_where_its_result_is_cut_off():
    with pytest.raises(IndexError, match=r"index\[1\] = 3 "):
        compiled(lambda x, i: x[i][:1] * 2)(torch.ones(3), tensor([0, 3]))


def test_an_index_changed_between_the_passes_is_checked_again():
    x, index = torch.ones(3, 8, requires_grad=True), tensor([0, 1])
    result = compiled(lambda x, i: x[i].square().sum())(x, index)
    index.numpy()[1] = 10**9
    with pytest.raises(IndexError, match=r"index\[1\] = 1000000000 "):
        result.backward()


def test_returned_positions_may_be_changed_between_the_passes():
    def spread(x, lengths):
        ids = torch.repeat_interleave(lengths, output_size=3)
        order, kept = x[:, 0].argsort(), (x[:, 0] > 0).nonzero()[:, 0]
        return x[ids].sum() + x[kept].sum() + x.sort(0)[0].sum(), ids, order, kept

    x = torch.ones(500, 8, requires_grad=True)
    total, *positions = compiled(spread)(x, tensor([1, 2] + [0] * 498))
    for returned in positions:
        returned.numpy()[:] = 1 << 40
    total.backward()
    assert x.grad[:3, 0].tolist() == [3, 4, 2]


@pytest.mark.parametrize("strict", [False, True])
def test_leading_sizes_that_differ_never_reach_aten(strict):
    run = compiled(lambda x, n: torch.segment_reduce(x, "sum", lengths=n, axis=1), strict=strict)
    for trains in (False, True):
        with pytest.raises(RuntimeError, match="leading size of 5 where the data has 6"):
            run(torch.ones(6, 2, requires_grad=trains), torch.ones(5, 2, dtype=torch.int64))


def test_offsets_that_do_not_fit_the_padded_form():
    run = compiled(lambda x, o: aten._padded_dense_to_jagged_forward(x, [o], 6))
    with pytest.raises(serried.DataError, match="row 1 has 5 elements, but the padded form only 3"):
        run(torch.ones(2, 3), tensor([0, 1, 6]))
    with pytest.raises(serried.DataError, match="offsets end at 5, but there are to be 6"):
        run(torch.ones(2, 3), tensor([0, 2, 5]))


def test_lengths_are_checked_in_each_width_that_they_are_used_in():
    def twice(x, n):
        return [torch.segment_reduce(x, "sum", lengths=lengths) for lengths in (n.int(), n)]

    with pytest.raises(serried.DataError, match=r"lengths\[1\] = 4294967299"):
        compiled(twice)(torch.ones(5), tensor([2, 3 + 2**32]))


@pytest.mark.parametrize("at", [3, -4])
def test_a_position_out_of_range(at):
    for function in (
        lambda x, i: x[i.sum().item()] * 2,
        lambda x, i: x.select_scatter(x[0], 0, i.sum().item()),
    ):
        with pytest.raises(serried.Error, match=f"index.* is {at}"):
            compiled(function)(torch.ones(3), tensor([at, 0]))


def test_a_fill_value_that_changes_must_still_fit():
    run = compiled(lambda x, value: x.masked_fill(x > 0, value), dynamic=True)
    assert run(torch.ones(2, dtype=torch.uint8), 200).tolist() == [200, 200]
    with pytest.raises(serried.Error, match="300 does not fit"):
        run(torch.ones(2, dtype=torch.uint8), 300)


def test_nothing_is_checked_for_a_result_without_elements():
    def on_nothing(x):
        kept = x[x > 9]
        return kept[torch.zeros(len(kept), dtype=torch.int64)], kept // (x > 9).sum()

    assert [y.shape for y in compiled(on_nothing)(torch.arange(4))] == [(0,), (0,)]


def test_the_text_of_an_assertion_stays_text():
    def checked(x):
        torch._assert_async(x.sum() > 0, "{} is not {0:s}")
        return x * 2

    assert compiled(checked)(torch.ones(2)).tolist() == [2, 2]
    with pytest.raises(serried.DataError, match=r"an assertion: \{\} is not \{0:s\}"):
        compiled(checked)(-torch.ones(2))
    with pytest.raises(serried.DataError, match="smaller than num_classes"):
        compiled(lambda i: F.one_hot(i, 3))(tensor([0, 3]))


def test_integer_division_by_zero():
    run = compiled(lambda a, b: a // b)
    with pytest.raises(RuntimeError, match=r"integer division by zero: divisor\[1\] = 0"):
        run(tensor([1, 2]), tensor([1, 0]))
    assert run(tensor([-(2**63), 7]), tensor([-1, -2])).tolist() == [-(2**63), -4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strikt": True}, "was given .'strikt'"),
        ({"strict": "yes"}, "strict must be True or False"),
        ({"codegen": "gcc"}, "codegen must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(RuntimeError, match=message):
        torch.compile(lambda x: x + 1, backend="serried", options=options)(torch.ones(2))
