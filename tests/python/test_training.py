"""What training loops do around a model."""

import copy

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, assert_close, compiled, floats, outcome
from torch import nn
from torch.utils.checkpoint import checkpoint

import serried.torch
from serried.torch import explain

OPTIMISERS = {
    "SGD": lambda parameters: torch.optim.SGD(parameters, 0.1, 0.9, weight_decay=0.01),
    "Adam": lambda parameters: torch.optim.Adam(parameters, 0.01, amsgrad=True),
    "AdamW, foreach": lambda parameters: torch.optim.AdamW(parameters, 0.01, foreach=True),
    "Adagrad": lambda parameters: torch.optim.Adagrad(parameters, torch.tensor(0.1)),
}


@pytest.mark.parametrize("name", OPTIMISERS)
def test_a_compiled_optimiser_step(name):
    def trained(compile_):
        torch.manual_seed(0)
        model = nn.Linear(4, 3)
        optimiser = OPTIMISERS[name](model.parameters())
        step = compile_(lambda: optimiser.step())
        for _ in range(4):
            optimiser.zero_grad()
            model(torch.randn(9, 4)).square().mean().backward()
            step()
        return model.state_dict(), optimiser.state_dict()["state"]

    def strictly(step):
        return torch.compile(step, backend="serried", options={"strict": True})

    torch.testing.assert_close(trained(strictly), trained(lambda step: step))


def test_a_potential_trains_on_forces():
    network = nn.Sequential(nn.Linear(8, 16), nn.SiLU(), nn.Linear(16, 1))

    def energy(positions, pairs):
        distance = (positions[pairs[0]] - positions[pairs[1]]).norm(dim=1, keepdim=True)
        features = torch.exp(-((distance - torch.linspace(0, 3, 8)) ** 2))
        per_atom = features.new_zeros(len(positions), 8).index_add(0, pairs[0], features)
        return network(per_atom).sum()

    def loss(positions, pairs, forces):
        return F.mse_loss(-torch.func.grad(energy)(positions, pairs), forces)

    fast = compiled(loss)
    for atoms in (20, 33):
        arguments = (
            torch.randn(atoms, 3),
            torch.triu_indices(atoms, atoms, 1),
            torch.randn(atoms, 3),
        )
        got, wanted = (
            torch.autograd.grad(f(*arguments), network.parameters(), materialize_grads=True)
            for f in (fast, loss)
        )
        torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-5)


def test_what_a_convolution_needs_again_is_not_written_again():
    x, weight = floats(1, 32, 64), floats(8, 32, 1)
    products = explain(lambda x, weight: torch.conv1d(x.sin(), weight), x, weight)
    assert products.bytes_written == 2 * x.nbytes  # the sines, and the gradient of x


def test_a_backward_pass_under_autocast_keeps_the_dtypes_of_its_forward_pass():
    x, weight = floats(3, 4), floats(4, 4)
    y = compiled(lambda x, weight: x.sin() @ weight)(x, weight)
    with torch.autocast("cpu"):
        y.sum().backward()
    torch.testing.assert_close(x.grad, x.cos() * weight.sum(1))


def saved_bytes(function, *arguments):
    saved = {}
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: saved.setdefault(x.data_ptr(), x), lambda x: x
    ):
        function(*arguments)
    return sum(x.nbytes for x in saved.values())


def test_a_checkpoint_saves_only_its_inputs_and_repeats_its_draws():
    def block(x, up, index):
        hidden = F.dropout((x @ up).tanh(), 0.25).softmax(1)
        return (hidden.index_add(0, index, hidden).sin() @ up.T).sin()

    def network(x, up, index):
        return checkpoint(block, x, up, index, use_reentrant=False)

    arguments, results = (floats(100, 4), floats(4, 256), torch.randint(100, (100,))), []
    for function in (compiled(network), network):
        torch.manual_seed(1)
        results.append(outcome(function, arguments))
    assert_close(*results)
    assert saved_bytes(compiled(network), *arguments) < 100 * 256 * 4 / 2


