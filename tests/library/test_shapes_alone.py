"""The meta device and `infer`, and the errors that lead from one to the other."""

import numpy as np
import pytest

import serried as sr
from serried import _core

IDS = np.array([2, 0, 2, 1])
ROWS = sr.Ragged.from_lengths(np.arange(5.0), [3, 0, 2])


def on_meta(*tensors):
    return [sr.asarray(x, device="meta") for x in tensors]


def message_of(function, *arguments, kind=sr.Error):
    with pytest.raises(kind) as raised:
        function(*arguments)
    return str(raised.value)


def test_the_error_names_operator_line_size_bounds_and_ways_out():
    def find(x):
        return sr.nonzero(x)

    line = find.__code__.co_firstlineno + 1
    assert message_of(find, sr.empty((10,), device="meta"), kind=sr.DataDependentError) == (
        "nonzero: the meta device cannot give the size of axis 0 of the result, which depends on "
        "the data, and may be from 0 to 10.\n"
        "  `infer` gives it as a symbol with bounds.\n"
        "  For a static size, pass `size=`.\n"
        f"  at test_shapes_alone.py:{line}"
    )


@pytest.mark.parametrize(
    ("function", "arguments", "static"),
    [
        (lambda x, **k: sr.nonzero(x, **k)[0], [IDS], {"size": 3}),
        (sr.unique_values, [IDS], {"size": 3}),
        (lambda x, **k: sr.unique_counts(x, **k).counts, [IDS], {"size": 3}),
        (lambda x, **k: sr.unique_inverse(x, **k).values, [IDS], {"size": 3}),
        (sr.bincount, [IDS], {"size": 3}),
        (sr.Ragged.from_row_ids, [IDS, IDS], {"size": 3}),
        (sr.Ragged.to_padded, [ROWS], {"size": 3}),
        (sr.repeat, [IDS, IDS], {"output_size": 5}),
        (sr.Ragged.from_padded, [np.ones((4, 2)), IDS], {"output_size": 5}),
        (lambda x, **k: sr.combinations(x, 2, **k)[0], [ROWS], {"output_size": 4}),
        (lambda x, **k: sr.cartesian(x, x, **k)[0], [ROWS], {"output_size": 13}),
    ],
)
def test_each_way_out_works(function, arguments, static):
    message = message_of(function, *on_meta(*arguments), kind=sr.DataDependentError)
    assert f"pass `{next(iter(static))}=`" in message
    real = function(*arguments)
    assert function(*arguments, **static).tolist() == real.tolist()
    assert function(*on_meta(*arguments), **static).shape == real.shape
    assert "`infer`" in message
    assert sr.infer(function, *arguments).unknowns


def test_the_ways_out_of_a_mask_work():
    (x,) = on_meta(IDS)
    assert "`where` in place of a mask" in message_of(lambda: x[x > 0])
    assert sr.where(x > 0, x, 0).shape == (4,)
    assert x[sr.nonzero(x > 0, size=3)].shape == (3,)
    assert sr.compile(lambda x: x[x > 0].sum())(x).shape == ()


def test_the_way_out_of_a_slice_of_rows_works():
    (x,) = on_meta(ROWS)
    assert "index the result of `to_padded(size=...)`" in message_of(lambda: x[1:, :2])
    assert x.to_padded(size=3)[1:, :2].shape == (2, 2)


def test_a_branch_on_a_name_and_its_way_out():
    def function(x):
        return x if x.shape[0] > 3 else x[None]

    assert "needs the value of n, which is only a name" in message_of(sr.infer, function, "f32[n]")
    assert sr.infer(function, "f32[2]").shape == (1, 2)


def test_a_branch_on_a_traced_value_and_its_ways_out():
    def branching(x):
        return x if x.sum() > 0 else -x

    message = message_of(sr.compile(branching), IDS, kind=sr.DataDependentError)
    line = f"test_shapes_alone.py:{branching.__code__.co_firstlineno + 1}"
    assert message.startswith("a branch: needs the values of a tensor")
    for part in (f"greater at {line}", "use `where`", "read it outside", "plain bool or integer"):
        assert part in message
    assert sr.compile(lambda x: sr.where(x.sum() > 0, x, -x))(-IDS).tolist() == IDS.tolist()
    assert sr.compile(lambda x: x.sum() > 0)(IDS)
    assert sr.compile(lambda x, keep: x if keep else -x)(IDS, False).tolist() == (-IDS).tolist()


def test_a_branch_on_a_size_that_depends_on_data():
    function = sr.compile(lambda x: x if len(x[x > 0]) else -x)
    message = message_of(function, IDS, kind=sr.DataDependentError)
    assert message.startswith("getitem: the function needs the value of a size")
    assert "from 0 to 4" in message


