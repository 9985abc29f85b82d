"""The options of ``torch.compile(backend="serried")``."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from serried import _core
from serried._errors import Error
from serried.torch._devices.metal import require_metal


@dataclasses.dataclass(frozen=True)
class Options:
    strict: bool = False
    codegen: str = ""

    @staticmethod
    def parse(given: Mapping[str, Any] | None) -> "Options":
        known = [field.name for field in dataclasses.fields(Options)]
        if unknown := set(given or ()) - set(known):
            raise Error(f"Serried has the options {known}, but was given {sorted(unknown)}")
        options = Options(**(given or {}))
        if not isinstance(options.strict, bool):
            raise Error(f"strict must be True or False, not {options.strict!r}")
        name = _core.codegen_named(str(options.codegen or ""))
        if name == "metal":
            require_metal()
        return dataclasses.replace(options, codegen=name)
