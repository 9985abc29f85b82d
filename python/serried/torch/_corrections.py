"""Corrects the places where PyTorch's trace of a program differs from the program."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch._subclasses.fake_impls import op_implementations_dict
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import guard_or_true

from serried.torch._tracing import intercepting
from serried.torch._zeros import faked_with_memory, recorded_as_zeros

aten = torch.ops.aten

_SQUEEZES = (aten.squeeze, aten.squeeze_, aten.squeeze_copy)


def bound_masked_select_by_its_broadcast_size() -> None:
    """PyTorch bounds the result by the size of the tensor, even if the mask is larger."""
    usual = op_implementations_dict[aten.masked_select.default]

    def rule(mode: Any, function: Any, self: torch.Tensor, mask: torch.Tensor) -> Any:
        with mode:
            whole = self.expand(torch.broadcast_shapes(self.shape, mask.shape))
        return usual(mode, function, whole, mask)

    op_implementations_dict[aten.masked_select.default] = rule


def _check_squeeze(function: OpOverload, args: Sequence[Any], call: Callable[[], Any]) -> Any:
    """PyTorch keeps an axis whose size comes from data, and never checks that it is not 1."""
    shape = args[0].shape if function.overloadpacket in _SQUEEZES else ()
    result = call()
    axes = args[1] if shape and len(args) > 1 else range(len(shape))
    for axis in [axes] if isinstance(axes, int) else axes:
        if guard_or_true(shape[axis] != 1):
            torch._check(shape[axis] != 1)
    return result


def _quotient(a: float, b: float) -> float:
    return a / b if b else torch.tensor(a, dtype=torch.float64, device="cpu").div(b).item()


def _divide_as_derivatives_do(joint: GraphModule) -> None:
    """Their C++ divides by a size of zero, as for a variance of one value, where Python raises."""
    for node in joint.graph.find_nodes(op="call_function", target=operator.truediv):
        if node.meta.get("partitioner_tag") == "is_backward":
            node.target = _quotient


@contextlib.contextmanager
def corrected_for_dynamo() -> Iterator[None]:
    with intercepting(_check_squeeze), faked_with_memory():
        yield


@contextlib.contextmanager
def corrected_for_aot() -> Iterator[None]:
    users_pass: Any = torch._functorch.config.joint_custom_pass

    def joint_pass(joint: GraphModule, inputs: object) -> Any:
        _divide_as_derivatives_do(joint)
        return users_pass(joint, inputs) if users_pass else joint

    with recorded_as_zeros(), torch._functorch.config.patch(joint_custom_pass=joint_pass):
        yield
