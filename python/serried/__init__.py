"""Serried: a tensor compiler for programs whose rows differ in length.

Use it as ``torch.compile(f, backend="serried")``; `serried.torch` has the rest.
"""

from importlib import import_module as _import_module
from importlib.metadata import version as _version
from types import ModuleType as _ModuleType

from serried._errors import DataError, Error, IndexRangeError, NotCompiledError

__all__ = ["DataError", "Error", "IndexRangeError", "NotCompiledError", "__version__"]
__version__ = _version("serried")


def __getattr__(name: str) -> _ModuleType:
    # `serried.torch` works after a plain `import serried`, which itself needs no PyTorch.
    if name == "torch":
        return _import_module("serried.torch")
    raise AttributeError(f"module 'serried' has no attribute {name!r}")