@pytest.mark.parametrize("read", [sr.Tensor.tolist, sr.Tensor.item, bool, np.asarray])
def test_meta_has_no_values(read):
    message = message_of(read, sr.empty((), device="meta"), kind=sr.DataDependentError)
    assert "the meta device has only its dtype and shape" in message


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, n: x + n, "add: sizes must match"),
        (lambda x, n: x @ x, "the first has 3 columns, but the second has 5 rows"),
        (lambda x, n: x.sum(2), "axis 2 is out of range for rank 2"),
        (lambda x, n: x.reshape(4, 4), "15 elements do not fill a shape of 16"),
        (lambda x, n: x[5], "the index is 5, but may be at most 4"),
        (lambda x, n: x & x, "and is not defined on f64"),
        (lambda x, n: sr.unfold(x, 1, 4, 1), "a window of 4 does not fit on an axis of 3"),
        (lambda x, n: sr.unfold(x, 1, 2, 0), "the step must be at least 1, but is 0"),
        (lambda x, n: sr.segment_reduce(x, "median", lengths=n), "not 'median'"),
        (lambda x, n: sr.segment_reduce(x, "sum", lengths=n, offsets=n), "but not both"),
        (lambda x, n: sr.take(x, n), "needs an axis, for a tensor of rank 2"),
        (lambda x, n: sr.segment_reduce(x, "sum"), "needs lengths or offsets"),
        (lambda x, n: sr.segment_reduce(x, "sum", lengths=x[0]), "vector of i32 or i64"),
        (lambda x, n: sr.segment_reduce_backward(x, x, x, "sum", lengths=n), "sizes must match"),
        (lambda x, n: sr.complete_cumsum(x[None]), "needs rank 1 or 2, not 3"),
        (lambda x, n: sr.Ragged.from_lengths(x, n).sum(0), "without the ragged axes inside it"),
    ],
)
def test_meta_refuses_what_data_does_in_the_same_words(function, cause):
    arguments = sr.asarray(np.ones((5, 3))), sr.asarray([2, 3])
    message = message_of(function, *arguments)
    assert cause in message
    assert message_of(function, *on_meta(*arguments)) == message


def test_meta_takes_no_memory_and_makes_no_code():
    routines = _core.compiled_routines()
    data = sr.empty((10**12, 64), dtype=sr.bfloat16, device="meta")
    lengths = sr.empty((10**9,), dtype=sr.int32, device="meta")
    pooled = sr.segment_reduce(data, "max", lengths=lengths)
    gradient = sr.grad(lambda x: sr.segment_reduce(x, "max", lengths=lengths).sum())(data)
    assert (pooled.shape, gradient.shape) == ((10**9, 64), data.shape)
    assert sr.infer(sr.exp, "f32[n]").shape
    assert _core.compiled_routines() == routines


def test_infer_gives_formulas_and_conditions():
    def function(x, y):
        return sr.unfold(sr.concat([x + y, x]), 0, 3, 1), sr.complete_cumsum(x)

    inference = sr.infer(function, "f32[n]", "f32[m]")
    assert repr(inference.results) == "(f32[2*n - 2, 3], f32[n + 1])"
    assert inference.conditions == ("m == n", "3 <= 2*n")


@pytest.mark.parametrize(
    "function",
    [
        sr.lengths,
        sr.Ragged.to_padded,
        lambda x: x[x > 0] * 2,
        lambda x: x[1:],
        lambda x: x.values[-3:],
    ],
)
def test_infer_has_no_condition_where_any_size_will_do(function):
    assert sr.infer(function, "f32[n, ragged]").conditions == ()


def test_infer_bounds_the_number_of_tuples():
    triples = sr.infer(lambda x: sr.combinations(x, 3)[0].values, "f32[n, ragged(m)]")
    assert triples.shape[0].upper_bound.substitute(m=6) == 20
    with pytest.raises(sr.Error, match="no size is named 'mm'"):
        triples.peak_memory.substitute(mm=6)


def test_infer_names_and_bounds_what_depends_on_data():
    inference = sr.infer(lambda x: x[x > 0], "f32[n, 3]")
    assert (str(inference.shape[0]), str(inference.shape[0].upper_bound)) == ("u0", "3*n")
    assert inference.unknowns[0].startswith("u0 is from 0 to 3*n, by getitem at test_shapes_alone")


def test_infer_through_a_gradient_with_its_peak_memory():
    def loss(items, query):
        weight = sr.softmax((items * query[:, None]).sum(-1), axis=1)
        return (items * weight[..., None]).sum(1).max()

    inference = sr.infer(sr.grad(loss, (0, 1)), "f32[users, ragged(n), 64]", "f32[users, 64]")
    assert repr(inference.results) == "(f32[users, ragged, 64], f32[users, 64])"
    results = 4 * 64 * (100_000 + 1000)
    assert results <= inference.peak_memory.substitute(users=1000, n=100_000) <= 1.1 * results


def test_peak_memory_leaves_out_a_factor_that_stays_in_cache():
    inference = sr.infer(lambda x, w: sr.exp(x) @ w, "f32[n, 8]", "f32[8, 32]")
    assert inference.peak_memory.substitute(n=1000) == 4 * 1000 * 32


@pytest.mark.parametrize("spec", ["f32", "f33[n]", "f32[n,]", "f32[-1]", "f32[ragged]", "f32[2n]"])
def test_a_bad_spec_is_quoted(spec):
    assert f"cannot read '{spec}'" in message_of(sr.infer, sr.exp, spec)
