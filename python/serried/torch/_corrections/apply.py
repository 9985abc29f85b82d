"""Corrects the places where PyTorch's trace of a program differs from the program."""

import contextlib
import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch._ops import OpOverload
from torch._subclasses.fake_impls import op_implementations_dict
from torch._subclasses.fake_tensor import FakeTensor, SymNumberMemoDescriptor
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import (
    free_unbacked_symbols,
    guard_or_true,
    statically_known_true,
    sym_eq,
)
from torch.multiprocessing.reductions import StorageWeakRef

from serried.torch._corrections.layouts import traced_with_true_layouts, updates_keeping_layouts
from serried.torch._corrections.writes import written_by
from serried.torch._corrections.zeros import faked_with_memory, recorded_as_zeros
from serried.torch._internals.hooks import Interceptor, intercepting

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


def _check_not_one(sizes: Iterable[Any]) -> None:
    for size in sizes:
        if guard_or_true(size != 1):
            torch._check(size != 1)


def _check_squeeze(function: OpOverload, args: Sequence[Any], call: Callable[[], Any]) -> Any:
    """PyTorch keeps an axis whose size comes from data, and never checks that it is not 1."""
    shape = args[0].shape if function.overloadpacket in _SQUEEZES else ()
    result = call()
    axes = args[1] if shape and len(args) > 1 else range(len(shape))
    _check_not_one(shape[axis] for axis in ([axes] if isinstance(axes, int) else axes))
    return result


def _checking_copies() -> Interceptor:
    """`contiguous` and `reshape` copy where a size of 1 would have made them give a view.

    That shows only if the copy or its source is then written.
    """
    sizes_behind: dict[StorageWeakRef, list[Any]] = {}

    def check(function: OpOverload, args: Sequence[Any], call: Callable[[], Any]) -> Any:
        result = call()
        if function is aten.clone.default and args[1] not in (None, torch.preserve_format):
            sizes = [*filter(free_unbacked_symbols, result.shape)]
            if sizes and not statically_known_true(sym_eq(args[0].stride(), result.stride())):
                for x in (args[0], result):
                    sizes_behind.setdefault(StorageWeakRef(x.untyped_storage()), []).extend(sizes)
        for x in written_by(function, args) if sizes_behind else ():
            if x.layout is torch.strided:
                _check_not_one(sizes_behind.get(StorageWeakRef(x.untyped_storage()), ()))
        return result

    return check


class _BackedItem(SymNumberMemoDescriptor):
    """Dynamo guards on the `item` of an integer input, so AOTAutograd must see the same symbol.

    It would make a new one, and assume what it likes of that, with neither guard nor assertion.
    """

    _name = "item_memo"

    def __get__(self, tensor: Any, owner: Any = None) -> Any:
        if isinstance(item := tensor._item_memo, torch.SymInt) and item.node.has_hint():
            # A copy, or the forward pass would read it from a tangent that has it as a size.
            tensor._item_memo = torch.SymInt(copy.copy(item.node))
            tensor._item_memo_epoch = tensor.fake_mode.epoch
        return super().__get__(tensor, owner)


def _quotient(a: float, b: float) -> float:
    return a / b if b else torch.tensor(a, dtype=torch.float64, device="cpu").div(b).item()


def _divide_as_derivatives_do(joint: GraphModule) -> None:
    """Their C++ divides by a size of zero, as for a variance of one value, where Python raises."""
    for node in joint.graph.find_nodes(op="call_function", target=operator.truediv):
        if node.meta.get("partitioner_tag") == "is_backward":
            node.target = _quotient


@contextlib.contextmanager
def corrected_for_dynamo() -> Iterator[None]:
    with (
        traced_with_true_layouts(),
        intercepting(_check_squeeze),
        intercepting(_checking_copies()),
        faked_with_memory(),
    ):
        yield


@contextlib.contextmanager
def corrected_for_aot() -> Iterator[None]:
    users_pass: Any = torch._functorch.config.joint_custom_pass

    def joint_pass(joint: GraphModule, inputs: object) -> Any:
        _divide_as_derivatives_do(joint)
        return users_pass(joint, inputs) if users_pass else joint

    with (
        traced_with_true_layouts(),
        updates_keeping_layouts(),
        recorded_as_zeros(),
        mock.patch.object(FakeTensor, "item_memo", _BackedItem()),
        torch._functorch.config.patch(joint_custom_pass=joint_pass),
    ):
        yield
