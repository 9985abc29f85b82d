"""Functions that take a gradient themselves, as an interatomic potential does for its forces."""

import copy
import dataclasses
import math

import numpy as np
import pytest
import torch
from harness import floats
from potential import Potential, crystal
from torch import nn
from torch.testing import assert_close

import serried.torch
from serried.torch._backend import Compiler
from serried.torch._internals import extensions

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*")


@pytest.fixture
def compilations(monkeypatch):
    graphs, usual = [], Compiler.__call__
    monkeypatch.setattr(Compiler, "__call__", lambda *args: graphs.append(args[1]) or usual(*args))
    return graphs


def slope_of(energy, x, **settings):
    return torch.autograd.grad(energy, x, **settings)[0]


def assigning_requires_grad(x):
    x.requires_grad = True
    return x


def is_one_graph(function, *arguments):
    explanation = serried.torch.explain(serried.torch.compile(function), *arguments)
    assert [*explanation.graph_breaks, *explanation.fallbacks] == []
    return [program.name for program in explanation.programs].count("forward") == 1


def agrees(function, *calls):
    fast = serried.torch.compile(function)
    for arguments in calls:
        assert_close(fast(*copy.deepcopy(arguments)), function(*copy.deepcopy(arguments)))
    assert is_one_graph(function, *copy.deepcopy(calls[0]))


