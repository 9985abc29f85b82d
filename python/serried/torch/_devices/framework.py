"""PyTorch's tensors and threads, as the runtime borrows them."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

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
CPU = torch.device("cpu")


def is_lazy(tensor: torch.Tensor) -> bool:
    return tensor.is_neg() or tensor._is_zerotensor()


def materialised(value: Any) -> Any:
    """The same value, with its elements really in its memory."""
    return value.clone() if isinstance(value, torch.Tensor) and is_lazy(value) else value


def _sizes_of(value: torch.Tensor | int) -> list[int]:
    return list(value.shape) if isinstance(value, torch.Tensor) else [value]


def _address_of(name: str) -> int:
    function = ctypes.CDLL(torch._C.__file__)[name]
    return ctypes.cast(function, ctypes.c_void_p).value or 0


_THREADS = _address_of("torch_parallel_for"), _address_of("torch_get_num_threads")


def framework_on(
    device: torch.device,
    memory_of: Callable[[torch.Tensor], int] | None = None,
    stream: Callable[[], int] | None = None,
) -> Framework:
    def empty(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)

    guards: Any = torch._C._dynamo.guards
    # Inductor's own skips the dispatcher, which is most of the cost.
    allocate = guards._empty_strided_cpu if device == CPU else empty
    return Framework(
        torch._C._to_dlpack, allocate, _sizes_of, list(DTYPES), *_THREADS, memory_of, stream
    )
