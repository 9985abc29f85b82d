"""Runs a frame again from its start, if its compiled graph raises an error.

Dynamo's code for a frame calls the graph first, and only then does what else the frame would have
done. A graph updates its inputs last. So a graph that raises leaves no trace but its random draws.
"""

import functools
import inspect
from collections.abc import Callable, Collection
from types import CodeType, FunctionType
from typing import Any

import torch
from torch._dynamo import bytecode_transformation as bytecode
from torch._dynamo.codegen import PyCodegen
from torch._dynamo.resume_execution import ContinueExecutionCache

from serried.torch._internals.hooks import Tracer, may_be_cut

Handler = Callable[[BaseException, Callable[..., Any], tuple[Any, ...]], Any]

_PACKED = (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)


def can_rerun(tracer: Tracer) -> bool:
    """Not if Python's `random` draws for the graph, or an early part of it may update an input."""
    output = tracer.output
    inputs = (node.meta.get("example_value") for node in output.graph.find_nodes(op="placeholder"))
    updates = (x._version for x in inputs if isinstance(x, torch.Tensor) and not x.is_inference())
    return not output.random_calls and not (may_be_cut(tracer) and any(updates))


def undoing_draws(
    graph: Callable[..., Any], devices: Collection[torch.device]
) -> Callable[..., Any]:
    """If the graph raises, the generators of these devices are as they were before it."""
    owners = [
        (torch.get_device_module(d), [d]) if d.type != "cpu" else (torch, []) for d in devices
    ]

    def run(*inputs: Any) -> Any:
        states = [module.get_rng_state(*device) for module, device in owners]
        try:
            return graph(*inputs)
        except Exception:
            for state, (module, device) in zip(states, owners, strict=True):
                module.set_rng_state(state, *device)
            raise

    return run if devices else graph


def _twin_of(code: CodeType) -> CodeType:
    """The same code, which Dynamo compiles apart, and whose parameters are all positional."""
    packed = sum(bool(code.co_flags & flag) for flag in _PACKED)
    twin = code.replace(
        co_argcount=code.co_argcount + code.co_kwonlyargcount + packed,
        co_kwonlyargcount=0,
        co_flags=code.co_flags & ~sum(_PACKED),
    )
    resumed = ContinueExecutionCache.generated_code_metadata
    if code in resumed:
        resumed[twin] = resumed[code]
    return twin


def _handle(handler: Handler, code: CodeType, scope: Any, error: Any, cells: Any, args: Any) -> Any:
    return handler(error, FunctionType(code, scope, closure=cells), args)


def catch_errors(tracer: Tracer, call: bytecode.Instruction, handler: Handler) -> None:
    """If `call` raises, the frame returns `handler(error, function, arguments)`.

    `function(*arguments)` is the frame anew. An entry in the exception table costs a call nothing.
    """
    output, twin = tracer.output, _twin_of(tracer.f_code)
    handle = torch.compiler.disable(functools.partial(_handle, handler, twin, tracer.f_globals))
    error, code = output.new_var("error"), PyCodegen(tracer)
    code.store(error)
    code.extend_output(code.load_function_name(output.install_global("__rerun", handle), True))
    code.append_output(code.create_load(error))
    code.extend_output([*map(code.create_load_closure, twin.co_freevars)])
    code.append_output(bytecode.create_build_tuple(len(twin.co_freevars)))
    for name in twin.co_varnames[: twin.co_argcount]:
        is_cell = name in twin.co_cellvars
        code.append_output(code.create_load_deref(name) if is_cell else code.create_load(name))
    code.append_output(bytecode.create_build_tuple(twin.co_argcount))
    code.extend_output(bytecode.create_call_function(3, False))
    code.append_output(bytecode.create_instruction("RETURN_VALUE"))
    instructions = code.get_instructions()
    call.exn_tab_entry = bytecode.InstructionExnTabEntry(call, call, instructions[0], 0, False)
    output.output_instructions.extend(instructions)
