"""The least time that a step could take on this machine, if it only had to move its data."""

from collections.abc import Sequence

import torch
from timing import median_times
from torch import Tensor


def bytes_to_move(arguments: Sequence[Tensor], result: Tensor) -> int:
    """Each tensor once. Training also reads the result's gradient, and writes the arguments'."""
    gradients = [x for x in (*arguments, result) if x.requires_grad]
    return sum(x.nbytes for x in (*arguments, result, *gradients))


def least_milliseconds(count: int) -> float:
    """Of a copy that moves as many bytes, and so gets the same help from the caches."""
    source, target = torch.ones(2, count // 8)
    return median_times({"copy": lambda: target.copy_(source)}, 5)["copy"]
