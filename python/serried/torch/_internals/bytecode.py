"""Edits the bytecode that Dynamo makes for a frame, to catch the errors of its compiled graph."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

import torch
from torch._dynamo import bytecode_transformation as bytecode
from torch._dynamo.codegen import PyCodegen
from torch._dynamo.resume_execution import ContinueExecutionCache

from serried.torch._internals import Tracer
from serried.torch._internals.fake import wrapped

Handler = Callable[[BaseException, Callable[..., Any], tuple[Any, ...]], Any]

_PACKED = (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)


@contextlib.contextmanager
def calls_of_graphs(tracer: Tracer) -> Iterator[list[Any]]:
    """Collects the instruction of the frame's new bytecode that calls the compiled graph."""
    calls: list[Any] = []

    def compile_and_call(usual: Any, *args: Any) -> Any:
        instructions, source = usual(*args)
        calls.extend(instructions[-1:])
        return instructions, source

    with wrapped(tracer.output, "compile_and_call_fx_graph", compile_and_call):
        yield calls


def _positional_copy(code: CodeType) -> CodeType:
    """A copy whose parameters are all positional. Dynamo caches its compilations separately."""
    packed = sum(bool(code.co_flags & flag) for flag in _PACKED)
    copy = code.replace(
        co_argcount=code.co_argcount + code.co_kwonlyargcount + packed,
        co_kwonlyargcount=0,
        co_flags=code.co_flags & ~sum(_PACKED),
    )
    resumed = ContinueExecutionCache.generated_code_metadata
    if code in resumed:
        resumed[copy] = resumed[code]
    return copy


def _handle(handler: Handler, code: CodeType, scope: Any, error: Any, cells: Any, args: Any) -> Any:
    return handler(error, FunctionType(code, scope, closure=cells), args)


def catch_errors(tracer: Tracer, call: bytecode.Instruction, handler: Handler) -> None:
    """If `call` raises, the frame returns `handler(error, function, arguments)`.

    `function(*arguments)` runs the frame again from its start. The handler is reached through the
    exception table, so a call that does not raise pays nothing for it.
    """
    output, copy = tracer.output, _positional_copy(tracer.f_code)
    handle = torch.compiler.disable(functools.partial(_handle, handler, copy, tracer.f_globals))
    # error = <the exception>; return handle(error, (*free variables,), (*arguments,))
    error, code = output.new_var("error"), PyCodegen(tracer)
    code.store(error)
    code.extend_output(code.load_function_name(output.install_global("__rerun", handle), True))
    code.append_output(code.create_load(error))
    code.extend_output([*map(code.create_load_closure, copy.co_freevars)])
    code.append_output(bytecode.create_build_tuple(len(copy.co_freevars)))
    for name in copy.co_varnames[: copy.co_argcount]:
        is_cell = name in copy.co_cellvars
        code.append_output(code.create_load_deref(name) if is_cell else code.create_load(name))
    code.append_output(bytecode.create_build_tuple(copy.co_argcount))
    code.extend_output(bytecode.create_call_function(3, False))
    code.append_output(bytecode.create_instruction("RETURN_VALUE"))
    instructions = code.get_instructions()
    call.exn_tab_entry = bytecode.InstructionExnTabEntry(call, call, instructions[0], 0, False)
    output.output_instructions.extend(instructions)
