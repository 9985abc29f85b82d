"""Looks through a callable's code for `autograd.grad`. A wrong answer costs only time."""

import enum
import functools
import sys
import sysconfig
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("purelib", "platlib"))
_NEVER_SEARCHED = {*sys.stdlib_module_names, "torch", "serried"}


class Gradients(enum.IntEnum):
    NONE = 0
    FINAL = 1
    DIFFERENTIABLE = 2  # the code mentions `create_graph`


def _names_in(code: CodeType) -> set[str]:
    """Those of globals and attributes, and the keywords of calls."""
    inner = (_names_in(one) for one in code.co_consts if isinstance(one, CodeType))
    groups = (one if isinstance(one, tuple) else (one,) for one in code.co_consts)
    keywords = {"create_graph" for group in groups if "create_graph" in map(str, group)}
    return keywords.union(code.co_names, *inner)


def _package_of(x: Any) -> str:
    return str(x.__name__ if isinstance(x, ModuleType) else x.__module__).partition(".")[0]


def _is_foreign(x: object, user: FunctionType) -> bool:
    """Whether it is code of another installed package, which would lead too far."""
    if not isinstance(x, FunctionType | ModuleType | type) or x is torch.autograd.grad:
        return False
    file = getattr(sys.modules.get(package := _package_of(x)), "__file__", None) or ""
    return package != _package_of(user) and file.startswith(_INSTALLED)


class _Search:
    def __init__(self) -> None:
        self._names = {"forward", "__call__"}  # of the attributes that may be used
        self._scopes: list[Any] = []  # the classes and modules that may have them
        self._seen: dict[int, object] = {}

    def gradients_in(self, root: object) -> Gradients:
        pending = [root]
        while pending:
            x = pending.pop()
            if id(x) not in self._seen:
                self._seen[id(x)] = x
                pending += self._reached_from(x)
            if not pending:
                members = (
                    scope[name] for scope in self._scopes for name in scope.keys() & self._names
                )
                pending = [one for one in members if id(one) not in self._seen]
        if id(torch.autograd.grad) not in self._seen:
            return Gradients.NONE
        return Gradients.DIFFERENTIABLE if "create_graph" in self._names else Gradients.FINAL

    def _reached_from(self, x: object) -> Iterator[object]:
        if isinstance(x, FunctionType):
            yield from self._used_by(x)
        elif isinstance(x, MethodType):
            yield from (x.__func__, x.__self__)
        elif isinstance(x, staticmethod | classmethod):
            yield x.__func__
        elif isinstance(x, functools.partial):
            yield from (x.func, *x.args, *x.keywords.values())
        elif isinstance(x, torch.nn.Module):
            yield from (kind for part in x.modules() for kind in type(part).__mro__)
        elif isinstance(x, type | ModuleType) and _package_of(x) not in _NEVER_SEARCHED:
            self._scopes.append(dict(vars(x)))

    def _used_by(self, function: FunctionType) -> Iterator[object]:
        yield vars(function).get("__wrapped__")
        if _package_of(function) in _NEVER_SEARCHED:
            return
        self._names |= (names := _names_in(function.__code__))
        if {"autograd", "grad"} <= names:
            yield torch.autograd.grad
        used = [function.__globals__.get(name) for name in names]
        for cell in function.__closure__ or ():
            try:
                used.append(cell.cell_contents)
            except ValueError:  # the variable is not assigned yet
                continue
        yield from (x for x in used if not _is_foreign(x, function))


def gradients_in(function: object) -> Gradients:
    """It follows submodules, methods, globals and closures, but knows nothing of the arguments."""
    return _Search().gradients_in(function)
