"""Whatever a backward pass gets back from the user's code may have changed."""

import gc

import pytest
import torch
from harness import compiled, floats
from torch.autograd.graph import save_on_cpu, saved_tensors_hooks
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

import serried
from serried.torch._aot.saved import Private

ROWS = 3000  # more than float16 can count
LENGTHS = torch.full((ROWS // 3,), 3)
INDEX = torch.arange(ROWS) % 7
MASK = torch.arange(ROWS) % 3 == 0


def written_back(x):
    return x.index_put((MASK,), x[MASK].flip(0) * 2) * x


PROGRAMS = {
    "bounds": lambda x: torch.segment_reduce(x * x, "sum", lengths=LENGTHS),
    "an order": lambda x: x.new_zeros(7, 4).index_add(0, INDEX, x * x)[INDEX] * x,
    "a sort": lambda x: x.sort(dim=0, stable=True).values * x,
    "a mask of the user's": written_back,
    "a mask of floats": lambda x: x[x[:, 0] > 1].flip(0).square(),
}

# A view makes a call into ATen, so that the graph keeps AOTAutograd's wrappers.
both_paths = pytest.mark.parametrize(
    "path", [lambda f: f, lambda f: lambda x: f(x).t()], ids=["direct", "wrapped"]
)


@pytest.fixture(autouse=True)
def _sizes_from_data():
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        yield


def small_numbers():
    return torch.randint(4, (ROWS, 4)).float().requires_grad_()


def gradient(function, x):
    return torch.autograd.grad(function(x).sum(), x)[0]


def hooked(function, pack, unpack=lambda kept: kept):
    def run(x):
        with saved_tensors_hooks(pack, unpack):
            return function(x)

    return run


def offloaded(function):
    def run(x):
        with save_on_cpu():
            return function(x)

    return run


@both_paths
@pytest.mark.parametrize("name", PROGRAMS)
def test_hooks_that_keep_the_users_values_keep_the_gradient(name, path):
    function, x = path(PROGRAMS[name]), small_numbers()
    run, wanted = compiled(function), gradient(function, x)

    def rounded(t):
        is_exact_in_eager = t.is_floating_point() and not torch.equal(t.half().float(), t)
        return t.dtype, t.detach() if is_exact_in_eager else t.half()

    for variant in (
        hooked(run, rounded, lambda kept: kept[1].to(kept[0])),
        hooked(run, lambda t: t.detach().t().contiguous().t()),
        hooked(run, lambda t: t.detach().to_sparse()),
        offloaded(run),
        lambda x: checkpoint(run, x, use_reentrant=False),
    ):
        assert_close(gradient(variant, x), wanted)


@both_paths
@pytest.mark.parametrize("name", PROGRAMS)
def test_no_value_from_a_hook_leads_a_kernel_astray(name, path):
    """Only the user's own index comes by as integers, and it is checked again."""
    run, x, seen = compiled(path(PROGRAMS[name])), small_numbers(), []

    def spoiled(t):
        seen.append(t)
        return torch.full_like(t, 1 << 40)

    if name == "an order":
        with pytest.raises(IndexError, match="out of range"):
            gradient(hooked(run, spoiled), x)
    else:
        assert gradient(hooked(run, spoiled), x).shape == x.shape
    assert any(t.is_floating_point() for t in seen)
    assert all(t.is_floating_point() or t.data_ptr() == INDEX.data_ptr() for t in seen)


@both_paths
def test_a_mask_that_changes_behind_autograds_back(path):
    mask, x = MASK.clone(), small_numbers()
    function = path(lambda x: x[mask].flip(0).square())
    wanted, y = gradient(function, x), compiled(function)(x)
    mask.data.fill_(True)
    assert_close(torch.autograd.grad(y.sum(), x)[0], wanted)


@both_paths
@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda t: t[:2], r"saved value.*shape \[5, 2\], but got \[2, 2\]"),
        (torch.flatten, r"saved value.*shape \[5, 2\], but got \[10\]"),
        (torch.Tensor.half, "saved value.*f32"),
        (lambda t: t.to("meta"), "meta"),
        (lambda t: TwoTensor(t, t.clone()), "got a TwoTensor"),
    ],
)
def test_a_hook_that_gives_back_another_kind_of_tensor(change, problem, path):
    run = hooked(compiled(path(lambda x: x.sin())), torch.Tensor.detach, change)
    with pytest.raises(serried.Error, match=problem):
        gradient(run, floats(5, 2))


