"""The defects of PyTorch's trace that `_corrections` mends, and which back ends get the patches."""

import operator
import subprocess
import sys

import pytest
import torch
from probes import (
    SMALL_AND_LARGE,
    Probe,
    bound_of_masked_select,
    calls,
    first_output,
    leaf,
    through_aot,
)
from torch._dynamo import lookup_backend

from serried.torch._internals import (
    nodes,
    symbolic,
)
from serried.torch._internals.aot_autograd import FunctionalTensorMode, proxy_tensor
from serried.torch._internals.fake import FakeTensor, op_implementations_dict

aten = torch.ops.aten


class TestDefects:
    """What `_corrections` corrects. If one of these fails, that module may no longer be needed."""

    def test_masked_select(self):
        """Serried has been imported, and this other back end still gets PyTorch's own bound."""
        x, mask = SMALL_AND_LARGE
        assert Probe(bound_of_masked_select).run(torch.masked_select, x, ~mask) == 3

    def test_size_one(self):
        look = lambda module, _: first_output(module).dim()  # noqa: E731
        assert Probe(look).run(lambda x: x[x > 0].squeeze(), torch.tensor([1, 0])) == 1

    def test_items(self):
        graph = through_aot(lambda x, n: x[: n.item()].sin(), leaf(5), torch.tensor(3)).graph
        (sine,) = calls(graph, aten.sin.default)
        assert not symbolic.has_hint(nodes.example_of(sine).shape[0])

    def test_layouts(self):
        x = torch.ones(2, 4, 5, 6).contiguous(memory_format=torch.channels_last)
        traced = Probe(lambda module, _: first_output(module).stride()).run(torch.roll, x, 1, 0)
        assert traced != x.roll(1, 0).stride()

    def test_aliased_inputs(self):
        run = torch.compile(lambda a, b: a.add_(1) * b, backend="aot_eager")
        run(torch.zeros(2), torch.zeros(2))
        z = torch.zeros(3)
        assert run(z[:2], z[1:]).tolist() != [1, 0]

    def test_writes(self):
        def function(x):
            y = x.clone()
            y.unfold(0, 1, 2).add_(1)
            return y

        assert not through_aot(function, torch.ones(4)).result.equal(function(torch.ones(4)))

    def test_division(self):
        graph = through_aot(lambda x: x[x > 0][:, None].var(0), leaf(3)).graph
        assert any(map(nodes.is_tagged_backward, calls(graph, operator.truediv)))


class TestPatches:
    @staticmethod
    def patched():
        return [
            op_implementations_dict[aten.masked_select.default],
            vars(FakeTensor)["item_memo"],
            FunctionalTensorMode.__torch_dispatch__,
            proxy_tensor.proxy_call,
            torch._functorch.config.joint_custom_pass,
        ]

    @pytest.mark.parametrize("trains", [False, True])
    @pytest.mark.parametrize("fullgraph", [False, True])
    def test_serried_bounds_masked_select_by_the_mask(self, fullgraph, trains):
        def function(x, mask):
            y = x.masked_select(mask)
            return y * 2, torch.ones(()) * torch.sym_min(len(y), 7)

        x, mask = SMALL_AND_LARGE
        fast = torch.compile(function, backend="serried", fullgraph=fullgraph)
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
            doubled, count = fast(x.clone().requires_grad_(trains), mask)
        assert (doubled.tolist(), count) == ([2] * 12, 7)

    def test_a_back_end_that_wraps_serrieds_keeps_the_corrections(self):
        def function(x):
            y = x.roll(1, 0)
            return y.as_strided(y.shape, y.stride()) + 1, y.stride()

        x = torch.randn(2, 4, 3, 5).contiguous(memory_format=torch.channels_last)
        fast = torch.compile(function, backend=lambda *graph: lookup_backend("serried")(*graph))
        torch.testing.assert_close(fast(x), function(x))

    def test_a_wrapper_gets_no_error_and_then_a_compiled_graph(self):
        is_compiled = []

        class Wrapper:
            __slots__ = ()

            def __call__(self, module, inputs):
                result = lookup_backend("serried")(module, inputs)
                is_compiled.append(result != module.forward)
                return result

        x = torch.randn(3)
        torch.testing.assert_close(torch.compile(lambda x: x * 2, backend=Wrapper())(x), x * 2)
        assert is_compiled == [False, True]

    def test_a_wrapper_may_be_what_first_imports_serried(self):
        script = """if True:
            import torch

            def function(x):
                return x + 1, x.roll(1, 0).stride()

            x = torch.randn(2, 4, 3, 5).contiguous(memory_format=torch.channels_last)
            wrapper = lambda *graph: torch._dynamo.lookup_backend("serried")(*graph)
            torch.testing.assert_close(torch.compile(function, backend=wrapper)(x), function(x))
        """
        subprocess.run([sys.executable, "-c", script], check=True)

    def test_other_back_ends_get_pytorch_as_it_is(self):
        before = self.patched()
        torch.compile(torch.masked_select, backend="serried", fullgraph=True)(*SMALL_AND_LARGE)
        with pytest.raises(RuntimeError, match="lgamma"):
            torch.compile(torch.lgamma, backend="serried", options={"strict": True})(leaf(2))
        seen = []
        backend = lambda module, _: seen.append(self.patched()) or module.forward  # noqa: E731
        torch.compile(torch.masked_select, backend=backend, fullgraph=True)(leaf(3), leaf(3) > 0)
        assert seen == [before]
        assert before[0].__module__ == "torch._subclasses.fake_impls"
