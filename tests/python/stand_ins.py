"""Has the CUDA and Metal drivers take tensors in main memory for their device's."""

import ctypes
import dataclasses
import types
from pathlib import Path

import torch

from serried import _core
from serried.torch._devices import metal
from serried.torch._devices.placement import ACCELERATORS

MODULES = Path(_core.__file__).parent


def stand_in(monkeypatch, codegen, **changes):
    changed = dataclasses.replace(ACCELERATORS[codegen], device_type="cpu", **changes)
    monkeypatch.setitem(ACCELERATORS, codegen, changed)


def stand_in_for_metal(monkeypatch):
    """`compile_shader` runs on the shim."""
    shim = ctypes.CDLL(MODULES / "serried_metal_shim.so")
    shim.shim_compile.restype = ctypes.c_void_p

    def compile_shader(source):
        code = ctypes.c_void_p(shim.shim_compile(source.encode(), False))

        def run(*arguments, threads, group_size):
            *buffers, numbers = arguments
            pointers = (ctypes.c_void_p * len(buffers))(*map(torch.Tensor.data_ptr, buffers))
            packed = (ctypes.c_int64 * len(numbers))(*numbers)
            shim.shim_launch(
                code, ctypes.c_int64(threads // group_size), group_size, pointers, packed
            )

        return types.SimpleNamespace(run=run)

    stand_in(monkeypatch, "metal")
    monkeypatch.setattr(metal, "DEVICE", "cpu")
    monkeypatch.setattr(torch.mps, "compile_shader", compile_shader)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)


def nvidia_counts():
    """What tests/shim/nvidia.cpp has seen so far."""

    class Counts(ctypes.Structure):
        _fields_ = tuple(
            (name, ctypes.c_int64)
            for name in ("allocations", "copied_bytes", "device", "stream", "changes_of_stream")
        )

    function = ctypes.CDLL("libcuda.so.1").nvidia_counts
    function.restype = ctypes.POINTER(Counts)
    return function().contents
