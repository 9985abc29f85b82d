"""What compiled programs need when they run: tensors' memory, threads, and autograd's state."""

import ctypes
from collections.abc import Callable
from typing import Any

import torch
from torch._C._autograd import _get_current_graph_task_keep_graph
from torch._C._functorch import is_functorch_wrapped_tensor, is_legacy_batchedtensor
from torch._custom_class_base import CustomClassBase
from torch._library.opaque_object import register_custom_class
from torch.autograd import forward_ad

from serried.torch._internals.missing import require

require(torch.Tensor, "_is_zerotensor")
require(forward_ad, "_current_level")
require(torch._C._FunctionBase, "maybe_clear_saved_tensors")

has_storage = torch._C._has_storage
# Unlike `data_ptr`, this does not copy a tensor that is shared until it is written.
address_of: Callable[[torch.Tensor], int] = torch.Tensor.const_data_ptr  # type: ignore[attr-defined]
without_autocast = torch._C._DisableAutocast


def _function_named(name: str) -> int:
    function = ctypes.CDLL(torch._C.__file__)[name]
    return ctypes.cast(function, ctypes.c_void_p).value or 0


# The addresses of the C functions through which the runtime borrows PyTorch's threads.
THREADS = _function_named("torch_parallel_for"), _function_named("torch_get_num_threads")


def fast_cpu_allocator() -> Callable[..., torch.Tensor] | None:
    """Inductor's `empty_strided`, if there is one. It skips the dispatcher, most of the cost."""
    return getattr(torch._C._dynamo.guards, "_empty_strided_cpu", None)


def current_cuda_stream(device: torch.device) -> int:
    """Its address. `torch.cuda.current_stream` takes as long as two launches."""
    return torch._C._cuda_getCurrentRawStream(device.index)


def memory_of(tensor: torch.Tensor) -> int:
    """A number that the views of one storage share."""
    return tensor.untyped_storage()._cdata if has_storage(tensor) else id(tensor)


def is_lazy(tensor: torch.Tensor) -> bool:
    """Whether its memory does not hold its values, as it is flagged as negated or as all zeros."""
    return tensor.is_neg() or tensor._is_zerotensor()


def is_transformed(tensor: torch.Tensor) -> bool:
    """Whether it is a wrapper of `vmap` or of another of `torch.func`'s transforms."""
    return is_legacy_batchedtensor(tensor) or is_functorch_wrapped_tensor(tensor)


def is_dual(tensor: torch.Tensor) -> bool:
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def as_plain_tangent(subclass: torch.Tensor) -> object:
    """Asks a subclass for a plain tensor as AOTAutograd does. That waits for a collective."""
    coerce = getattr(subclass, "__coerce_same_metadata_as_tangent__", None)
    return coerce(None, torch.Tensor) if coerce else None


def is_graph_retained() -> bool:
    """Whether the running backward pass was called with `retain_graph`."""
    return _get_current_graph_task_keep_graph()


def release_saved_tensors(ctx: Any) -> None:
    """Drops an autograd function's references to what it saved, unless the graph is retained."""
    ctx.maybe_clear_saved_tensors()


class Opaque(CustomClassBase):
    """AOTAutograd passes objects of a subclass from forward to backward, and does not look in."""

    def __init_subclass__(cls) -> None:
        register_custom_class(cls, typ="symbolic")


def without_base(x: torch.Tensor) -> torch.Tensor:
    """A saved view of an output would keep that alive, and through it the node that saved it."""
    return x.detach() if x._is_view() else x
