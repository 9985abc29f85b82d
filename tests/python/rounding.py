"""Runs eager PyTorch with other rounding errors, to show how far those can move a result.

This is Monte Carlo arithmetic. Each operand of each operator, in both passes, gets other last bits.
They are a hash of its remaining bits, so equal values stay equal and none overtakes another: a
maximum keeps its ties, and a constant row stays constant. Short values, such as 0, 2.5 and small
whole numbers, are taken to be exact.
"""

import random
import weakref

import torch
from torch._decomp import get_decompositions
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten

# The integer of the same size, the last bits that change, and those that a short value lacks.
FORMATS = {
    torch.float64: (torch.int64, 0b111, 2**41 - 1),
    torch.float32: (torch.int32, 0b111, 2**12 - 1),
    torch.float16: (torch.int16, 0b1, 2**3 - 1),
    torch.bfloat16: (torch.int16, 0b1, 2**2 - 1),
}

# Eager adds these in a tree or in float64, which hides what another order of the sum would cost.
SUMS = {aten.sum, aten.nansum, aten.mean, aten.cumsum}

# So with these, but their terms are positive, and so the result tells their magnitude.
SPREADS = {aten.var, aten.std, aten.linalg_vector_norm}

# Eager adds these one by one, and so loses the last bits of each term, whatever they are.
RUNNING_SUMS = {aten.index_add, aten.scatter_add, aten.embedding_dense_backward}
SUMS_IN_PLACE = {
    aten.index_add_: aten.index_add,
    aten.index_put_: aten.index_put,
    aten.scatter_add_: aten.scatter_add,
    aten.scatter_reduce_: aten.scatter_reduce,
}

# These have a sum or a difference inside, whose terms must change too.
COMPOUNDS = get_decompositions(
    [
        *(aten._softmax, aten._softmax_backward_data),
        *(aten._log_softmax, aten._log_softmax_backward_data, aten.logsumexp),
        *(aten.native_layer_norm, aten.native_layer_norm_backward),
        *(aten.native_group_norm, aten.native_group_norm_backward),
        *(aten.nll_loss_forward, aten.nll_loss2d_forward),
        *(aten.gelu, aten.gelu_backward, aten.silu_backward, aten.lerp),
    ]
)


def has_bits(x):
    is_plain = type(x) in (torch.Tensor, torch.nn.Parameter) and x.layout == torch.strided
    return is_plain and x.dtype in FORMATS and not x.is_neg()


def is_short(x):
    integer, _, tail = FORMATS[x.dtype]
    return x.view(integer) & tail == 0


def has_long_values(args):
    return not all(is_short(x).all() for x in args if has_bits(x))


def is_inexact_running_sum(op, args):
    if op.overloadpacket is aten._embedding_bag_backward:
        # A mean divides its terms. With weights, it is no longer linear in all of its floats.
        is_mean, weights = args[8] == 1, args[10]
        return weights is None and (is_mean or has_long_values(args))
    return is_running_sum(op, args) and has_long_values(args)


def is_running_sum(op, args):
    if op.overloadpacket is aten.index_put:
        return any(argument is True for argument in args)
    if op.overloadpacket in (aten.segment_reduce, aten.scatter_reduce):
        return any(how in ("sum", "mean") for how in args if isinstance(how, str))
    return op.overloadpacket in RUNNING_SUMS


def spread_of(op, args, kwargs):
    """Eager's running variance drifts, and in float64 no wider result would show by how much."""
    total, (x, axes) = op(*args, **kwargs), (*args, None)[:2]
    if op.overloadpacket is aten.linalg_vector_norm or x.dtype != torch.float64 or not x.numel():
        return total
    correction = kwargs.get("correction", 1)
    squares = (x - x.mean(axes, keepdim=True)).square().sum(axes).reshape(total.shape)
    variance = squares / max(x.numel() / total.numel() - correction, 0)
    return variance.sqrt() if op.overloadpacket is aten.std else variance


