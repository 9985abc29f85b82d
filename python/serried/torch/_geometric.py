"""The two operators of pyg-lib that PyTorch Geometric needs to build a graph from points."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from serried.torch._rules.neighbours import nearest_edges, radius_edges

_CLOUDS = "Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None"


def _radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    r: float = 1.0,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    radius = x.new_full((), r, dtype=torch.float64)
    clouds = x.detach(), y.detach(), ptr_x, ptr_y
    return radius_edges(*clouds, radius, max_num_neighbors, ignore_same_index)


def _knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    k: int = 1,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    x, y = x.detach(), y.detach()
    if cosine:
        x, y = (z / z.norm(dim=1, keepdim=True) for z in (x, y))
    return nearest_edges(x, y, ptr_x, ptr_y, k)


_OPERATORS: dict[str, tuple[str, Callable[..., Tensor]]] = {
    "radius": (
        "float r=1.0, int max_num_neighbors=32, int num_workers=1, bool ignore_same_index=False",
        _radius,
    ),
    "knn": ("int k=1, bool cosine=False, int num_workers=1", _knn),
}


def provide_neighbour_search() -> None:
    """Makes PyTorch Geometric's `radius`, `radius_graph`, `knn` and `knn_graph` use Serried.

    They and the layers that call them then work without pyg-lib, eagerly and compiled. Where
    pyg-lib has these operators, this changes nothing.
    """
    features: Any = importlib.import_module("torch_geometric.typing")
    for name, (parameters, function) in _OPERATORS.items():
        # Either pyg-lib or an earlier call may have defined it.
        if not hasattr(torch.ops.pyg, name):
            torch.library.define(f"pyg::{name}", f"({_CLOUDS}, {parameters}) -> Tensor")
            torch.library.impl(f"pyg::{name}", "CompositeImplicitAutograd", function)
            setattr(features, f"WITH_{name.upper()}", True)
