"""Serried's searches for neighbours, as custom operators of PyTorch. Each gives `[2, pairs]`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from serried.torch._rules.eager import EagerOperator
from serried.torch._rules.rule import Rule, named

RULES: dict[object, Rule] = {}


def _define(name: str, parameters: str) -> Callable[..., Tensor]:
    eager = EagerOperator(name, named(name))

    def fake(*arguments: Any) -> Any:
        eager.check(*arguments)
        count = torch.library.get_ctx().new_dynamic_size()
        return arguments[0].new_empty(2, count, dtype=torch.int64)

    schema = f"(Tensor x, Tensor y, Tensor? x_offsets, Tensor? y_offsets, {parameters}) -> Tensor"
    operator = torch.library.custom_op(
        f"serried::{name}", eager.run, mutates_args=(), schema=schema
    )
    operator.register_fake(fake)
    RULES[getattr(torch.ops.serried, name)] = named(name)
    return operator


radius_edges = _define("radius_edges", "Tensor radius, SymInt most, bool skips_self")
nearest_edges = _define("nearest_edges", "SymInt k")
