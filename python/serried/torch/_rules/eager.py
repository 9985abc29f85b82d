"""One of Serried's operators on PyTorch's tensors, outside any compiled graph."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import torch

from serried import _core
from serried._core import Graph, Type
from serried._errors import Error
from serried.torch._devices.framework import DTYPES, materialised
from serried.torch._devices.placement import Placement
from serried.torch._internals.symbolic import hint_of
from serried.torch._rules.rule import Call, Rule
from serried.torch._rules.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class _Kind:
    """What generated code depends on: a tensor's dtype and rank. A size has no dtype."""

    dtype: torch.dtype | None = None
    rank: int = 0


def _described(argument: Any, inputs: list[Any]) -> Any:
    """A hashable description of an argument. Its tensors and sizes are appended to `inputs`."""
    if isinstance(argument, list | tuple):
        return tuple(_described(item, inputs) for item in argument)
    if isinstance(argument, torch.Tensor):
        inputs.append(argument)
        return _Kind(argument.dtype, argument.dim())
    if isinstance(argument, int | torch.SymInt) and not isinstance(argument, bool):
        inputs.append(argument)
        return _Kind()
    return argument.hex() if isinstance(argument, float) else argument  # so that NaN equals NaN


def _graph_of(name: str, rule: Rule, kinds: Any, inputs: Sequence[Any]) -> Graph:
    graph, examples = Graph(), iter(inputs)
    graph.set_origin(name, "", False)

    def operand(kind: Any) -> Any:
        if isinstance(kind, tuple):
            return [*map(operand, kind)]
        if not isinstance(kind, _Kind):
            return float.fromhex(kind) if isinstance(kind, str) else kind
        example = next(examples)
        extents = example.shape if kind.dtype else [example]
        shape = [graph.add_symbol(hint_of(extent)) for extent in extents]
        if kind.dtype is None:
            graph.input(Type.foreign(shape), False)
            return shape[0]
        if kind.dtype not in DTYPES:
            raise Error(f"{name}: Serried has no dtype {kind.dtype}")
        return graph.input(Type.tensor(DTYPES[kind.dtype], shape), False)

    result = rule(Call(graph, Sizes(graph), []), *operand(kinds))
    graph.outputs = [graph.export(result, range(len(result.shape)), False)]
    return graph


class EagerOperator:
    """A cached program of one operator. Every size is a symbol, so few calls compile."""

    def __init__(self, name: str, rule: Rule) -> None:
        self._graph_of = functools.partial(_graph_of, name, rule)
        self._name = name
        self._programs: dict[Any, _core.Caller] = {}

    def check(self, *arguments: Any) -> None:
        """Refuses the ranks and dtypes that a call would."""
        inputs: list[Any] = []
        self._graph_of(_described(arguments, inputs), inputs)

    def run(self, *arguments: Any) -> Any:
        inputs: list[Any] = []
        kinds = _described(arguments, inputs)
        tensors = [x for x in inputs if isinstance(x, torch.Tensor)]
        key = (kinds, *(x.device for x in tensors))
        if key not in self._programs:
            placement = Placement.of(tensors, _core.codegen_named(""))
            reasons = (placement.why_unsupported(materialised(x)) for x in tensors)
            if reason := next(filter(None, reasons), None):
                raise Error(f"{self._name}: {reason}")
            graph = self._graph_of(kinds, inputs)
            program = _core.compile(graph, placement.codegen)
            self._programs[key] = _core.Caller(program, placement.framework)
        return self._programs[key].run([], [*map(materialised, inputs)])[0]
