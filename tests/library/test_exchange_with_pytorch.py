"""PyTorch has no read-only tensors, and negates lazily."""

import pytest
import torch

import serried as sr


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("read", [torch.from_dlpack, torch.as_tensor, torch.asarray])
def test_pytorch_cannot_change_a_tensor(read, dtype):
    x = sr.asarray([1, 2], dtype=dtype)[::-1]
    taken = read(x)
    assert (taken.dtype, taken.add_(1).tolist()) == (getattr(torch, dtype), [3, 2])
    assert x.tolist() == [2, 1]


def test_pytorch_shares_memory_on_request():
    own = torch.ones(3)
    assert (
        torch.from_dlpack(sr.from_dlpack(own, copy=False), copy=False).data_ptr() == own.data_ptr()
    )


def test_a_copy_of_pytorchs_tensor():
    own = torch.ones(2, dtype=torch.bfloat16)
    x = sr.from_dlpack(own, copy=True, device="cpu")
    own.zero_()
    assert x.tolist() == [1, 1]


def test_a_lazy_negation_needs_a_copy():
    negated = torch.tensor([1 + 2j]).conj().imag
    assert sr.from_dlpack(negated).tolist() == [-2]
    with pytest.raises(BufferError, match="negate"):
        sr.from_dlpack(negated, copy=False)


@pytest.mark.parametrize("dtype", ["int32", "bfloat16", "float64"])
def test_rows_keep_their_dtype(dtype):
    rows = torch.tensor([1700000000.25, 2, 3], dtype=torch.float64).to(getattr(torch, dtype))
    x = sr.Ragged.from_lists(rows.split([1, 0, 2]))
    assert (x.dtype, x.values.tolist()) == (getattr(sr, dtype), rows.tolist())
    with pytest.raises(sr.Error, match="does not fit in i16"):
        sr.Ragged.from_lists([rows], dtype="int16")


def test_rows_from_one_tensor_that_is_filled_again():
    row = torch.zeros(1)
    assert sr.Ragged.from_lists(row.fill_(i) for i in range(3)).tolist() == [[0], [1], [2]]


def test_rows_that_pytorch_joins_at_once():
    rows = [torch.randn(3, length).T for length in (2, 0, 5)]
    assert sr.Ragged.from_lists(rows, ragged_rank=1).tolist() == [row.tolist() for row in rows]
    uneven = [torch.ones(2, 3), torch.ones(1, 4)]
    assert sr.Ragged.from_lists(uneven, ragged_rank=2).tolist() == [x.tolist() for x in uneven]