class TestPotential:
    def test_the_model_is_equivariant(self):
        model, structure = Potential(4).eval(), crystal(2)
        turn = torch.linalg.qr(torch.randn(3, 3))[0]
        turned = structure | {name: structure[name] @ turn for name in ("positions", "cell")}
        assert_close(model(turned)["forces"], model(structure)["forces"] @ turn)

    def test_sizes_change_without_a_compilation(self, compilations):
        model = Potential(16, (0, 1, 0)).eval()
        fast = serried.torch.compile(model, options={"strict": True})
        for seed, side in enumerate([3, 4, 2, 3, 5]):
            assert_close(
                fast(crystal(side, seed)), model(crystal(side, seed)), atol=1e-4, rtol=1e-4
            )
        assert len(compilations) == 1

    def test_sizes_stay_fixed_if_asked(self, compilations):
        fast = serried.torch.compile(
            lambda x: slope_of(x.requires_grad_().sin().sum(), x), dynamic=False
        )
        for count in (8, 9):
            assert_close(fast(torch.zeros(count)), torch.ones(count))
        assert len(compilations) == 2

    def test_what_is_wider_than_its_costly_operand_is_computed_again(self):
        def slope(x, radial, angular, first, second, source, target):
            wide = x.requires_grad_()[source] * (radial @ first)[:, None]
            messages = (angular.requires_grad_().sin() @ wide).tanh()
            pooled = messages.new_zeros(len(x), 4, 64).index_add(0, target, messages)
            return torch.autograd.grad((pooled @ second).tanh().sum(), [x, angular])

        shapes = (50, 16, 64), (3000, 64), (3000, 4, 16), (64, 64), (64, 64)
        arguments = *(torch.randn(shape) / 8 for shape in shapes), *torch.randint(50, (2, 3000))
        agrees(slope, arguments)
        explanation = serried.torch.explain(serried.torch.compile(slope), *arguments)
        assert explanation.programs[0].bytes_written < 3000 * 16 * 64 * 4

    def test_radial_weights_are_not_kept_for_the_gradient(self):
        def slope(x, radial, first, second, source, target):
            def pooled(y):
                messages = y[source] * (radial.requires_grad_().sin() @ first)
                return torch.zeros_like(y).index_add(0, target, messages) @ second

            return slope_of(pooled(pooled(x).tanh()).tanh().sum(), radial)

        shapes = (50, 512), (3000, 64), (64, 512), (512, 512)
        arguments = *(torch.randn(shape) / 16 for shape in shapes), *torch.randint(50, (2, 3000))
        agrees(slope, arguments)
        explanation = serried.torch.explain(serried.torch.compile(slope), *arguments)
        assert explanation.programs[0].bytes_written < 3000 * 512 * 4

    def test_nothing_is_computed_again_in_rows_that_are_counted_later(self):
        def pooled_twice(x, radial, weight, target, group):
            wide = radial @ weight
            first = torch.zeros_like(x).index_add(0, target, wide * x[target]) @ weight.T
            count = (group.max() + (first.sum() > 1e9) + 1).item()
            return first, x.new_zeros(count, 128).index_add(0, group, wide.sin())

        shapes = (50, 128), (3000, 8), (8, 128)
        arguments = *(torch.randn(shape) / 8 for shape in shapes), *torch.randint(50, (2, 3000))
        agrees(pooled_twice, arguments)

    @pytest.mark.parametrize("terms", [8, 200], ids=["shallow", "sparse"])
    def test_a_wide_value_of_the_nodes_is_computed_again(self, terms):
        class Layer(nn.Module):
            def __init__(self):
                super().__init__()
                self.table = nn.Buffer(torch.randn(terms, 2048) * (torch.rand(terms, 2048) < 0.02))
                self.weight = nn.Buffer(torch.randn(terms, terms) / terms)

            def forward(self, x, source, target):
                def pooled(y):
                    return torch.zeros_like(y).index_add(0, target, y[source]) @ self.weight

                hidden = pooled(x.requires_grad_())
                narrow = (hidden @ self.table).sin().mean(1, True) * hidden
                return slope_of(pooled(narrow).tanh().sum(), x)

        arguments = torch.randn(500, terms) / 8, *torch.randint(500, (2, 2000))
        layer = Layer()
        assert_close(
            serried.torch.compile(layer)(*arguments), layer(*arguments), atol=1e-4, rtol=1e-4
        )
        explanation = serried.torch.explain(serried.torch.compile(layer), *arguments)
        products = [kernel.bytes_written for kernel in explanation.kernels if kernel.schedules]
        assert max(products) < 500 * 2048 * 4

    def test_training_on_forces_and_stress(self):
        model = Potential(4, (0, 1, 0))

        def gradients(engine):
            loss = sum(result.square().mean() for result in engine(crystal(2)).values())
            return torch.autograd.grad(loss, [*model.parameters()])

        assert_close(
            gradients(serried.torch.compile(model)), gradients(model), atol=1e-4, rtol=1e-4
        )

    def test_training_compiles_each_pass_once(self, compilations):
        fast = serried.torch.compile(Potential(4, (0, 0)))
        for seed, side in enumerate([2, 3, 2]):
            fast(crystal(side, seed))["forces"].square().sum().backward()
        assert len(compilations) == 2

    def test_the_backward_pass_is_explained_and_skips_zeros(self):
        table, weight = torch.randn(81, 40) * (torch.rand(81, 40) < 0.05), floats(81)

        def forces(x):
            energy = (x.requires_grad_() * weight @ table).sin().sum() * np.sqrt(np.pi)
            return slope_of(energy, x, create_graph=True)

        x, fast = torch.randn(100, 81), serried.torch.compile(forces, options={"strict": True})
        explanation = serried.torch.explain(fast, x)
        assert [program.name for program in explanation.programs] == ["forward", "backward"]
        assert (explanation.graph_breaks, weight.grad) == ((), None)
        assert any("zeros" in one.description for one in explanation.programs[1].rewrites)
        got, wanted = (slope_of(f(x).square().sum(), weight) for f in (fast, forces))
        assert_close(got, wanted, atol=1e-2, rtol=1e-4)

    def test_a_backward_pass_that_stays_uncompiled_says_so(self, monkeypatch):
        monkeypatch.setattr(extensions, "is_dynamos_own", lambda _: False)

        def forces(x):
            return slope_of(x.sin().sum() * np.sqrt(np.pi), x, create_graph=True)

        found = serried.torch.explain(serried.torch.compile(forces), floats(5)).graph_breaks[0]
        assert "its backward pass runs uncompiled" in found.reason
        with pytest.raises(serried.NotCompiledError, match=r"backward pass.*numpy"):
            serried.torch.compile(forces, options={"strict": True})(floats(5)).sum().backward()

    def test_a_function_with_no_second_derivative_is_explained(self):
        def forces(x):
            return slope_of(nn.functional.hardsigmoid(x).square().sum(), x, create_graph=True)

        explanation = serried.torch.explain(serried.torch.compile(forces), floats(5))
        assert explanation.kernels
        assert "its backward pass would fail" in explanation.graph_breaks[0].reason

    def test_an_argument_that_was_computed_outside(self):
        def forces(x, features):
            return slope_of((x.requires_grad_() * features).sin().sum(), x, create_graph=True)

        x, table, kinds = torch.randn(9, 3), floats(5, 3), torch.randint(5, (9,))
        fast = serried.torch.compile(forces, options={"strict": True})
        got, wanted = (f(x.clone(), table[kinds]).square().sum() for f in (fast, forces))
        assert_close(slope_of(got, table), slope_of(wanted, table))


