"""Each function and its derivatives at zeros, infinities, NaN and the ends of the dtype's range."""

import math

import pytest
import torch
import torch.nn.functional as F
from harness import compiled

import serried as sr


def named(module, names):
    return {name: getattr(module, name) for name in names.split()}


def over_both(reduce):
    return lambda x, y: reduce(torch.stack([x, y], 1))


def elementwise(loss):
    return lambda x, y: loss(x, y, reduction="none")


EXPONENTIALS = "exp exp2 expm1 log log10 log1p log2 sqrt rsqrt reciprocal square erf erfc"
CIRCULAR = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
ROUNDING = "abs sign ceil floor round trunc"
UNARY = {
    "exponentials": named(torch, EXPONENTIALS),
    "circular": named(torch, CIRCULAR),
    "rounding": named(torch, f"{ROUNDING} frac neg nan_to_num angle logit sinc"),
    "smooth activations": named(F, "celu elu selu gelu logsigmoid mish silu softplus sigmoid"),
    "hard activations": named(F, "hardshrink hardsigmoid hardswish hardtanh leaky_relu relu relu6"),
    "powers": {p: lambda x, p=p: x**p for p in (0, 1, 2, 3, 4, 0.5, -0.5, -1, -2, 1.5)},
    "identities": {
        "x + 0": lambda x: x + 0,
        "0 - x": lambda x: 0 - x,
        "x * 0": lambda x: x * 0,
        "x - x": lambda x: x - x,
        "x / x": lambda x: x / x,
    },
}
BINARY = {
    "arithmetic": named(torch, "add sub mul div copysign fmod remainder"),
    "functions": named(torch, "atan2 hypot logaddexp pow xlogy maximum minimum fmax fmin"),
    "losses": {
        name: elementwise(loss)
        for name, loss in named(F, "huber_loss smooth_l1_loss l1_loss mse_loss").items()
    },
    "reductions": {
        name: over_both(lambda x, reduce=reduce: reduce(x, 1))
        for name, reduce in named(torch, "sum prod amax var std logsumexp softmax").items()
    },
}
CODEGENS = [
    "llvm",
    *(pytest.param(other, marks=pytest.mark.full) for other in ("interpreter", "halide", "opencl")),
]


def special_values(arity):
    limits = torch.finfo(torch.float32)
    sizes = [0, limits.tiny / 3, 0.5, 1, 3, limits.max, math.inf]
    if arity == 1:
        sizes += [limits.tiny * limits.eps, limits.tiny, 1e-20, 1 - limits.eps / 2, 20, 100, 1e20]
    values = torch.tensor([*sizes, *(-float(size) for size in sizes), math.nan])
    return [x.flatten() for x in torch.meshgrid(*[values] * arity, indexing="ij")]


def with_gradients(function, arguments):
    """`function` takes a list of arguments for each of its results."""
    leaves = [[x.detach().requires_grad_() for x in each] for each in arguments]
    outcomes = []
    results = function(leaves)
    roots = [y for y in results if y.requires_grad]
    seeds = [torch.linspace(1, 2, y[0].numel()).to(y).squeeze().expand_as(y) for y in roots]
    torch.autograd.backward(roots, seeds)
    for y, each in zip(results, leaves, strict=True):
        outcomes.append(
            [y.detach(), *(torch.zeros_like(x) if x.grad is None else x.grad for x in each)]
        )
    return outcomes


def is_near(got, wanted):
    limits = torch.finfo(got.dtype)
    wanted = wanted.to(got.dtype)
    near = (got - wanted).abs() <= 8 * limits.eps * wanted.abs().clamp(min=limits.tiny)
    return (near & wanted.isfinite()) | (got == wanted) | (got.isnan() & wanted.isnan())


def assert_right(name, got, arguments, eager, scalar, precise):
    """Eager's vector code and its scalar code differ at NaN, and either may overflow on the way."""
    right = is_near(got, precise) | is_near(got, eager) | is_near(got, scalar)
    right |= ((got - precise).abs() <= 2 * (eager - precise).abs()) & (eager - precise).isfinite()
    wrong = (~right).reshape(len(got), -1).any(1)
    assert right.all(), (name, [x[wrong] for x in arguments], got[wrong], precise[wrong])


def references(function, arguments):
    def widened(each):
        return [x.double() for x in each]

    def strided(each):
        return [x.repeat_interleave(2)[::2] for x in each]

    return [with_gradients(function, [*map(form, arguments)]) for form in (list, strided, widened)]


def all_of(functions):
    return lambda leaves: [f(*each) for f, each in zip(functions, leaves, strict=True)]


@pytest.mark.parametrize("codegen", CODEGENS)
@pytest.mark.parametrize("group", [*UNARY, *BINARY])
def test_under_pytorch(group, codegen):
    functions = (UNARY | BINARY)[group]
    values = special_values(1 if group in UNARY else 2)
    function, arguments = all_of(list(functions.values())), [values] * len(functions)
    run = compiled(function, codegen=codegen, dynamic=True)
    whole = with_gradients(run, arguments)
    for name, *outcomes in zip(functions, whole, *references(function, arguments), strict=True):
        for got, *wanted in zip(*outcomes, strict=True):
            assert_right(name, got, values, *wanted)
    # Three values at a time fill no vector.
    for start in range(0, len(values[0]) - 2, 3):
        few = [[x[start : start + 3].clone() for x in values]] * len(functions)
        wanted = [[x[start : start + 3] for x in each] for each in whole]
        torch.testing.assert_close(with_gradients(run, few), wanted, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", f"{EXPONENTIALS} {CIRCULAR} {ROUNDING}".split())
def test_the_sign_of_zero(name):
    x = torch.tensor([0.0, -0.0] * 19)
    got, wanted = torch.from_dlpack(getattr(sr, name)(x), copy=True), getattr(torch, name)(x)
    is_number = ~wanted.isnan()
    assert got.equal(wanted) or not is_number.any()
    assert got.signbit()[is_number].equal(wanted.signbit()[is_number])


LIBRARY_UNARY = f"{EXPONENTIALS} {CIRCULAR} {ROUNDING} sigmoid relu gelu silu softplus"
LIBRARY_BINARY = "multiply divide atan2 hypot logaddexp pow maximum minimum"
# PyTorch's own derivatives round to zero early, or are numbers outside the function's domain.
BETTER_FORMULAS = {
    "expm1": lambda x: x.exp() - 1,
    "acosh": lambda x: x.acosh() * torch.where(x >= 1, 1, math.nan),
}


@pytest.mark.parametrize("name", f"{LIBRARY_UNARY} {LIBRARY_BINARY}".split())
def test_derivatives_of_the_library(name):
    values = special_values(2 if name in LIBRARY_BINARY.split() else 1)
    own = getattr(sr, name)
    theirs = BETTER_FORMULAS.get(name) or getattr(torch, name, None) or getattr(F, name)
    gradients = sr.compile(sr.grad(lambda each: own(*each).sum()))(values)
    wanted = [outcomes[0][1:] for outcomes in references(all_of([theirs]), [values])]
    for got, *each in zip(gradients, *wanted, strict=True):
        assert_right(name, torch.tensor(got.tolist()), values, *each)
