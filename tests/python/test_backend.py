"""What PyTorch expects of a back end: whatever works under aot_eager works here."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, agrees_on_each, compiled, floats, judge_of, outcome, skewed_lengths
from torch import nn, tensor
from torch.utils.checkpoint import checkpoint

import serried
from serried import _core
from serried.torch._internals.fake import FakeTensorMode
from serried.torch._rules.aten import BY_DESIGN
from serried.torch._rules.rule import Call


@torch.library.custom_op("serried_tests::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return x * 2


doubled.register_fake(torch.empty_like)
doubled.register_autograd(lambda _, gradient: doubled(gradient))


@torch.library.custom_op("serried_tests::increment", mutates_args=["x"])
def increment(x: torch.Tensor) -> None:
    x += 1


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.exp()

    @staticmethod
    def backward(context, gradient):
        return -gradient * context.saved_tensors[0]


def updates_in_place(x):
    y = x * 2
    y[1:].add_(x[:-1])
    y.T[0].mul_(3)
    y.diagonal().zero_()
    return y.relu_()


def calls_a_mutating_operator(x):
    y = x.detach() * 2
    increment(y)
    return x * y


def with_a_hook(x):
    y = x * 2
    if x.requires_grad:
        x.register_hook(lambda gradient: gradient * 3)
    return y


def under_autocast(x):
    with torch.autocast("cpu", torch.bfloat16):
        return (x @ x.T).relu() + 1


def sized_by_data(x):
    kept = x[x[:, 0] > 0]
    count = (x > 0).sum().item()
    return kept.exp().sum(0), kept * 2, x.new_ones(count) * count


PROGRAMS = {
    "an operator that Serried lacks": lambda x: torch.linalg.inv(x[:4] + 9 * torch.eye(4)) * 2,
    "several results": lambda x: [y * 2 for y in (*x.exp().mode(1), *torch.frexp(x.detach()))],
    "complex numbers": lambda x: torch.fft.ifft(torch.fft.fft(x * 2).conj()).imag.exp(),
    "another dtype": lambda x: (x.detach() * 2).to(torch.float8_e4m3fn).float() + x,
    "sparse tensors": lambda x: F.embedding(tensor([1, 1]), x.detach(), sparse=True) + x[:2],
    "views as outputs": lambda x: (x, x[1:], x.T, (y := x * 2), y[::2], y[None], y),
    "as_strided": lambda x: (x * 2).T.as_strided((3, 2), (2, 5), 1) + 1,
    "in-place updates": updates_in_place,
    "a custom operator": lambda x: doubled(x.sin()).cos(),
    "a mutating custom operator": calls_a_mutating_operator,
    "a custom gradient": lambda x: Reversed.apply(x * 2),
    "a hook": with_a_hook,
    "constants": lambda x: (x * tensor([1.0, 2, 3, 4]), tensor([1, 2]), None, 3, x.shape[0] * 2),
    "no gradient to some outputs": lambda x: (x.exp(), x > 0, x.detach() * 2, x.argmax()),
    "cond": lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)) + 1,
    "checkpoint": lambda x: checkpoint(lambda y: (y @ y.T).tanh(), x * 2, use_reentrant=False),
    "autocast": under_autocast,
    "func.grad": lambda x: torch.func.grad(lambda y: y[tensor([0, 0, 2])].sin().sum())(x),
    "vmap": lambda x: torch.vmap(lambda row: row.cumsum(0) * row.sum())(x),
    "sizes that depend on data": sized_by_data,
    "a shape that PyTorch traces wrongly": lambda x: (x.detach() > 0).unique(dim=-1),
    "float arithmetic on sizes": lambda x: x * (x.shape[0] ** 0.5) + x.shape[0] / 2,
    "attention": lambda x: F.scaled_dot_product_attention(*[x[None, None] * 2] * 3) + 1,
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, dynamic):
    calls = [(floats(5, 4),), (torch.randn(4, 7).T,)]
    agrees_on_each(PROGRAMS[name], calls, strict=False, dynamic=dynamic)


def test_pytorch_finds_the_back_end_without_an_import():
    script = (
        "import torch; print(torch.compile(torch.neg, backend='serried')(torch.ones(1)).item())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env={}).strip() == b"-1.0"


def test_importing_serried_does_not_import_pytorch():
    script = "import serried, sys; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"False"


def test_the_operators_that_stay_with_aten():
    assert {op.__name__ for op in BY_DESIGN} == {
        *("mm", "addmm", "bmm", "baddbmm", "mv", "dot"),
        *("convolution", "convolution_backward"),
        "_scaled_dot_product_flash_attention_for_cpu",
        "_scaled_dot_product_flash_attention_for_cpu_backward",
        "_scaled_dot_product_attention_math_for_mps",
        *(
            f"_scaled_dot_product_{kind}_attention{suffix}"
            for kind in ("flash", "efficient", "cudnn")
            for suffix in ("", "_backward")
        ),
    }


def test_strict_allows_matrix_products_and_convolutions():
    def network(image, kernel, weight):
        return F.conv2d(image, kernel).relu().flatten(1) @ weight

    image = torch.randn(2, 3, 5, 5).to(memory_format=torch.channels_last).requires_grad_()
    agrees(network, image, floats(2, 3, 3, 3), floats(18, 4))


@pytest.mark.parametrize("trains", [False, True])
def test_strict_names_what_is_not_compiled(trains):
    with pytest.raises(RuntimeError, match=r"lgamma is not compiled.*\n  at test_backend.py:\d+"):
        compiled(lambda x: x.lgamma())(torch.ones(3, requires_grad=trains))


def test_outputs_have_the_strides_of_eager():
    def scale(image, matrix):
        return image * 2, image.sum(1, keepdim=True), matrix.T.exp(), matrix[:, ::2] + 1

    arguments = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last), torch.randn(3, 6)
    got, wanted = compiled(scale)(*arguments), scale(*arguments)
    assert [x.stride() for x in got] == [x.stride() for x in wanted]


def test_outputs_alias_as_in_eager():
    x = torch.ones(4)
    view, first, second, copy = compiled(lambda x: (x[1:], x * 2, x * 2, x.clone()))(x)
    assert view.data_ptr() == x[1:].data_ptr()
    assert len({y.data_ptr() for y in (x, first, second, copy)}) == 4


def test_inputs_are_updated_in_place():
    def update(total, x):
        result = (total + 0) * x
        total[::2] += x.detach()[::2]
        return result

    agrees(lambda total, x: update(total, x.detach()), torch.randn(12)[1::2], torch.randn(6))
    total, x = torch.ones(6), floats(6)
    compiled(update)(total, x).sum().backward()
    assert x.grad.tolist() == [1] * 6


def test_overlapping_inputs():
    def shift(front, back):
        front += back
        return back * 2

    x = torch.arange(4.0)
    run = compiled(lambda a, b: shift(a, b.clone()), strict=False)
    assert run(x[:3], x[1:]).tolist() == [2, 4, 6]
    assert x.tolist() == [1, 3, 5, 3]


@pytest.mark.parametrize("function", [lambda x: x.add_(1), lambda x: x @ x, lambda x: x[1:]])
def test_a_plain_subclass_passes_through_the_wrappers(function):
    class Labelled(torch.Tensor):
        pass

    result = compiled(function)(torch.eye(3).as_subclass(Labelled))
    assert type(result) is Labelled
    assert result.tolist() == function(torch.eye(3)).tolist()


def test_an_output_may_be_changed_before_the_backward_pass():
    x = floats(5)
    y = compiled(lambda x: (x * 3).sin() * 1)(x)
    y.mul_(2).sum().backward()
    torch.testing.assert_close(x.grad, 6 * (x * 3).cos())


def test_an_input_that_eager_does_not_save_may_be_changed_before_the_backward_pass():
    weight, run = floats(5), compiled(lambda x, weight: (x + weight).tanh().sum())
    with torch.inference_mode():
        frozen = torch.ones(5)
    for x in (torch.ones(5), floats(5) * 0 + 1, nn.Parameter(torch.ones(5)), frozen):
        total = run(x, weight)
        x.detach().numpy()[:] = 9
        if not x.is_inference():
            x.detach().add_(1)
        torch.testing.assert_close(
            torch.autograd.grad(total, weight)[0], 1 - (1 + weight).tanh() ** 2
        )


def test_a_dual_tensor_keeps_its_tangent_after_a_plain_call():
    dual, run = torch.autograd.forward_ad, torch.compile(lambda x: x * 3, backend="serried")
    x = torch.ones(2)
    run(x)
    with dual.dual_level():
        assert dual.unpack_dual(run(dual.make_dual(x, x * 2))).tangent.tolist() == [6, 6]


def test_a_retained_graph_runs_again():
    x = floats(5, 5)
    y = compiled(lambda x: (x @ x).tanh().sum())(x)
    assert torch.autograd.grad(y, x, retain_graph=True)[0].equal(torch.autograd.grad(y, x)[0])


def test_tensors_whose_memory_does_not_hold_their_values():
    negated = torch._neg_view(torch.arange(3.0))
    assert compiled(lambda x: x + 1, strict=False)(negated).tolist() == [1, 0, -1]
    x = floats(3)
    compiled(lambda x: x * 2)(x).backward(negated)
    assert x.grad.tolist() == [0, -2, -4]
    (gradient,) = torch.autograd.grad(
        compiled(lambda x: x * 2)(x), x, torch._efficientzerotensor(3)
    )
    assert gradient.tolist() == [0, 0, 0]


def test_a_gradient_of_any_strides():
    x = floats(3, 4)
    run = compiled(lambda x: x * 2)
    for seed in (torch.ones(()).expand(3, 4), torch.randn(4, 3).T):
        assert torch.autograd.grad(run(x), x, seed)[0].equal(seed * 2)


def test_dropout_follows_the_seed_and_keeps_its_mask():
    x, run = floats(200), compiled(lambda x: F.dropout(x.exp(), 0.5))
    torch.manual_seed(1)
    y = run(x)
    torch.manual_seed(1)
    torch.testing.assert_close(y, F.dropout(x.exp(), 0.5))
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], y)


@pytest.mark.parametrize("trains", [False, True])
def test_random_operators_follow_the_seed(trains):
    def draws(x):
        noise = torch.rand_like(x) + torch.randn(x.shape) + torch.randint(9, x.shape)
        shuffled = x[torch.randperm(len(x))] * torch.bernoulli(torch.full_like(x, 0.3))
        chosen = x[torch.multinomial(x.detach().exp(), 5)]
        return noise * x, shuffled, chosen, x + torch.empty_like(x).uniform_().normal_()

    def and_the_next_draw(function):
        return lambda x: (function(x), torch.rand(1))

    arguments = [floats(50).requires_grad_(trains)]
    judge = judge_of(and_the_next_draw(draws), arguments)
    judge.check(outcome(and_the_next_draw(compiled(draws)), arguments))


@pytest.fixture
def _some_graph_is_compiled(monkeypatch):
    """Without `fullgraph`, Dynamo may run everything eagerly, and eager agrees with itself."""
    rules, look_up = [], Call.__getattr__
    monkeypatch.setattr(Call, "__getattr__", lambda c, name: rules.append(name) or look_up(c, name))
    yield
    assert rules


@pytest.mark.usefixtures("_some_graph_is_compiled")
def test_a_module_with_buffers_and_graph_breaks_trains():
    def trained(backend):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, 3))
        optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)

        @torch.compile(backend=backend)
        def step(x):
            optimiser.zero_grad()
            F.cross_entropy(model(x), x[:, :3].argmax(1)).backward()
            optimiser.step()

        for rows in (9, 12, 7):
            step(torch.randn(rows, 4))
        return model.state_dict()

    torch.testing.assert_close(trained("serried"), trained("eager"))


@pytest.mark.usefixtures("_some_graph_is_compiled")
def test_compiled_autograd():
    x = floats(5)
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda x: x.sin().sum().backward(), backend="serried")(x)
    torch.testing.assert_close(x.grad, x.cos())


def test_inference_mode_and_another_default_dtype():
    with torch.inference_mode():
        agrees(lambda x: x.exp().sum(0), torch.randn(3, 4))
    torch.set_default_dtype(torch.float64)
    try:
        agrees(lambda x: (x / 3, x * 0.1, x.sqrt()), torch.arange(5))
    finally:
        torch.set_default_dtype(torch.float32)


def test_tensors_on_another_device_stay_with_aten():
    def mixed(elsewhere, here):
        return (elsewhere.sin() * here.exp().sum()).sum(0), here * 2

    elsewhere = torch.ones(3, 4, device="meta", requires_grad=True)
    total, twice = compiled(mixed, strict=False)(elsewhere, torch.ones(2))
    total.sum().backward()
    assert (total.shape, elsewhere.grad.device.type, twice.tolist()) == ((4,), "meta", [2, 2])
    reasons = {call.reason for call in serried.torch.explain(mixed, elsewhere, twice).fallbacks}
    assert reasons == {"a tensor is on the device meta"}


def test_cuda_tensors_stay_with_aten():
    with FakeTensorMode():
        x = torch.ones(3, 4, device="cuda")
        assert compiled(lambda x: x.exp().sum(0), strict=False)(x).device.type == "cuda"


def test_changing_sizes_need_no_new_code():
    def pool(x, lengths):
        return torch.segment_reduce(x.tanh(), "mean", lengths=lengths + 1)

    def step(rows):
        lengths = skewed_lengths(rows, 5)
        run(floats(int(lengths.sum()) + rows, 16), lengths).sum().backward()

    run = compiled(pool)
    step(30)
    step(50)
    before = _core.compiled_routines()
    for rows in (7, 2000, 333, 64, 5000):
        step(rows)
    assert _core.compiled_routines() == before


def test_sizes_that_one_index_describes_may_coincide_or_not():
    def exchange(first, second, index):
        return torch.zeros_like(second).index_add(0, index, first[index].exp())

    calls = [
        (floats(first, 4), floats(second, 4), torch.randint(5, (first + second,)))
        for first, second in ((5, 5), (7, 7), (6, 9), (8, 8), (9, 6))
    ]
    agrees_on_each(exchange, calls)


def test_a_computed_size_that_happens_to_be_one_broadcasts():
    def scale(x, y):
        return x[::5] * y, x.unfold(0, 2, 5).sum(1) + y, x[3:].lgamma()[::5] - y

    calls = [(floats(4), floats(3)), (floats(15), floats(3)), (floats(5), floats(6))]
    agrees_on_each(scale, calls, dynamic=True, strict=False)


def test_changing_widths_stop_making_new_code():
    run = compiled(lambda x: x.erf().sum(0), dynamic=True)
    for width in range(2, 40):
        if width == 10:
            before = _core.compiled_routines()
        x = torch.randn(50, width)
        torch.testing.assert_close(run(x), x.erf().sum(0))
    assert _core.compiled_routines() == before


def test_four_users_of_llvm_take_turns_in_one_process():
    x = torch.randn(300, 7)
    for power in (2, 3):
        engines = [compiled(torch.pow, codegen=name) for name in ("llvm", "halide", "opencl")]
        for engine in [*engines, torch.compile(torch.pow, backend="inductor")]:
            torch.testing.assert_close(engine(x, power), x**power)
