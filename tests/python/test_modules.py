"""The module that `serried.torch.compile` makes of a module."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import serried.torch


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.name = nn.Linear(3, 2), "model"

    def forward(self, x):
        return self.linear(x), torch.compiler.is_compiling()

    def by_call(self, x):
        return self(x)

    def by_forward(self, x):
        return self.forward(x)


def reloaded(module):
    torch.save(module, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("method", ["__call__", "forward", "by_call", "by_forward"])
def test_methods_run_compiled_code_and_the_original_stays_eager(method):
    model, x = Model(), torch.randn(4, 3)
    fast = serried.torch.compile(model)
    assert_close(getattr(fast, method)(x), (model.linear(x), True))
    assert_close(getattr(model, method)(x), (model.linear(x), False))


def test_it_shares_the_state_of_the_original():
    model = Model()
    fast = serried.torch.compile(model)
    fast.eval().double().name = "changed"
    assert isinstance(fast, Model)
    assert (model.name, model.training, model.linear.weight.dtype) == (
        "changed",
        False,
        torch.float64,
    )
    assert_close(fast.state_dict(), model.state_dict())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, reloaded])
def test_a_copy_is_compiled_and_has_parameters_of_its_own(duplicate):
    fast, x = serried.torch.compile(Model()), torch.randn(4, 3)
    expected = fast(x)
    other = duplicate(fast)
    nn.init.zeros_(fast.linear.weight)
    assert_close(other(x), expected)


@pytest.mark.parametrize("wrap", [lambda module: module, nn.Sequential])
def test_it_loads_the_state_of_a_module_from_torch_compile(wrap):
    model, fast = Model(), serried.torch.compile(Model())
    wrap(fast).load_state_dict(wrap(torch.compile(model, backend="serried")).state_dict())
    assert_close(fast.state_dict(), model.state_dict())


def test_hooks_run_once():
    model, calls = Model(), []
    model.register_forward_hook(lambda *_: calls.append(None))
    serried.torch.compile(model)(torch.randn(4, 3))
    assert len(calls) == 1


def test_it_may_be_part_of_a_compiled_module():
    model, x = Model(), torch.randn(4, 3)
    outer = serried.torch.compile(nn.Sequential(serried.torch.compile(model)), fullgraph=True)
    assert_close(outer(x)[0], model.linear(x))


def test_new_modules_of_its_class_are_plain():
    fast, x = serried.torch.compile(nn.Sequential(nn.Tanh(), nn.ReLU())), torch.randn(4)
    assert_close(fast[:1](x), x.tanh())
    assert type(type(fast)()) is nn.Sequential


def test_no_registry_of_subclasses_sees_it():
    class Registered(Model):
        def __init_subclass__(cls, *, key):
            registry[key] = cls

    registry = {}

    class Own(Registered, key="own"):
        pass

    serried.torch.compile(Own())
    assert registry == {"own": Own}


def test_a_parametrization_reaches_both_modules():
    model, x = nn.Linear(3, 2), torch.randn(4, 3)
    fast, expected = serried.torch.compile(model), model(x)
    nn.utils.parametrizations.weight_norm(fast)
    assert_close([fast(x), model(x)], [expected] * 2)
    nn.utils.parametrize.remove_parametrizations(fast, "weight")
    assert_close([fast(x), model(x)], [expected] * 2)


def test_a_shallow_copy_has_attributes_of_its_own():
    fast = serried.torch.compile(Model())
    copy.copy(fast).name = "copy"
    assert fast.name == "model"


def test_a_module_that_holds_its_compiled_form_is_copied():
    model, x = Model(), torch.randn(4, 3)
    model.holder = [serried.torch.compile(model)]
    assert_close(copy.deepcopy(model).holder[0](x), (model.linear(x), True))
