"""`serried.torch.jagged` and `torch.ops.fbgemm` under Serried, against the real FBGEMM."""

import inspect

import fbgemm_gpu  # noqa: F401 (it registers its operators)
import pytest
import torch
from harness import compiled, floats, judge_of, offsets_of, outcome
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_map_only

import serried
import serried.torch
from serried.torch import jagged
from serried.torch._internals.fake import FakeTensorMode
from serried.torch._internals.pytree import tree_leaves

fbgemm = torch.ops.fbgemm
LENGTHS = torch.tensor([3, 0, 7, 1, 4])


def samples(lengths, longest, dtype=torch.float32, width=6):
    """The arguments of each operator. Rows are cut at `longest`."""
    offsets = offsets_of(lengths).to(lengths.dtype)
    rows, total = len(lengths), int(lengths.sum())
    x, y = floats(total, width, dtype=dtype), floats(total, 3, dtype=dtype)
    dense, more = (floats(rows, longest, width, dtype=dtype) for _ in range(2))
    table = torch.randint(9, (3, 5), dtype=lengths.dtype)
    return {
        "asynchronous_batched_complete_cumsum": (table,),
        "asynchronous_complete_cumsum": (lengths,),
        "asynchronous_exclusive_cumsum": (table,),
        "asynchronous_inclusive_cumsum": (table,),
        "offsets_range": (offsets[:-1].clone(), total),
        "lengths_range": (lengths, [total]),
        "invert_permute": (torch.randperm(total, dtype=lengths.dtype),),
        "jagged_to_padded_dense": (x, [offsets], [longest], -2.0),
        "jagged_1d_to_dense": (torch.randint(99, (total,)), offsets, longest, -1),
        "jagged_2d_to_dense": (x, offsets, longest),
        "dense_to_jagged": (dense, [offsets], total),
        "pack_segments": (x, lengths, longest),
        "jagged_dense_elementwise_add": (x, [offsets], dense),
        "jagged_dense_elementwise_add_jagged_output": (x, [offsets], dense),
        "jagged_dense_dense_elementwise_add_jagged_output": (x, [offsets], dense, more),
        "jagged_dense_elementwise_mul": (x, [offsets], dense),
        "jagged_softmax": (x, offsets, longest),
        "jagged_dense_bmm": (x, offsets, floats(rows, width, 3, dtype=dtype), longest),
        "jagged_jagged_bmm": (x, y, offsets, longest),
        "batched_dense_vec_jagged_2d_mul": (floats(rows * 2, longest, dtype=dtype), x, offsets),
        "segment_sum_csr": (2, offsets, floats(2 * total, dtype=dtype)),
    }


def without_gradients(arguments):
    return tree_map_only(torch.Tensor, torch.Tensor.detach, arguments)


def as_fbgemm_takes(name, arguments):
    has_no_derivative = name in ("jagged_dense_elementwise_add", "segment_sum_csr")
    return without_gradients(arguments) if has_no_derivative else arguments


def call_of(module, name):
    return lambda *arguments: getattr(module, name)(*arguments)


def has_floats(arguments):
    return any(torch.is_tensor(x) and x.is_floating_point() for x in arguments)


def kinds(results):
    return [(x.dtype, tuple(x.shape)) for x in tree_leaves(results)]


each_operator = pytest.mark.parametrize("name", jagged.__all__)


@each_operator
def test_signature_is_fbgemms(name):
    ours = inspect.signature(getattr(jagged, name)).parameters.values()
    assert [(p.name, None if p.default is p.empty else p.default) for p in ours] == [
        (a.name, a.default_value) for a in getattr(fbgemm, name).default._schema.arguments
    ]


@each_operator
def test_agrees_with_fbgemm(name):
    ours, theirs = call_of(jagged, name), call_of(fbgemm, name)
    for index_dtype in (torch.int64, torch.int32):
        arguments = as_fbgemm_takes(name, samples(LENGTHS.to(index_dtype), 8)[name])
        judge = judge_of(theirs, arguments)
        judge.check(outcome(ours, arguments))
    for function in (ours, theirs):
        judge.check(outcome(compiled(function), arguments))


@each_operator
def test_cut_rows_and_changing_sizes(name):
    """FBGEMM leaves some of what is cut off uninitialised, so its backward is no oracle here."""
    ours, fast = call_of(jagged, name), compiled(call_of(fbgemm, name), dynamic=True)
    for lengths, longest in ((LENGTHS, 4), (torch.randint(40, (70,)), 19)):
        arguments = as_fbgemm_takes(name, samples(lengths, longest)[name])
        judge_of(ours, arguments).check(outcome(fast, arguments))


