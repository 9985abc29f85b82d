"""Keeps the gradient of a result out of overlapping memory.

AOTAutograd copies it into the strides of that result. It makes an exception for `expand`, but not
for the windows of `unfold`.
"""

from contextlib import AbstractContextManager

import torch

from serried.torch._analysis.strides import is_packed
from serried.torch._internals import aot_autograd


def packing_tangents() -> AbstractContextManager[None]:
    return aot_autograd.giving_tangents_strides_of(
        lambda x: x.layout == torch.strided and not x.is_nested and is_packed(x)
    )
