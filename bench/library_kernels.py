"""Programs of the benchmark, rewritten for the best of PyTorch's kernels, where there is one.

Each builder takes the program's arguments. What it does with them is not timed.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class _Product(torch.autograd.Function):
    """With the transposed matrix at hand, which PyTorch would build in each backward pass."""

    @staticmethod
    def forward(context: Any, x: Tensor, matrix: Tensor, transposed: Tensor) -> Any:
        context.transposed = transposed
        return torch.sparse.mm(matrix, x, "sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return torch.sparse.mm(context.transposed, gradient, "sum"), None, None


def neighbour_mean(x: Tensor, source: Tensor, target: Tensor) -> Callable[..., Any]:
    weights = 1 / target.bincount()[target]
    matrix = torch.sparse_coo_tensor(
        torch.stack([target, source]), weights, [len(x)] * 2, check_invariants=False
    )
    matrices = matrix.to_sparse_csr(), matrix.t().to_sparse_csr()
    return lambda x, *_: x + _Product.apply(x, *matrices)


def decayed_history(*_: Tensor) -> Callable[..., Any]:
    def embed(table: Tensor, items: Tensor, age: Tensor, offsets: Tensor) -> Tensor:
        weight = torch.exp(-age)
        total = F.embedding_bag(items, table, offsets[:-1], mode="sum", per_sample_weights=weight)
        return total / (torch.segment_reduce(weight, "sum", offsets=offsets) + 1)[:, None]

    return embed


LIBRARY_KERNELS: dict[str, Callable[..., Callable[..., Any]]] = {
    "neighbour_mean": neighbour_mean,
    "decayed_history": decayed_history,
}
