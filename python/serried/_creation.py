"""New tensors, and tensors on the memory of other libraries."""

import math
import sys
from array import array as TypedList
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serried import _core
from serried._arguments import Operand, Shape, call_for_one, operand, size, sizes
from serried._core import DType
from serried._dim import Dim, Size
from serried._dtypes import FLOATS, NAMES, DTypeLike, as_device, as_dtype, optional_dtype
from serried._errors import DataDependentError, Error
from serried._tensor import Tensor

_PROTOCOLS = ("__arrow_c_array__", "__arrow_c_stream__", "__dlpack__")


def _is_awkward(x: object) -> bool:
    return isinstance(x, getattr(sys.modules.get("awkward"), "Array", ()))


def is_array(x: object) -> bool:
    return any(hasattr(type(x), protocol) for protocol in _PROTOCOLS) or _is_awkward(x)


def from_dlpack(x: Any, /) -> Tensor:
    """A tensor on the memory of `x`."""
    # PyTorch's lazy negation is lost on the way.
    x = x.resolve_neg() if hasattr(x, "resolve_neg") else x
    try:
        capsule = x.__dlpack__(max_version=(1, 0))
    except TypeError:  # the standard has consumers ask again, for producers from before 1.0
        capsule = x.__dlpack__()
    return _core.from_dlpack(capsule)


def _require_unmasked(x: object) -> None:
    if isinstance(x, np.ma.MaskedArray) and x.mask.any():
        raise Error("the array has masked elements, and Serried has no nulls; fill them first")


def _from_numpy(array: NDArray[Any], dtype: DType | None) -> Tensor:
    _require_unmasked(array)
    if dtype is not None and array.dtype.kind == "u" and array.itemsize > 1:
        array = array.astype(np.float64 if dtype in FLOATS else np.int64)
    as_dtype(array.dtype)
    if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
        array = array.astype(array.dtype.newbyteorder("="))
    return from_dlpack(array)


def _samples(x: Any) -> Iterator[Any]:
    """The arrays in nested sequences, and at least one number of each type."""
    if not isinstance(x, Sequence) or isinstance(x, str | TypedList | memoryview):
        yield x
        return
    by_type = dict(zip(map(type, x), x, strict=True))
    for item in by_type.values() if all(map(np.isscalar, by_type.values())) else x:
        yield from _samples(item)


def _is_float64(item: Any) -> bool:
    """By a dtype of its own, as a Python float has none."""
    if isinstance(item, Tensor):
        return _natural_dtype(item) is DType.f64
    return type(item) is not float and np.asarray(item).dtype == np.float64


def _require_fit(least: float, greatest: float, dtype: DType) -> None:
    if dtype in FLOATS or dtype is DType.bool:
        return
    limits = np.iinfo(NAMES[dtype])
    if not limits.min <= least <= greatest <= limits.max:
        raise Error(f"a value does not fit in {dtype.name}")


def _stacked(x: Any, dtype: DType | None) -> Tensor:
    """Of lists that hold traced values or sizes."""
    if dtype is None and any(map(_is_float64, _samples(x))):
        dtype = DType.f64
    return call_for_one("stack", [asarray(item, dtype=dtype) for item in x], 0)


def _from_python(x: Any, dtype: DType | None) -> Tensor:
    try:
        array = np.asarray(x)
    except DataDependentError:
        return _stacked(x, dtype)
    except ValueError as error:
        raise Error(
            "the lists differ in length, or nest too deeply; `Ragged.from_lists` takes the former"
        ) from error
    samples = list(_samples(x))
    for item in samples:
        if item is None:
            raise Error("an element is None, and Serried has no nulls; fill or drop them first")
        _require_unmasked(item)
        if is_array(item) and not isinstance(item, np.ndarray):
            asarray(item)  # refuses the nulls that NumPy has turned into NaN
    if any(isinstance(item, Dim) for item in samples):
        return _stacked(x, dtype)
    if array.dtype == np.float64 and dtype not in FLOATS:
        if samples and all(np.asarray(item).dtype.kind != "f" for item in samples):
            raise Error("some of the integers need uint64, which Serried lacks")
        if dtype is None and not any(map(_is_float64, samples)):
            array = array.astype(np.float32)
    if dtype is not None and array.size and array.dtype.kind in "iuf":
        _require_fit(array.min().item(), array.max().item(), dtype)
    return _from_numpy(array, dtype)


