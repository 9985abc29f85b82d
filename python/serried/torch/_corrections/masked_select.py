"""Bounds the size of a `masked_select` by the broadcast size of its operands.

PyTorch bounds it by the size of the tensor alone. With a larger mask, more elements than that may
be selected, and all that the trace has concluded from the bound is wrong.
"""

from contextlib import AbstractContextManager

import torch

from serried.torch._internals import fake


def _broadcast(x: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x.expand(torch.broadcast_shapes(x.shape, mask.shape)), mask


def bounding_masked_select() -> AbstractContextManager[None]:
    return fake.preparing_operands(torch.ops.aten.masked_select.default, _broadcast)
