"""The determinant and the inverse of 3 by 3 matrices, such as a crystal's cell, by cofactors.

They are replaced before autograd sees them, since its rules for them call LAPACK.
"""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.linalg import LinAlgError as LinAlgError  # type: ignore[attr-defined]

from serried._errors import Error
from serried.torch._internals import dynamo
from serried.torch._internals.operators import assert_tensor

_SINGULAR = "linalg.inv: the matrix is singular"


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    spread = x * (2**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def _rounding_error(a: Tensor, b: Tensor) -> Tensor:
    """That of `a * b`, exactly, by Dekker's method."""
    (a_high, a_low), (b_high, b_low) = _halves(a.detach()), _halves(b.detach())
    error = a_high * b_high - (a * b).detach() + a_high * b_low + a_low * b_high + a_low * b_low
    return error.nan_to_num(0, 0, 0)


def _parts(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Scales for the rows, and the cofactors and the determinant of the rows divided by them."""
    largest = matrix.detach().double().abs().amax(-1, keepdim=True)
    scales = largest.where(largest > 0, 1).log2().floor().clamp(max=1023).exp2()
    rows = matrix / scales
    a, b, c, d = (rows.roll(by, (-2, -1)) for by in ((-1, -1), (1, 1), (-1, 1), (1, -1)))
    cofactors = a * b - c * d
    if matrix.dtype is torch.float64:  # a narrower product is exact already
        cofactors = cofactors + (_rounding_error(a, b) - _rounding_error(c, d))
    return scales, cofactors, (rows[..., 0, :] * cofactors[..., 0, :]).sum(-1)


def _determinant(matrix: Tensor) -> Tensor:
    scales, _, scaled = _parts(matrix)
    return (scaled * scales.prod(-2).squeeze(-1)).to(matrix.dtype)


def _inverse(matrix: Tensor) -> Tensor:
    scales, cofactors, scaled = _parts(matrix)
    assert_tensor((scaled != 0).all(), _SINGULAR)
    return (cofactors / scaled[..., None, None] / scales).to(matrix.dtype).contiguous().mT


_FORMULAS = {
    **dict.fromkeys([torch.det, torch.linalg.det, "det"], _determinant),
    **dict.fromkeys([torch.inverse, torch.linalg.inv, "inverse"], _inverse),
}


def replace_small_matrix_functions(module: GraphModule) -> None:
    for node in module.graph.nodes:
        if not node.op.startswith("call") or node.target not in _FORMULAS or node.kwargs:
            continue
        matrix = dynamo.example_of(node.all_input_nodes[0])
        is_real = matrix.dtype in (torch.float32, torch.float64) and matrix.device.type == "cpu"
        if is_real and matrix.shape[-2:] == (3, 3):
            node.op, node.target = "call_function", _FORMULAS[node.target]


@contextlib.contextmanager
def raising_as_lapack_does() -> Iterator[None]:
    try:
        yield
    except Error as error:
        if _SINGULAR in str(error):
            raise LinAlgError(str(error)) from None
        raise