class TestGradients:
    @pytest.mark.parametrize(
        "leaf",
        [
            lambda x: x.requires_grad_(),
            lambda x: x.detach().requires_grad_(True),
            assigning_requires_grad,
            lambda x: x + torch.zeros(x.shape, requires_grad=True),
        ],
    )
    def test_each_way_to_ask_for_a_gradient(self, leaf):
        def forces(x):
            x = leaf(x)
            return slope_of(x.sin().sum(), x)

        agrees(forces, [torch.randn(5)], [torch.randn(7)])

    def test_the_argument_requires_a_gradient_afterwards(self):
        x = torch.randn(5)
        serried.torch.compile(lambda x: slope_of(x.requires_grad_().sin().sum(), x))(x)
        assert x.requires_grad

    def test_several_outputs_and_an_unused_input(self):
        def forces(x, y):
            outputs = [x.sin(), x.square().sum()]
            seeds = [torch.full_like(x, 2), None]
            return torch.autograd.grad(outputs, [x, y], seeds, allow_unused=True)

        agrees(forces, [floats(5), floats(2)])

    def test_a_gradient_of_a_gradient(self):
        def curvature(x):
            return slope_of(slope_of(x.sin().sum(), x, create_graph=True).sum(), x)

        agrees(curvature, [floats(5)])

    def test_a_data_object_is_read_and_written(self):
        @dataclasses.dataclass
        class Data:
            positions: torch.Tensor
            forces: torch.Tensor | None = None

        def add_forces(data):
            data.forces = -slope_of(data.positions.cos().sum(), data.positions)

        data = Data(floats(5))
        serried.torch.compile(add_forces)(data)
        assert_close(data.forces, data.positions.sin())
        assert is_one_graph(add_forces, data)

    def test_an_unused_infinite_output_spoils_no_gradient(self):
        def model(x, weight):
            slope = slope_of((x * weight).sin().sum(), x, create_graph=True)
            return slope, slope / torch.zeros_like(x)

        x, weight = floats(5), floats(5)
        engines = serried.torch.compile(model), model
        assert_close(*(slope_of(engine(x, weight)[0].sum(), weight) for engine in engines))

    def test_a_parameter_that_changes_before_the_backward_pass_is_refused(self):
        x, weight = floats(5), floats(5)

        def slope_at(x):
            return slope_of((x * weight).sin().sum(), x, create_graph=True)

        slope = serried.torch.compile(slope_at)(x)
        with torch.no_grad():
            weight += 1
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            slope.sum().backward()

    def test_random_draws_leave_the_gradient_to_pytorch(self):
        def forces(x):
            return slope_of((x * torch.rand_like(x)).sum(), x)

        x, results = floats(5), []
        for engine in (serried.torch.compile(forces), forces):
            torch.manual_seed(1)
            results.append(engine(x))
        assert_close(*results)
        breaks = serried.torch.explain(serried.torch.compile(forces), x).graph_breaks
        assert "cannot be one graph" in breaks[0].reason
        assert "draws random numbers" in breaks[0].reason


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, gradient):
        return 3 * ctx.saved_tensors[0] ** 2 * gradient


class TestUncompiled:
    @pytest.mark.parametrize("step", [Cube.apply, lambda x: (x * torch.rand_like(x)).sin()])
    def test_training_is_right_where_no_graph_can_be(self, step):
        def forces(x, weight):
            return slope_of(step(x * weight).sum(), x, create_graph=True)

        x, weight, results = floats(5), floats(5), []
        for engine in (serried.torch.compile(forces), forces):
            torch.manual_seed(1)
            results.append(slope_of(engine(x, weight).sum(), weight))
        assert_close(*results)
        breaks = serried.torch.explain(serried.torch.compile(forces), x, weight).graph_breaks
        assert "runs uncompiled" in breaks[0].reason
        with pytest.raises(serried.NotCompiledError, match="cannot be one graph"):
            serried.torch.compile(forces, options={"strict": True})(x, weight)

    def test_an_argument_that_depends_on_another(self):
        fast, x = serried.torch.compile(lambda x, y: slope_of((x * y).sum(), x)), floats(5)
        assert_close(fast(x, y := floats(5)), y)
        assert_close(fast(x, x * x), 3 * x * x)

    def test_a_hook_on_an_argument(self):
        fast, x = serried.torch.compile(lambda x: slope_of(x.sin().sum(), x)), floats(5)
        assert_close(fast(x), x.cos())
        x.register_hook(lambda gradient: 2 * gradient)
        assert_close(fast(x), 2 * x.cos())