@both_paths
def test_hooks_that_are_graph_modules(path):
    pack = torch.fx.symbolic_trace(lambda t: t.to(torch.bfloat16))
    unpack = torch.fx.symbolic_trace(lambda t: t.to(torch.float32))
    function = path(lambda x: torch.segment_reduce(x, "sum", lengths=LENGTHS).square())
    x = small_numbers()
    assert_close(gradient(hooked(compiled(function), pack, unpack), x), gradient(function, x))


def test_a_hook_gives_other_strides_to_what_aten_views():
    weight, x = torch.randn(4, 5), floats(2, 3, 4)
    run = compiled(lambda x: (x @ weight).relu() @ (x.sum() * weight.T))
    transposing = hooked(run, lambda t: t.detach().transpose(0, -1).contiguous().transpose(0, -1))
    assert_close(gradient(transposing, x), gradient(run, x))


@both_paths
def test_what_is_private_lasts_as_long_as_what_autograd_saves(path):
    def held():
        return sum(len(o._tensors) for o in gc.get_objects() if type(o) is Private)

    x = small_numbers()
    loss = compiled(path(PROGRAMS["bounds"]))(x).sum()
    before = held()
    assert_close(torch.autograd.grad(loss, x, retain_graph=True)[0], 2 * x)
    assert held() == before
    assert_close(torch.autograd.grad(loss, x)[0], 2 * x)
    assert held() < before
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()


@both_paths
def test_compiled_autograd_passes_on_what_is_private(path):
    x = small_numbers()
    y = compiled(path(PROGRAMS["bounds"]))(x)
    with torch._dynamo.config.patch(compiled_autograd=True):
        step = torch.compile(lambda y, keep: y.sum().backward(retain_graph=keep), backend="serried")
        step(y, True)
        step(y, False)
    assert_close(x.grad, 4 * x)


@both_paths
def test_a_gradient_that_a_collective_still_owes(path):
    x = floats(2, 2)
    compiled(path(lambda x: x.sin()))(x).backward(AsyncCollectiveTensor(torch.ones(2, 2)))
    assert_close(x.grad, x.cos())


def rounding_floats(function):
    return hooked(function, lambda t: t.detach().half().to(t) if t.is_floating_point() else t)


def scattered_maximum(y):
    index = INDEX[:, None].expand_as(y)
    return y.new_zeros(7, 4).scatter_reduce(0, index, y, "amax", include_self=False)


@pytest.mark.parametrize(
    "extreme",
    [
        torch.max,
        lambda y: y.amin(1),
        lambda y: y.norm(torch.inf, dim=1),
        lambda y: torch.segment_reduce(y, "max", lengths=LENGTHS),
        scattered_maximum,
    ],
)
def test_an_extreme_finds_its_winner_among_rounded_values(extreme):
    def function(x):
        return extreme(x * 1.7 + 0.3)

    run, x = compiled(function), floats(ROWS, 4)
    for how in (lambda f: f, rounding_floats, lambda f: f):
        assert_close(gradient(how(run), x), gradient(how(function), x))


@both_paths
def test_an_index_that_comes_of_floats_is_not_rounded(path):
    places = torch.tensor([0.9999, 2.9999])
    function = path(lambda table: table.index_select(0, places.long()))
    assert gradient(rounding_floats(compiled(function)), floats(3)).tolist() == [1, 0, 1]
