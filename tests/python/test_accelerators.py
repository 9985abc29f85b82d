"""The CUDA and Metal drivers, and PyTorch's tensors on them, with no GPU: see stand_ins.py."""

import ctypes.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import compiled, floats, judge_of, outcome
from stand_ins import MODULES, nvidia_counts, stand_in, stand_in_for_metal
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import serried as sr
from serried import _core
from serried.torch._devices.placement import Placement
from serried.torch._internals.fake import FakeTensorMode, TracingContext, make_fx
from serried.torch._translation.translate import translate
from serried.torch._translation.updates import PureGraph


def model(x, index, weights):
    picked = (x[index] @ weights).tanh()
    totals = torch.zeros_like(x).index_add(0, index, picked)
    return totals[totals.var(1) > 0] * torch.arange(0.5, 3)


def works_in_place(codegen):
    function = compiled(model, codegen=codegen)
    for rows in (500, 0):
        arguments = floats(3, 40).T[5:], torch.randint(35, (rows,)), floats(3, 3)
        judge_of(model, arguments).check(outcome(function, arguments))
    with pytest.raises(IndexError, match=r"\[1\] = 99"):
        compiled(lambda x, at: x[at], codegen=codegen)(floats(9), torch.tensor([77, 0, 99])[1:])


def test_metal_works_on_pytorchs_tensors(monkeypatch):
    stand_in_for_metal(monkeypatch)
    works_in_place("metal")
    with pytest.raises(RuntimeError, match=r"torch\.float64, which metal lacks"):
        compiled(lambda x: x.double().exp(), codegen="metal")(floats(3))


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="there is a Metal device")
def test_metal_says_what_it_needs():
    with pytest.raises(RuntimeError, match="needs a Mac"):
        compiled(torch.exp, codegen="metal")(floats(3))
    with pytest.raises(sr.Error, match="needs a Mac"):
        sr.compile(sr.exp, codegen="metal")(np.ones(3, "f"))


@pytest.mark.skipif(ctypes.util.find_library("cuda") is not None, reason="there is a driver")
def test_cuda_says_what_it_needs():
    with pytest.raises(sr.Error, match=r"needs libcuda\.so\.1: install NVIDIA's driver"):
        sr.compile(sr.exp, codegen="cuda")


def translated(function, codegen, monkeypatch):
    """The back end, and the fallbacks. No driver is opened."""
    monkeypatch.setattr(_core, "has_float64", lambda _: True)
    with FakeTensorMode(shape_env=ShapeEnv()) as mode:
        examples = torch.empty(4, device="cuda:1"), torch.empty(()), torch.empty(4)
        module = make_fx(function, tracing_mode="fake")(*examples)
    pure = PureGraph(module, len(module.graph.output_node().args[0]))
    with torch._guards.tracing(TracingContext(mode)):
        translation = translate(pure, Placement.of(examples, codegen))
    return translation.placement.codegen, {n.name: why for n, why in translation.fallbacks}


def test_cuda_tensors_are_left_to_pytorch_unless_cuda_is_chosen(monkeypatch):
    def function(x, number, vector):
        return x.sin() * number, vector.cos()

    off = "a tensor is on the device cuda, and the codegen 'cuda' was not chosen"
    assert translated(function, "llvm", monkeypatch) == ("llvm", {"sin": off, "mul": off})
    elsewhere = "a tensor is on the device cpu, but the graph runs on cuda:1"
    assert translated(function, "cuda", monkeypatch) == ("cuda:1", {"cos": elsewhere})


def test_the_softmax_of_cudas_autocast_is_compiled(monkeypatch):
    def function(x, _number, _vector):
        aten = torch.ops.aten
        y, z = aten._softmax(x.half(), 0, True), aten._log_softmax(x.half(), 0, True)
        return (
            aten._softmax_backward_data(x, y, 0, torch.half),
            aten._log_softmax_backward_data(x, z, 0, torch.half),
        )

    assert translated(function, "cuda", monkeypatch) == ("cuda:1", {})


def test_the_rms_norm_that_cuda_fuses_is_compiled(monkeypatch):
    def function(x, _number, _vector):
        y, scale = torch.ops.aten._fused_rms_norm(x, [4], x, None)
        return torch.ops.aten._fused_rms_norm_backward(y, x, [4], scale, x, [True, True])

    assert translated(function, "cuda", monkeypatch) == ("cuda:1", {})


def _on_a_stand_in_for_cuda():
    counts, stream = nvidia_counts(), [16]
    stand_in(pytest.MonkeyPatch(), "cuda", stream_of=lambda _: stream[0])
    works_in_place("cuda")
    assert (counts.stream, counts.changes_of_stream, counts.allocations) == (16, 1, 0)

    stream[0], counts.copied_bytes = 32, 0
    assert compiled(lambda x: (x * 2).sum(), codegen="cuda")(torch.ones(9000)) == 18_000
    assert (counts.stream, counts.copied_bytes) == (32, 0)

    stream[0] = 48  # which the stand-in says is being captured
    with pytest.raises(sr.Error, match="a CUDA graph cannot capture"):
        compiled(torch.nonzero, codegen="cuda")(torch.ones(9))

    counts.copied_bytes = 0
    assert sr.compile(sr.sum, codegen="cuda:1")(np.ones(5)).item() == 5
    assert (counts.device, counts.stream, counts.copied_bytes) == (1, 0, 48)
    with pytest.raises(sr.Error, match="could not find device 2"):
        sr.compile(sr.sum, codegen="cuda:2")
    with pytest.raises(sr.Error, match=r"could not allocate \d+ bytes: out of memory"):
        sr.compile(lambda x: x[:, None] * x, codegen="cuda")(np.ones(9000))
    assert counts.allocations == 0


def test_the_cuda_driver(tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(MODULES / "nvidia_shim.so")
    log = tmp_path / "log"
    with log.open("w") as errors:
        child = subprocess.run(
            [sys.executable, "-c", f"import {__name__}; {__name__}._on_a_stand_in_for_cuda()"],
            cwd=Path(__file__).parent,
            env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "SERRIED_DEBUG": "gpu"},
            stderr=errors,
        )
    assert child.returncode == 0, log.read_text()[-3000:]