def _natural_dtype(x: Tensor) -> DType:
    return DType.f32 if x._handle.is_number and x.dtype in FLOATS else x.dtype


def asarray(x: Any, /, *, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """A tensor of `x`: on its memory if it is of NumPy, DLPack, Arrow or Awkward, else a copy.

    An Arrow array of lists gives a `Ragged`. Python's floats become float32.
    """
    wanted = optional_dtype(dtype)
    if isinstance(x, Tensor):
        tensor = x
        wanted = wanted or _natural_dtype(x)
    elif isinstance(x, np.ndarray):
        tensor = _from_numpy(x, wanted)
    elif isinstance(x, Dim):
        tensor, wanted = _core.number(x), wanted or DType.i64
    elif _is_awkward(x):
        tensor = asarray(sys.modules["awkward"].to_arrow(x, extensionarray=False))
    elif hasattr(x, "__arrow_c_array__"):
        tensor = _core.from_arrow(*x.__arrow_c_array__())
    elif hasattr(x, "__arrow_c_stream__"):
        tensor = _core.from_arrow_stream(x.__arrow_c_stream__())
    elif hasattr(x, "__dlpack__"):
        tensor = from_dlpack(x)
    else:
        tensor = _from_python(x, wanted)
    if wanted is not None and (wanted is not tensor.dtype or tensor._handle.is_number):
        tensor = astype(tensor, wanted)
    return tensor if device is None else tensor._handle.to_device(as_device(device))


def astype(x: Operand, dtype: DTypeLike, /) -> Tensor:
    return call_for_one("astype", operand(x), as_dtype(dtype))


def full(
    shape: Shape, fill_value: Operand, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    wanted = optional_dtype(dtype) or _natural_dtype(operand(fill_value))
    return call_for_one(
        "full", sizes(shape), _literal(fill_value), wanted, device=as_device(device)
    )


def _literal(value: Operand) -> object:
    """An integer is passed as a size, so that it is checked against the dtype."""
    return size(value) if type(value) is int else operand(value)


def zeros(shape: Shape, *, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    return full(shape, 0.0, dtype=dtype, device=device)


def ones(shape: Shape, *, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    return full(shape, 1.0, dtype=dtype, device=device)


def empty(shape: Shape, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """As tensors never change, this is mostly of use with ``device="meta"``."""
    return zeros(shape, dtype=dtype, device=device)


def full_like(x: Operand, /, fill_value: Operand, *, dtype: DTypeLike | None = None) -> Tensor:
    return call_for_one("full_like", operand(x), _literal(fill_value), optional_dtype(dtype))


def zeros_like(x: Operand, /, *, dtype: DTypeLike | None = None) -> Tensor:
    return full_like(x, 0, dtype=dtype)


def ones_like(x: Operand, /, *, dtype: DTypeLike | None = None) -> Tensor:
    return full_like(x, 1, dtype=dtype)


def arange(
    start: Size | float,
    /,
    stop: Size | float | None = None,
    step: int | float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    first: Any = 0 if stop is None else start
    last: Any = start if stop is None else stop
    first, last, step = (x.item() if isinstance(x, np.generic) else x for x in (first, last, step))
    if step == 0:
        raise Error("arange: the step must not be zero")
    is_real = any(isinstance(number, float) for number in (first, last, step))
    length = math.ceil((last - first) / step) if is_real else -((first - last) // step)
    wanted = optional_dtype(dtype) or (DType.f32 if is_real else DType.i64)
    if not isinstance(length, Dim) and not isinstance(first, Dim) and length > 0:
        ends = first, first + (length - 1) * step
        _require_fit(min(ends), max(ends), wanted)
    arguments = operand(first), operand(step), size(length), wanted
    return call_for_one("arange", *arguments, device=as_device(device))