def one_by_one(terms, axes):
    """The plainest order. Terms that repeat round the same way each time, so its error adds up."""
    axes = [*(axes or range(terms.dim()))]
    if not terms.dim():
        return terms
    return terms.movedim(axes, [*range(len(axes))]).flatten(0, len(axes) - 1).cumsum(0)[-1]


class OtherRounding(TorchDispatchMode):
    def __init__(self, seed, dtypes=tuple(FORMATS)):
        super().__init__()
        self.dtypes = dtypes
        chance = random.Random(seed)
        self.multiplier, self.scale = chance.getrandbits(62) | 1, chance.uniform(0.5, 1)
        self.generator = torch.Generator().manual_seed(seed)
        # The memory of totals that have been moved. New last bits would hide a small move.
        self.settled = weakref.WeakSet()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if any(has_bits(x) and x.dtype not in self.dtypes for x in args):
            return op(*args, **kwargs)
        if op in COMPOUNDS:
            with self:
                return COMPOUNDS[op](*args, **kwargs)
        if op.is_view or torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)
        if op.overloadpacket in SUMS_IN_PLACE:
            pure = getattr(SUMS_IN_PLACE[op.overloadpacket], op._overloadname)
            return args[0].copy_(self.__torch_dispatch__(pure, types, args, kwargs))
        if op._schema.is_mutable:
            if has_bits(args[0]) and all(args[0].stride()):
                args[0].copy_(self.rounded(args[0]))
                self.settled.discard(args[0].untyped_storage())
            return op(*args, **kwargs)
        args = tree_map_only(torch.Tensor, self.rounded, args)
        if op.overloadpacket in SUMS and has_long_values(args):
            return self.in_another_order(op, args, kwargs)
        if op.overloadpacket in SPREADS and has_bits(total := spread_of(op, args, kwargs)):
            count = args[0].numel() / max(total.numel(), 1)
            return self.moved(total, total * (1 + count**0.5 / 4))
        if is_inexact_running_sum(op, args):
            return self.at_another_scale(op, args, kwargs)
        return op(*args, **kwargs)

    def rounded(self, x):
        if not has_bits(x) or x.untyped_storage() in self.settled:
            return x
        integer, last, _ = FORMATS[x.dtype]
        kept = x.view(integer) & ~last
        hashed = kept.long() * self.multiplier
        hashed = (hashed ^ hashed >> 32) * self.multiplier >> 60
        return x.where(is_short(x), (kept | hashed.to(integer) & last).view(x.dtype))

    def at_another_scale(self, op, args, kwargs):
        scale = self.scale
        if kwargs.get("initial"):
            kwargs = kwargs | {"initial": kwargs["initial"] * scale}
        return op(*(x * scale if has_bits(x) else x for x in args), **kwargs) / scale

    def in_another_order(self, op, args, kwargs):
        """An order costs about eps * sum |x|, and sqrt(n) times more where nothing cancels."""
        (terms, *rest), total = args, op(*args, **kwargs)
        if not has_bits(total):
            return total
        if op is aten.sum.dim_IntList and terms.dtype == torch.float64 and self.scale < 0.75:
            return one_by_one(terms, rest[0]).reshape(total.shape).to(total.dtype)
        is_scan = op.overloadpacket is aten.cumsum
        count = terms.size(rest[0]) if is_scan and terms.dim() else terms.numel() / total.numel()
        magnitude = op(terms.abs(), *rest, **kwargs) + total.abs() * count**0.5 / 4
        return self.moved(total, magnitude)

    def moved(self, total, magnitude):
        eps = torch.finfo(torch.promote_types(total.dtype, torch.float32)).eps
        share = torch.empty_like(total).uniform_(-1, 1, generator=self.generator)
        result = self.rounded(total) + (share * magnitude * eps).nan_to_num(0, 0, 0)
        self.settled.add(result.untyped_storage())
        return result
