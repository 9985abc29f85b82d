"""Prints docs/native-operators.md, from the tables of the PyTorch adapter."""

import textwrap
from collections.abc import Iterable
from typing import Any

from serried.torch import jagged
from serried.torch._decompositions.decompose import BY_PYTORCH, OWN
from serried.torch._rules.aten import BY_DESIGN, RULES, rule_for

INTRODUCTION = """# Native operators

`make docs` writes this page. It lists ATen's own operators; a function that PyTorch expands into
them, such as `cross_entropy`, `rms_norm` or an in-place form, is compiled too. A name with a dot
stands for that overload alone. [Operators](operators.md) has the rules and the exceptions."""


def names_of(operators: Iterable[Any]) -> set[str]:
    names = (str(operator).partition(".") for operator in operators)
    return {name for namespace, _, name in names if namespace == "aten"}


def page() -> str:
    sections = {
        "Compiled directly": names_of(RULES),
        "Compiled as compositions of those": names_of([*OWN, *BY_PYTORCH]),
        "Compiled from `torch.ops.fbgemm`": set(jagged.__all__),
        "Left to ATen by design, as are random draws": names_of(
            op for op in BY_DESIGN if not rule_for(op.default)
        ),
    }
    paragraphs = [INTRODUCTION]
    for title, names in sections.items():
        listed = ", ".join(f"`{name}`" for name in sorted(names, key=lambda n: (n.lstrip("_"), n)))
        paragraphs += [f"## {title}", textwrap.fill(listed, 100)]
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    print(page(), end="")
