"""Serried under PyTorch. ``torch.compile(f, backend="serried")`` needs no import of this."""

from serried.torch import jagged
from serried.torch._capture.compile import compile
from serried.torch._explain import explain
from serried.torch._report import (
    AtenCall,
    Explanation,
    GraphBreak,
    Kernel,
    Program,
    Refusal,
    Source,
)

__all__ = [
    "AtenCall",
    "Explanation",
    "GraphBreak",
    "Kernel",
    "Program",
    "Refusal",
    "Source",
    "compile",
    "explain",
    "jagged",
]
