"""Operators of Serried's that ATen lacks, and that decompositions call.

A decomposition is only ever traced, so these have a rule and a shape, but no kernel for PyTorch.
"""

import torch

from serried.torch._rules.rule import Rule, named

torch.library.define("serried::normalised", "(Tensor x, Tensor mean, Tensor scale) -> Tensor")
# (x - mean) * scale, even where the difference overflows.
normalised = torch.ops.serried.normalised
torch.library.register_fake(normalised.default, lambda x, mean, scale: (x - mean) * scale)

torch.library.define("serried::position_of_rank", "(Tensor x, Tensor rank, int axis) -> Tensor")
# x.argsort(axis, stable=True).gather(axis, rank), for one rank along the axis, with no sort.
position_of_rank = torch.ops.serried.position_of_rank
torch.library.register_fake(position_of_rank.default, lambda _, rank, __: torch.empty_like(rank))

RULES: dict[object, Rule] = {part: named(part.__name__) for part in (normalised, position_of_rank)}