def test_autocast_around_a_compiled_model():
    model = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 3))

    def loss(x, index, labels):
        logits = model(x)
        return logits, F.cross_entropy(logits.index_add(0, index, logits), labels)

    arguments = floats(30, 8), torch.randint(30, (30,)), torch.randint(3, (30,))
    with torch.autocast("cpu", torch.bfloat16):
        got, wanted = compiled(loss)(*arguments), loss(*arguments)
    torch.testing.assert_close(got, wanted, rtol=2e-2, atol=2e-2)
    gradients = (torch.autograd.grad(x[1], model.parameters()) for x in (got, wanted))
    torch.testing.assert_close(*gradients, rtol=2e-2, atol=2e-2)


@pytest.mark.parametrize(
    "norm",
    [nn.GroupNorm(2, 4), nn.LayerNorm(50), nn.BatchNorm1d(4), nn.InstanceNorm1d(4, affine=True)],
    ids=str,
)
def test_narrow_inputs_keep_wide_statistics(norm):
    x = (torch.randn(3, 4, 50) + 30).bfloat16().requires_grad_()
    seed = torch.randn_like(x)
    got = torch.autograd.grad(compiled(norm)(x), (norm.weight, x), seed)
    wanted = torch.autograd.grad(norm(x.float()), (norm.weight, x), seed.float())
    torch.testing.assert_close(got[0], wanted[0], rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(got[1], wanted[1])


@pytest.mark.parametrize("view", [torch.t, lambda x: x[0].expand(3, 1, 9), lambda x: x[::2, 1:]])
def test_dropout_draws_in_eagers_order(view):
    def drop(x):
        return F.dropout(x, 1), F.dropout(view(x), 0.5)

    x, results = floats(6, 9), []
    for function in (compiled(drop), drop):
        torch.manual_seed(1)
        results.append(outcome(function, [x]))
    assert_close(*results)


def test_modes_of_autograd_inside_and_outside():
    def target_and_guess(x):
        with torch.no_grad():
            target = x.exp()
        return target, target * x

    agrees(target_and_guess, floats(5))
    fast = compiled(target_and_guess)
    for mode in (torch.enable_grad, torch.no_grad, torch.inference_mode):
        with mode():
            got, wanted = (f(floats(5)) for f in (fast, target_and_guess))
        assert [(x.requires_grad, x.is_inference()) for x in got] == [
            (x.requires_grad, x.is_inference()) for x in wanted
        ]


def convolutional():
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.SiLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 1), nn.GroupNorm(2, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    )
    return model, torch.randn(4, 3, 12, 12)


def channels_last():
    return (x.to(memory_format=torch.channels_last) for x in convolutional())


def transformer():
    return nn.TransformerEncoderLayer(16, 2, 32, 0.1, F.gelu, batch_first=True), floats(3, 7, 16)


@pytest.mark.parametrize("make", [convolutional, channels_last, transformer])
def test_an_ordinary_network(make):
    model, x = make()

    def results(model, function):
        torch.manual_seed(1)
        y = function(x)
        gradients = torch.autograd.grad(y, model.parameters(), torch.randn_like(y))
        with torch.no_grad():
            return y, gradients, model.eval().state_dict(), function(x)

    twin = copy.deepcopy(model)
    got = results(twin, serried.torch.compile(twin))
    torch.testing.assert_close(got, results(model, model), rtol=1e-4, atol=1e-4)
    # For channels_last, ATen's global pooling ends in `as_strided`.
    assert all("pool" in str(call.source) for call in explain(model.train(), x).fallbacks)


def test_a_graph_is_retained_after_an_ordinary_backward_pass():
    function, x = compiled(lambda x: (x.sin(), x > 0)), floats(3)
    for retain_graph in (False, True):
        (gradient,) = torch.autograd.grad(function(x)[0].sum(), x, retain_graph=retain_graph)
        torch.testing.assert_close(gradient, x.cos())


@pytest.mark.parametrize("changed", [0, 1])
def test_a_change_to_what_a_function_of_the_users_kept_is_caught(changed):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b):
            context.a = a
            context.save_for_backward(b)
            return a * b

        @staticmethod
        def backward(context, gradient):
            return gradient * context.saved_tensors[0], gradient * context.a

    factors = floats(3), floats(3)
    product, _ = compiled(lambda a, b: (Product.apply(a, b), a > 0))(*factors)
    factors[changed].detach().add_(10)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()