def test_offsets_that_end_early():
    def results(x, offsets, dense):
        return (
            fbgemm.jagged_dense_elementwise_add_jagged_output(x, [offsets], dense)[0],
            fbgemm.jagged_dense_elementwise_mul(x, [offsets], dense)[0],
            fbgemm.jagged_softmax(x * 0, offsets, 2)[0],
        )

    got = compiled(results)(
        torch.arange(1.0, 6)[:, None], torch.tensor([0, 1, 3]), torch.ones(2, 2, 1)
    )
    wanted = [[2, 3, 4, 4, 5], [1, 2, 3, 0, 0], [1, 0.5, 0.5, 0, 0]]
    assert [y.flatten().tolist() for y in got] == wanted


def test_a_gradient_of_nan_reaches_just_the_elements_that_count():
    # The first row has a share that underflows, and each has an element that is cut off.
    x = torch.tensor([0.0, -200, 5, 0, 0, 5], requires_grad=True)
    y = jagged.jagged_softmax(x[:, None], torch.tensor([0, 3, 6]), 2)[0]
    (gradient,) = torch.autograd.grad(y[:, 0], x, torch.tensor([1, torch.nan, 1, 1, 3, torch.nan]))
    wanted = torch.tensor([torch.nan, torch.nan, 0, -0.5, 0.5, 0])
    torch.testing.assert_close(gradient, wanted, equal_nan=True)


def test_what_is_cut_off_has_no_effect():
    offsets, x = offsets_of(LENGTHS), torch.randn(15, 2)
    is_cut = jagged.lengths_range(LENGTHS) >= 2
    short = offsets_of(LENGTHS.clamp(max=2))
    x[is_cut] = float("nan")
    matrices = torch.randn(5, 2, 3)
    for function in (
        lambda x, o: jagged.jagged_softmax(x, o, 2)[0],
        lambda x, o: jagged.jagged_dense_bmm(x, o, matrices, 2)[0],
        lambda x, o: jagged.dense_to_jagged(jagged.jagged_2d_to_dense(x, o, 2), [o])[0],
    ):
        y = function(x.requires_grad_(), offsets)
        (gradient,) = torch.autograd.grad(y, x, torch.randn_like(y))
        torch.testing.assert_close(y[~is_cut], function(x[~is_cut], short))
        assert not y[is_cut].any()
        assert not gradient[is_cut].any()
    kept = x[~is_cut]
    torch.testing.assert_close(
        jagged.jagged_jagged_bmm(x, x, offsets, 2), fbgemm.jagged_jagged_bmm(kept, kept, short, 2)
    )


@pytest.mark.parametrize(
    "name", [name for name, example in samples(LENGTHS, 4).items() if has_floats(example)]
)
def test_two_derivatives(name):
    arguments = samples(LENGTHS[:3], 4, torch.float64, width=2)[name]
    function = lambda *arguments: tree_leaves(getattr(jagged, name)(*arguments))[0]  # noqa: E731
    assert torch.autograd.gradcheck(function, arguments, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, arguments, fast_mode=True)


def test_under_the_transforms_of_torch_func():
    def energy(x, offsets):
        y = jagged.jagged_softmax(x, offsets, 4)[0] * x
        return jagged.jagged_2d_to_dense(y, offsets, 5).sum(1).square().sum()

    def by_autograd(x, offsets):
        return torch.autograd.grad(energy(x, offsets), x, create_graph=True)[0]

    arguments = floats(15, 2), offsets_of(LENGTHS)
    for function in (torch.func.grad(energy), compiled(torch.func.grad(energy))):
        judge_of(by_autograd, arguments).check(outcome(function, arguments))
    with pytest.raises(NotImplementedError, match="jvp"):
        torch.func.jvp(lambda x: energy(x, arguments[1]), arguments[:1], arguments[:1])


def test_dtypes_are_promoted():
    offsets, y = [offsets_of(LENGTHS)], torch.randn(5, 7, 2)
    got = jagged.jagged_dense_elementwise_add_jagged_output(
        torch.ones(15, 2).bfloat16(), offsets, y
    )
    torch.testing.assert_close(got[0], 1 + jagged.dense_to_jagged(y, offsets)[0])


def test_padding_that_no_float_holds():
    padded = jagged.jagged_1d_to_dense(torch.arange(15), offsets_of(LENGTHS), 4, 2**63 - 1)
    assert padded[0].tolist() == [0, 1, 2, 2**63 - 1]


@each_operator
def test_meta_and_fake_tensors(name):
    function, arguments = getattr(jagged, name), samples(LENGTHS, 4)[name]
    wanted = kinds(function(*arguments))
    assert (
        kinds(function(*tree_map_only(torch.Tensor, lambda x: x.to("meta"), arguments))) == wanted
    )
    with FakeTensorMode() as mode:
        assert kinds(function(*tree_map_only(torch.Tensor, mode.from_tensor, arguments))) == wanted


