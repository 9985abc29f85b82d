"""PyTorch's tensors and threads, as the runtime borrows them."""

import ctypes
from typing import TypeGuard

import torch

from serried._core import DType, Framework

DTYPES = {
    torch.bool: DType.bool,
    torch.uint8: DType.u8,
    torch.int8: DType.i8,
    torch.int16: DType.i16,
    torch.int32: DType.i32,
    torch.int64: DType.i64,
    torch.float16: DType.f16,
    torch.bfloat16: DType.bf16,
    torch.float32: DType.f32,
    torch.float64: DType.f64,
}
_CPU = torch.device("cpu")


def _is_lazy(tensor: torch.Tensor) -> bool:
    return tensor.is_neg() or tensor._is_zerotensor()


def materialised(value: object) -> object:
    """The same value, with its elements really in its memory."""
    return value.clone() if isinstance(value, torch.Tensor) and _is_lazy(value) else value


def why_foreign(tensor: torch.Tensor) -> str | None:
    """Why Serried's kernels cannot work on this tensor, if they cannot."""
    if tensor.device != _CPU:
        return f"a tensor is on the device {tensor.device.type}"
    if tensor.dtype not in DTYPES:
        return f"a tensor has the dtype {tensor.dtype}"
    if tensor.layout != torch.strided or tensor.is_nested:
        return f"a tensor has the layout {'nested' if tensor.is_nested else tensor.layout}"
    if _is_lazy(tensor):
        return "a tensor's memory does not hold its values"
    return None


def is_native(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, torch.Tensor) and why_foreign(value) is None


def _empty(shape: list[int], strides: list[int], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=_CPU)


def _sizes_of(value: torch.Tensor | int) -> list[int]:
    return list(value.shape) if isinstance(value, torch.Tensor) else [value]


def _address_of(name: str) -> int:
    function = ctypes.CDLL(torch._C.__file__)[name]
    return ctypes.cast(function, ctypes.c_void_p).value or 0


PYTORCH = Framework(
    torch._C._to_dlpack,
    _empty,
    _sizes_of,
    list(DTYPES),
    _address_of("torch_parallel_for"),
    _address_of("torch_get_num_threads"),
)
