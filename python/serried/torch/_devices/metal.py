"""The Metal driver of the GPU back end, on PyTorch's own tensors and command queue."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from serried import _core
from serried._errors import Error

DEVICE = "mps"


def _bytes_of(tensor: Tensor) -> Tensor:
    """From its first element to the end of its storage."""
    whole = torch.empty(0, dtype=torch.uint8, device=DEVICE).set_(tensor.untyped_storage())
    return whole[int(tensor.storage_offset()) * tensor.itemsize :]


class Driver:
    def allocate(self, size: int) -> Tensor:
        require_metal()  # every call of a program allocates first
        return torch.empty(size, dtype=torch.uint8, device=DEVICE)

    def upload(self, data: bytearray, memory: Tensor) -> None:
        memory[: len(data)].copy_(torch.frombuffer(data, dtype=torch.uint8))

    def download(self, memory: Tensor, first: int, size: int) -> bytearray:
        data = bytearray(size)
        torch.frombuffer(data, dtype=torch.uint8).copy_(_bytes_of(memory)[first : first + size])
        return data

    def compile(self, source: str) -> tuple[Callable[..., None], Any]:
        library = torch.mps.compile_shader(source)
        return library.run, library  # the library must outlive its function

    def launch(
        self,
        function: tuple[Callable[..., None], Any],
        groups: int,
        threads: int,
        buffers: list[Tensor],
        numbers: list[int],
    ) -> None:
        # A list of integers arrives as an array of int64.
        function[0](*buffers, numbers, threads=groups * threads, group_size=threads)


def require_metal() -> None:
    if not torch.backends.mps.is_available():
        raise Error("the metal back end needs a Mac, and a PyTorch that has the mps device")


_core.add_metal(Driver())
