"""Prints each public name with its parameters. A program may rely on every line."""

import enum
import inspect
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import serried
import serried.torch
from serried.torch._options import Options

ROOT = Path(__file__).parents[1]
_OF_EVERY_CLASS = {*vars(object), "__post_init__"} - {
    f"__{x}__" for x in ("eq", "ne", "lt", "le", "gt", "ge")
}
# The headers' templates call these, so they are exported although they are private.
_PRIVATE = (
    "Function::require_count",
    "Tensor::materialised",
    "Tensor::single",
    "TensorArg::TensorArg(long, bool",
)
_LONG_NAMES = {
    r"std::(__cxx11::)?basic_(\w+)<char, std::char_traits<char>(, std::allocator<char> )?>": r"\2",
    r"std::vector<([\w:]+) ?, std::allocator<\1 ?> >": r"vector<\1>",
    r"serried::|std::|\[abi:cxx11\]": "",
}


def _parameters(function: Any) -> str:
    if not inspect.isfunction(function):
        return ""
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def _members(name: str, kind: type) -> Iterator[str]:
    bases = [base.__name__ for base in kind.__bases__ if base is not object]
    yield f"class {name}({', '.join(bases)})"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name}" for member in kind)
        return
    for member in sorted({*vars(kind), *getattr(kind, "__dataclass_fields__", ())}):
        value = getattr(kind, member, None)
        is_operator = member.endswith("__") and member not in _OF_EVERY_CLASS and callable(value)
        if is_operator:
            yield f"{name}.{member}"
        elif not member.startswith("_"):
            yield f"{name}.{member}{_parameters(value)}"


def _python(module: Any) -> Iterator[str]:
    for name in sorted(module.__all__):
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield from _python(value)
        elif inspect.isclass(value):
            yield from _members(path, value)
        else:
            yield path + _parameters(value)


def _cpp() -> list[str]:
    library = ROOT / "build/cmake/libserried.so"
    text = subprocess.check_output(["nm", "-DC", "--defined-only", library], text=True)
    for long, short in _LONG_NAMES.items():
        text = re.sub(long, short, text)
    names = re.findall(r"^\w+ T (.*)", text, re.M)
    return sorted({f"C++ {name}" for name in names if not name.startswith(_PRIVATE)})


def _settings() -> list[str]:
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.cpp"))
    variables = sorted(set(re.findall(r'getenv\("(\w+)"\)', sources)))
    return [*variables, *(f"option {name}" for name in Options.__dataclass_fields__)]


def public_surface() -> list[str]:
    return [*_settings(), *_python(serried), *_python(serried.torch), *_cpp()]


if __name__ == "__main__":
    print("\n".join(public_surface()))