class TestBranches:
    def test_each_side_of_a_branch_on_data_is_compiled_once(self, compilations):
        def forces(x):
            energy = x.sin().sum() if x.sum() > 0 else x.exp().sum()
            return slope_of(energy, x)

        fast = serried.torch.compile(forces)
        for sign in (1, -1, 1, -1, -1):
            x = (sign * torch.rand(5)).requires_grad_()
            assert_close(fast(x), forces(x))
        assert len(compilations) == 2

    def test_a_wrong_guess_has_no_effect(self):
        def forces(x, count, log):
            count += 1
            log.append(None)
            return slope_of((x if x.sum() > 0 else -x).sum(), x)

        fast, count, log = serried.torch.compile(forces), torch.zeros(()), []
        for sign in (1, -1, 1):
            fast((sign * torch.rand(5)).requires_grad_(), count, log)
        assert count == len(log) == 3

    def test_a_size_from_data_is_never_assumed(self):
        def forces(x):
            near = x[x > 0]
            return slope_of(near.square().sum() if len(near) else x.sum(), x)

        calls = [[torch.tensor(x, requires_grad=True)] for x in ([1.0, 2, -3], [1.0, -2, -3])]
        agrees(forces, *calls, [torch.full([3], -1.0, requires_grad=True)])

    def test_a_bad_index_is_an_error(self):
        def forces(x, index):
            return slope_of(x[index].sum() if x.sum() > 0 else x.sum(), x)

        fast, x = serried.torch.compile(forces), torch.ones(3, requires_grad=True)
        fast(x, torch.tensor([0, 1]))
        with pytest.raises(IndexError, match="7"):
            fast(x, torch.tensor([0, 7]))


class TestTorchScript:
    class Scripted(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.turns = nn.Linear(3, 3), 2

        def forward(self, x, scale: float = 2.0):
            parts = []
            for turn in range(self.turns):
                parts.append(self.inner(x) * scale if turn > 0 else x.sin())
            return torch.cat(parts).reshape(x.size(0) * 2, -1) / len(x)

    def test_its_sizes_stay_free_and_its_attributes_may_change(self, compilations):
        script = torch.jit.script(self.Scripted())

        def forces(x):
            return slope_of(script(x).square().sum() + script(x, scale=3.0).sum(), x)

        fast = serried.torch.compile(forces, options={"strict": True})
        for count in (4, 5, 6, 7):
            script.inner.weight = nn.Parameter(torch.randn(3, 3))
            x = floats(count, 3)
            assert_close(fast(x), forces(x))
        assert len(compilations) <= 2


class TestSmallMatrices:
    @pytest.mark.parametrize("function", [torch.linalg.det, torch.linalg.inv])
    @pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
    def test_a_gradient_passes_through(self, function, dtype):
        def stress(cell):
            value = function(cell)
            return value, slope_of(value.sum(), cell, create_graph=True)

        agrees(stress, [(torch.eye(3) * math.e + torch.rand(4, 3, 3)).to(dtype).requires_grad_()])

    @pytest.mark.parametrize("scale", [1e-90, 1, 1e90])
    def test_a_thin_cell_keeps_its_digits(self, scale):
        def volume(cell):
            return slope_of(cell.det(), cell), cell.det(), cell.inverse()

        thin = torch.ones(3, 3, dtype=torch.float64) / 3 + 1e-6 * torch.randn(3, 3)
        cell = (thin * scale).requires_grad_()
        assert_close(serried.torch.compile(volume)(cell), volume(cell), rtol=1e-7, atol=0)

    def test_a_singular_matrix_has_no_inverse(self):
        fast = serried.torch.compile(lambda cell: slope_of(cell.inverse().sum(), cell))
        with pytest.raises(torch.linalg.LinAlgError, match="singular"):
            fast(torch.ones(3, 3, requires_grad=True))
