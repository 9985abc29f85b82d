"""Tracks the *sites* of a program: the calls that read a size or a number from data.

If the graph is broken at a site, the code after it sees an ordinary size, as under plain
`torch.compile`.
"""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from serried.torch._internals import graph_breaks, symbolic
from serried.torch._internals.operators import OpOverload
from serried.torch._internals.pytree import tree_leaves

Site = tuple[tuple[object, ...], ...]  # positions in the source, from the innermost call outwards


def _headline(error: BaseException) -> str:
    """The message, up to where PyTorch starts to list tensors and hints."""
    return re.split(r"\n| ?\[?FakeTensor\(| \(unhinted", str(error).strip())[0]


def summary_of(error: BaseException) -> str:
    return textwrap.shorten(_headline(error), 160) or type(error).__name__


class Breaks:
    """The sites at which graphs end, each with the reason."""

    def __init__(self, reasons: Iterable[tuple[Site, str]] = ()) -> None:
        self._reasons = dict(reasons)

    def copy(self) -> "Breaks":
        return Breaks(self._reasons.items())

    def add(self, sites: Iterable[Site], reason: str) -> None:
        # A break in a callee makes that a frame of its own, which sees only the inner calls.
        for site in sites:
            self._reasons |= {site[:depth]: reason for depth in range(1, len(site) + 1)}

    def reason_at(self, site: Site) -> str | None:
        return self._reasons.get(site)


def _here() -> Site:
    stack = reversed(graph_breaks.traced_stack())
    return tuple((frame.filename, frame.lineno, frame.colno, frame.end_colno) for frame in stack)


class Sites:
    """The sites of one trace, by the names of the symbols that PyTorch has made for them."""

    def __init__(self, breaks: Breaks) -> None:
        self._breaks = breaks
        self._sites: dict[str, set[Site]] = {}

    def __bool__(self) -> bool:
        return bool(self._sites)

    def find(self, operator: OpOverload, _args: Sequence[Any], call: Callable[[], Any]) -> Any:
        """Under Dynamo, notes each new site, or ends the graph there."""
        try:
            result = call()
        except graph_breaks.HANDLED_BY_DYNAMO:
            raise
        except RuntimeError as error:
            if torch.Tag.dynamic_output_shape in operator.tags:
                graph_breaks.break_graph(
                    f"PyTorch cannot trace {operator} here ({summary_of(error)})"
                )
            raise
        if symbols := self._new_symbols():
            if reason := self._breaks.reason_at(site := _here()):
                graph_breaks.break_graph(reason)
            self._sites |= {symbol: {site} for symbol in symbols}
        return result

    def follow(self, _operator: OpOverload, args: Sequence[Any], call: Callable[[], Any]) -> Any:
        """Under AOTAutograd, attributes each new symbol to the sites of the operator's operands."""
        result = call()
        if symbols := self._new_symbols():
            operands = [x for x in tree_leaves(args) if isinstance(x, torch.Tensor | torch.SymInt)]
            sites = self._of(map(str, symbolic.free_unbacked_symbols(operands)))
            self._sites |= dict.fromkeys(symbols if sites else (), sites)
        return result

    def blamed_for(self, error: BaseException) -> set[Site]:
        """The sites whose symbols the error names, or all if it names none."""
        return self._of(re.findall(r"\w+", _headline(error))) or self._of(self._sites)

    def _of(self, symbols: Iterable[str]) -> set[Site]:
        return {site for symbol in symbols for site in self._sites.get(symbol, ())}

    def _new_symbols(self) -> list[str]:
        return [name for name in symbolic.fresh_unbacked_symbols() if name not in self._sites]
