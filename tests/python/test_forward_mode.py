"""Derivatives in forward mode, for which autograd makes zero tensors that have no memory."""

import math

import pytest
import torch
from torch import tensor
from torch.func import jacfwd, jacrev, jvp


def compiled(function):
    return torch.compile(function, backend="serried", fullgraph=True)


HESSIANS = {
    "a constant factor": (lambda x: (x * torch.ones(2)).sum(), [[0, 0], [0, 0]]),
    "a constant term": (lambda x: (x + torch.ones(2)).square().sum(), [[2, 0], [0, 2]]),
    "a power": (lambda x: (x**3).sum(), [[6, 0], [0, 12]]),
    "a quotient": (lambda x: (tensor([1.0, 4]) / x).sum(), [[2, 0], [0, 1]]),
    "a product": (lambda x: x[0] * x[1], [[0, 1], [1, 0]]),
    "a quadratic form": (lambda x: x @ tensor([[1.0, 2], [3, 4]]) @ x, [[2, 5], [5, 8]]),
    "a join": (lambda x: torch.cat([x, torch.ones(1)]).pow(3).sum(), [[6, 0], [0, 12]]),
}


@pytest.mark.parametrize("name", HESSIANS)
def test_a_second_derivative(name):
    function, wanted = HESSIANS[name]
    assert compiled(jacfwd(jacfwd(function)))(tensor([1.0, 2])).tolist() == wanted


@pytest.mark.parametrize(("outer", "inner"), [(jacfwd, jacrev), (jacrev, jacfwd)])
def test_a_second_derivative_of_mixed_modes(outer, inner):
    hessian = compiled(outer(inner(lambda x: (x**3 * tensor([1.0, 2])).sum())))
    assert hessian(tensor([1.0, 2])).tolist() == [[6, 0], [0, 24]]


def test_a_third_derivative():
    third = compiled(jacfwd(jacfwd(jacfwd(lambda x: (x**4 * 2).sum()))))
    assert third(tensor([1.0, 2])).flatten().tolist() == [48, 0, 0, 0, 0, 0, 0, 96]


def test_the_gradient_of_a_second_derivative():
    x = tensor([1.0, 2], requires_grad=True)
    compiled(jacfwd(jacfwd(lambda x: (x**3).sum())))(x).sum().backward()
    assert x.grad.tolist() == [6, 6]


def test_a_constant_has_no_derivative_even_beside_an_infinity():
    def slope(x, factor):
        return jvp(lambda x: x * factor, (x,), (torch.ones(2),))[1]

    assert compiled(slope)(tensor([math.inf, math.nan]), tensor([2.0, 3])).tolist() == [2, 3]
