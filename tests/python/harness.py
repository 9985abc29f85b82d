"""Runs a function eagerly, as generated code and in the interpreter, and judges the outcome."""

import gc
from contextlib import nullcontext
from functools import partial

import torch
from judge import Judge
from judge import assert_close as assert_close
from torch.utils._pytree import tree_map_only

from serried.torch._internals.pytree import tree_leaves


def speed_up_tracing():
    # Tracing makes so many objects that collections would take a tenth of the time.
    gc.freeze()
    gc.set_threshold(50_000)
    # Dynamo flushes the CPU's caches to time its guards, for a log: a twentieth of the time.
    torch._dynamo.guards.profile_guard_manager = lambda *_: 0.0


def compiled(function, *, dynamic=None, strict=True, codegen=None):
    options = {"strict": strict, "codegen": codegen}
    return torch.compile(
        function,
        backend="serried",
        fullgraph=True,
        dynamic=dynamic,
        options=options,
        isolate_recompiles=True,
    )


def twin(tensor, *, widen=False, device=None):
    """A copy with the same strides and offset, which `clone` would not keep."""
    storage = tensor.new_empty(0).set_(tensor.untyped_storage()).to(device, copy=True)
    if widen and tensor.is_floating_point():
        storage = storage.double()
    copy = storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return copy.detach().requires_grad_(tensor.requires_grad)


def outcome(function, arguments, *, widen=False):
    """The results, then the gradients, then the arguments as the call left them."""
    arguments = tree_map_only(torch.Tensor, lambda x: twin(x, widen=widen), arguments)
    results = tree_leaves(function(*arguments))
    tensors = [x for x in tree_leaves(arguments) if torch.is_tensor(x)]
    leaves = [x for x in tensors if x.requires_grad and x.is_leaf]
    roots = [x for x in results if torch.is_tensor(x) and x.requires_grad]
    if leaves and roots:
        # Exact in every dtype. Positive, as eager's segment_reduce shares only those among ties.
        generator = torch.Generator().manual_seed(0)
        seeds = [
            (torch.randint(2, 9, x.shape, generator=generator, device="cpu") / 4).to(x)
            for x in roots
        ]
        results += torch.autograd.grad(roots, leaves, seeds, materialize_grads=True)
    return results + tensors


def outcome_on(device, function, arguments):
    """With the arguments, and the tensors that it makes, on a device. The outcome is on the CPU."""
    arguments = tree_map_only(torch.Tensor, lambda x: twin(x, device=device), arguments)
    # A default device slows every operator, and is one more thing for Dynamo to trace.
    with nullcontext() if device == "cpu" else torch.device(device):
        results = outcome(function, arguments)
    assert all(x.device.type == device for x in results if torch.is_tensor(x))
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, results)


def judge_of(function, arguments):
    return Judge(partial(outcome, function, arguments))


def agrees(function, *arguments, **settings):
    """Judges the values, dtypes and gradients of generated code and of the interpreter."""
    agrees_on_each(function, [arguments], **settings)


def agrees_on_each(function, calls, codegens=(None, "interpreter"), **settings):
    engines = [compiled(function, codegen=codegen, **settings) for codegen in codegens]
    for arguments in calls:
        judge = judge_of(function, arguments)
        for engine in engines:
            with judge.same_draws():
                judge.check(outcome(engine, arguments))


def floats(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).requires_grad_()


def offsets_of(lengths):
    return torch.nn.functional.pad(lengths.cumsum(0), (1, 0))


def skewed_lengths(rows, mean):
    raw = torch.randn(rows).exp()
    return (raw * mean / raw.mean()).round().long()
