"""The inputs of a backward pass: what its forward pass saved, and the user's gradients."""

from typing import Any

import torch

from serried._errors import Error
from serried.torch._devices.framework import materialised
from serried.torch._internals import runtime


class Private(runtime.Opaque):
    """Tensors that reach the backward pass without passing through any hook for saved tensors.

    Kernels use the indices among them without a check, so no user's code may replace them.
    """

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self._tensors = tensors

    def take(self) -> list[torch.Tensor]:
        """Like autograd, it lets go of them unless the graph is retained."""
        tensors = self._tensors
        if not runtime.is_graph_retained():
            self._tensors = []
        return tensors


def _unwrapped(tensor: torch.Tensor) -> torch.Tensor:
    plain = runtime.as_plain_tangent(tensor)
    if type(plain) is not torch.Tensor:
        raise Error(
            f"a backward pass that was compiled for plain tensors got a {type(tensor).__name__}, "
            "as a gradient or from a hook for saved tensors"
        )
    return plain


def plain_for_backward(value: Any) -> Any:
    """Turns a gradient or a saved value into a tensor that kernels can read, or raises.

    Dynamo's guards cover only the inputs of the forward pass. The program itself checks dtypes,
    shapes, devices and indices.
    """
    if not isinstance(value, torch.Tensor):
        return value
    if type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        value = _unwrapped(value)
    if runtime.is_transformed(value):
        raise Error(
            "a compiled backward pass takes no batch of gradients, as `is_grads_batched`, `vmap` "
            "and `vectorize` make, nor any tensor of torch.func's; call torch.func.jacrev inside "
            "the compiled function instead"
        )
    if runtime.is_dual(value):
        raise Error("a compiled backward pass takes no dual tensor, whose tangent it would lose")
    return materialised(value) if value.layout is torch.strided else value.to_dense()
