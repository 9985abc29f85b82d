"""The places in a program that read a size or a number from data, and those where a graph must end.

Such a place is a *site*. Where the graph ends at a site, the code after it sees an ordinary size,
as under plain `torch.compile`.
"""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import torch
from torch._dynamo.exc import Unsupported, unimplemented
from torch._guards import TracingContext
from torch._ops import OpOverload
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, free_unbacked_symbols
from torch.utils._pytree import tree_leaves

Site = tuple[tuple[object, ...], ...]  # positions in the source, from the innermost call outwards


def _headline(error: BaseException) -> str:
    """Up to where PyTorch starts to list tensors and hints."""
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


def _end_graph(reason: str) -> NoReturn:
    unimplemented(gb_type="Size from data", context="", explanation=reason, hints=[])


def _here() -> Site:
    stack = reversed(TracingContext.extract_stack())
    return tuple((frame.filename, frame.lineno, frame.colno, frame.end_colno) for frame in stack)


class Sites:
    """Those of one trace, by the symbols that PyTorch has made for what they read."""

    def __init__(self, breaks: Breaks) -> None:
        self._breaks = breaks
        self._sites: dict[str, set[Site]] = {}

    def __bool__(self) -> bool:
        return bool(self._sites)

    def find(self, operator: OpOverload, _args: Sequence[Any], call: Callable[[], Any]) -> Any:
        """Under Dynamo, notes each new site, or ends the graph there."""
        try:
            result = call()
        except (Unsupported, GuardOnDataDependentSymNode):
            raise
        except RuntimeError as error:
            if torch.Tag.dynamic_output_shape in operator.tags:
                _end_graph(f"PyTorch cannot trace {operator} here ({summary_of(error)})")
            raise
        if symbols := self._new_symbols():
            if reason := self._breaks.reason_at(site := _here()):
                _end_graph(reason)
            self._sites |= {symbol: {site} for symbol in symbols}
        return result

    def follow(self, _operator: OpOverload, args: Sequence[Any], call: Callable[[], Any]) -> Any:
        """Under AOTAutograd, puts each new symbol down to the sites of the operator's operands."""
        result = call()
        if symbols := self._new_symbols():
            operands = [x for x in tree_leaves(args) if isinstance(x, torch.Tensor | torch.SymInt)]
            sites = self._of(map(str, free_unbacked_symbols(operands)))
            self._sites |= dict.fromkeys(symbols if sites else (), sites)
        return result

    def behind(self, error: BaseException) -> set[Site]:
        """Those whose symbols the error names, or else all."""
        return self._of(re.findall(r"\w+", _headline(error))) or self._of(self._sites)

    def _of(self, symbols: Iterable[str]) -> set[Site]:
        return {site for symbol in symbols for site in self._sites.get(symbol, ())}

    def _new_symbols(self) -> list[str]:
        mode: Any = TracingContext.get().fake_mode
        pending = map(str, mode.shape_env.pending_fresh_unbacked_symbols)
        return [symbol for symbol in pending if symbol not in self._sites]