@each_operator
def test_strided_and_empty(name):
    def strided(x):
        room = x.detach().new_zeros(*x.shape, 2)
        return room[..., 1].copy_(x.detach()).requires_grad_(x.requires_grad)

    function, arguments = call_of(jagged, name), samples(LENGTHS, 4)[name]
    with_gaps = tree_map_only(torch.Tensor, strided, arguments)
    judge_of(function, arguments).check(outcome(function, with_gaps))
    for lengths in (LENGTHS[:0], LENGTHS * 0):
        empty = samples(lengths, 4)[name]
        on_meta = tree_map_only(torch.Tensor, lambda x: x.to("meta"), empty)
        assert kinds(outcome(function, empty)[0]) == kinds(function(*on_meta))[:1]


def test_a_size_that_depends_on_data():
    dense, offsets = torch.randn(5, 8, 2), offsets_of(LENGTHS)
    for module in (jagged, fbgemm):

        def both(dense, offsets, module=module):
            return module.dense_to_jagged(dense, [offsets])[0], module.lengths_range(offsets.diff())

        assert all(map(torch.equal, compiled(both)(dense, offsets), both(dense, offsets)))
    with pytest.raises(serried.DataDependentError, match="pass total_L"):
        jagged.dense_to_jagged(dense.to("meta"), [offsets.to("meta")])
    with FakeTensorMode(shape_env=ShapeEnv()) as mode:
        values, _ = jagged.dense_to_jagged(mode.from_tensor(dense), [mode.from_tensor(offsets)])
    assert isinstance(values.shape[0], torch.SymInt)


@pytest.mark.parametrize("widths", [[7, 4, 3], [2, 3, 1]])
def test_several_levels(widths):
    offsets = [offsets_of(LENGTHS)]
    for most in (4, 3):
        offsets.append(offsets_of(torch.randint(most + 1, (int(offsets[-1][-1]),))))
    x = floats(int(offsets[-1][-1]), 2)

    def there_and_back(module):
        def function(x, offsets):
            padded = module.jagged_to_padded_dense(x, offsets, widths, 1.5)
            return padded, module.dense_to_jagged(padded * 2, offsets, x.shape[0])[0]

        return function

    judge = judge_of(there_and_back(fbgemm), (x, offsets))
    judge.check(outcome(there_and_back(jagged), (x, offsets)))
    judge.check(outcome(compiled(there_and_back(fbgemm)), (x, offsets)))


def test_a_chain_writes_only_its_result():
    def chain(x, offsets, y):
        x, _ = fbgemm.jagged_dense_elementwise_mul(x, [offsets], y)
        x, _ = fbgemm.jagged_dense_elementwise_add_jagged_output(x, [offsets], y)
        return fbgemm.jagged_2d_to_dense(x, offsets, 30).sum(1)

    offsets = offsets_of(torch.randint(30, (500,)))
    arguments = torch.randn(int(offsets[-1]), 32), offsets, torch.randn(500, 30, 32)
    explanation = serried.torch.explain(chain, *arguments)
    assert not explanation.fallbacks
    assert explanation.bytes_written < 1.2 * 500 * 32 * 4
    judge_of(chain, arguments).check(outcome(compiled(chain), arguments))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, o: jagged.jagged_softmax(x, o.flip(0), 4), "offsets must not decrease"),
        (lambda x, o: jagged.jagged_softmax(x.long(), o, 4), "needs a float dtype"),
        (lambda x, o: jagged.jagged_2d_to_dense(x[:9], o, 4), "past the end of the 9 elements"),
        (lambda x, o: jagged.jagged_2d_to_dense(x, o.float(), 4), "vector of i32 or i64"),
        (lambda x, o: jagged.jagged_2d_to_dense(x, o, -1), "must be at least 0, but is -1"),
        (lambda x, o: jagged.jagged_2d_to_dense(x.cfloat(), o, 4), "dtype torch.complex64"),
        (lambda x, o: jagged.jagged_to_padded_dense(x, [o], [4, 4]), "for each jagged level"),
        (lambda x, o: jagged.pack_segments(x, o, 4), "must add up to the number of elements"),
        (lambda x, o: jagged.jagged_dense_bmm(x, o, x[:4, :, None], 4), "there are 4 matrices"),
        (lambda x, o: jagged.jagged_dense_elementwise_mul(x, [o], x[:5, :, None]), "do not fit"),
        (lambda x, o: jagged.batched_dense_vec_jagged_2d_mul(x[:7], x, o), "number of heads"),
        (lambda x, o: jagged.lengths_range(o.diff(), [20]), "do not fill the shape"),
        (lambda x, o: jagged.invert_permute(o.clamp(max=5)), "must not repeat a value"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(torch.randn(15, 2), offsets_of(LENGTHS))
