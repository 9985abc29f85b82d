"""The offsets of a sorted index, which PyTorch Geometric makes of each batch.

ATen takes their count as a plain integer. A trace would be tied to that, or end if it is from data.
"""

from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from serried.torch._internals import hooks, operators


def _offsets_of(input: Tensor, size: int, *, out_int32: bool = False) -> Tensor:
    index = input.reshape(-1)
    operators.assert_tensor(
        (index[:-1] <= index[1:]).all(), "an index, such as a batch, must be sorted"
    )
    rows = torch.arange(size + 1, device=index.device)
    return torch.searchsorted(index, rows, out_int32=out_int32)


def searching_for_offsets() -> AbstractContextManager[Any]:
    return hooks.substituting(operators.offsets_of_sorted, _offsets_of)
