"""What a backward pass is given: by its forward pass, and by the user's code."""

import contextlib
from typing import Any

import torch
from torch._C import _autograd, _functorch
from torch._custom_class_base import CustomClassBase
from torch._functorch._aot_autograd import utils
from torch._library.opaque_object import register_custom_class
from torch.autograd import forward_ad

from serried._errors import Error
from serried.torch._devices.framework import materialised


class Private(CustomClassBase):
    """Tensors that reach the backward pass as they are. Autograd shows them to no hook."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self._tensors = tensors

    def take(self) -> list[torch.Tensor]:
        """Like autograd, it lets go of them unless the graph is retained."""
        tensors = self._tensors
        if not _autograd._get_current_graph_task_keep_graph():
            self._tensors = []
        return tensors


register_custom_class(Private, typ="symbolic")


def hooks_left_to_autograd() -> contextlib.AbstractContextManager[None]:
    """Keeps AOTAutograd from inlining hooks that are FX modules. They then run as others do."""
    if utils.saved_tensors_hooks_are_inlineable(utils.top_saved_tensors_hooks()):
        return torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, torch.Tensor.detach)
    return contextlib.nullcontext()


def _unwrapped(tensor: Any) -> torch.Tensor:
    """Asks a subclass for a plain tensor as AOTAutograd does, which waits for a collective."""
    coerce = getattr(tensor, "__coerce_same_metadata_as_tangent__", None)
    plain = coerce(None, torch.Tensor) if coerce else None
    if type(plain) is not torch.Tensor:
        raise Error(
            f"a backward pass that was compiled for plain tensors got a {type(tensor).__name__}, "
            "as a gradient or from a hook for saved tensors"
        )
    return plain


def plain_for_backward(value: Any) -> Any:
    """Dynamo's guards vouch for a forward pass's inputs, but not for gradients or what is saved.

    The program itself checks dtypes, shapes, devices and indices.
    """
    if not isinstance(value, torch.Tensor):
        return value
    if type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        value = _unwrapped(value)
    if _functorch.is_legacy_batchedtensor(value) or _functorch.is_functorch_wrapped_tensor(value):
        raise Error(
            "a compiled backward pass takes no batch of gradients, as `is_grads_batched`, `vmap` "
            "and `vectorize` make, nor any tensor of torch.func's; call torch.func.jacrev inside "
            "the compiled function instead"
        )
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(value).tangent is not None:
        raise Error("a compiled backward pass takes no dual tensor, whose tangent it would lose")
    return materialised(value) if value.layout is torch.strided else value.to_dense()
