"""PyTorch's tensors and threads, as the runtime borrows them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from serried._core import DType, Framework
from serried.torch._internals.runtime import THREADS, fast_cpu_allocator, is_lazy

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


def materialised(value: Any) -> Any:
    """A copy of a lazy tensor, whose memory a kernel can read. Other values are unchanged."""
    return value.clone() if isinstance(value, torch.Tensor) and is_lazy(value) else value


def _sizes_of(value: torch.Tensor | int) -> list[int]:
    return list(value.shape) if isinstance(value, torch.Tensor) else [value]


def framework_on(
    device: torch.device,
    memory_of: Callable[[torch.Tensor], int] | None = None,
    stream: Callable[[], int] | None = None,
) -> Framework:
    def empty(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)

    allocate = (fast_cpu_allocator() if device == CPU else None) or empty
    exchange = torch.Tensor.__dlpack_c_exchange_api__
    return Framework(exchange, allocate, _sizes_of, list(DTYPES), *THREADS, memory_of, stream)
