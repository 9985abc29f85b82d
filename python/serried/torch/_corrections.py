"""Corrects a shape rule of PyTorch's, which is applied before any back end sees the graph."""

from typing import Any

import torch
from torch._subclasses.fake_impls import op_implementations_dict


def bound_masked_select_by_its_broadcast_size() -> None:
    """PyTorch bounds the result by the size of the tensor, even if the mask is larger."""
    operator = torch.ops.aten.masked_select.default
    usual = op_implementations_dict[operator]

    def rule(mode: Any, function: Any, self: torch.Tensor, mask: torch.Tensor) -> Any:
        with mode:
            whole = self.expand(torch.broadcast_shapes(self.shape, mask.shape))
        return usual(mode, function, whole, mask)

    op_implementations_dict[operator] = rule
