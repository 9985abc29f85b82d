"""Operators of Serried's that ATen lacks, and that decompositions call.

A decomposition is only ever traced, so these have a rule and a shape, but no kernel for PyTorch.
"""

import torch

from serried.torch._rules.rule import Rule, named

torch.library.define("serried::normalised", "(Tensor x, Tensor mean, Tensor scale) -> Tensor")
# (x - mean) * scale, even where the difference overflows.
normalised = torch.ops.serried.normalised
torch.library.register_fake(normalised.default, lambda x, mean, scale: (x - mean) * scale)

RULES: dict[object, Rule] = {normalised: named("normalised")}
