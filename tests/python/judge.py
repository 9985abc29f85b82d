"""Decides whether results are right, by their error against eager PyTorch in float64.

Each float may be off by the sum of: a few units in its last place; a small multiple of eager's own
error there; and a small multiple of how far other rounding errors move it. None of these is a fixed
amount, so the judge is as strict at 1e-30 as at 1. Everything else must equal eager's result.
"""

from contextlib import contextmanager, suppress

import torch
from rounding import FORMATS, OtherRounding

LAST_PLACES = {torch.float64: 8, torch.float32: 8, torch.float16: 1, torch.bfloat16: 1}
TIMES_EAGERS_ERROR = 2
TIMES_THE_SPREAD = 4
MOST_TRIALS = 16


@contextmanager
def default_dtype(dtype):
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def numbers(x):
    """As a dense tensor of real float64 numbers."""
    x = x.detach().to_dense().resolve_conj()
    return (torch.view_as_real(x) if x.is_complex() else x).double()


def is_inexact(x):
    return torch.is_tensor(x) and x.dtype.to_real() in FORMATS and not x.is_meta


def kind_of(x):
    return (x.dtype, x.shape, x.layout, x.device) if torch.is_tensor(x) else type(x)


class Expected:
    """One result: eager's, the precise one, and the spread that rounding has been seen to cause."""

    def __init__(self, eager, precise):
        self.eager, self.spread, self.has_overflowed = eager, 0, False
        if not is_inexact(eager):
            return
        self.dtype, self.narrow = eager.dtype.to_real(), numbers(eager)
        self.precise = self.narrow
        if self.is_like(precise):
            wide = numbers(precise)
            # A value beyond the dtype's range is an infinity.
            self.precise = wide.where(wide.to(self.dtype).isfinite(), wide.to(self.dtype))
            self.has_overflowed = bool((self.precise.isfinite() & ~self.narrow.isfinite()).any())

    def is_like(self, x):
        both = is_inexact(self.eager) and is_inexact(x)
        return both and (x.shape, x.is_complex()) == (self.eager.shape, self.eager.is_complex())

    def observe(self, trial):
        if self.is_like(trial):
            moved = (numbers(trial) - self.narrow).abs().nan_to_num(0, 0)
            self.spread = moved.clamp(min=self.spread)

    def observe_in_float64(self, trial):
        """Where eager overflows, its trials show nothing. Errors scale with the precision."""
        if self.has_overflowed and self.is_like(trial):
            ratio = torch.finfo(self.dtype).eps / torch.finfo(torch.float64).eps
            moved = ((numbers(trial) - self.precise).abs() * ratio).nan_to_num(0, 0)
            self.spread = moved.masked_fill(self.narrow.isfinite(), 0).clamp(min=self.spread)

    def observe_last_places(self, trial):
        """For a trial that may itself be wrong, and so counts only as far as rounding can go."""
        if self.is_like(trial):
            moved = (numbers(trial) - self.narrow).abs().nan_to_num(0, 0)
            self.spread = moved.where(moved <= self.last_places(), 0).clamp(min=self.spread)

    def last_places(self):
        """Those of the largest value."""
        largest = self.narrow.abs().nan_to_num(0, 0).max() if self.narrow.numel() else 0
        return LAST_PLACES[self.dtype] * torch.finfo(self.dtype).eps * largest

    def difference(self, got):
        """What is wrong with `got`, or None."""
        if kind_of(got) != kind_of(self.eager):
            return f"is {kind_of(got)}, not {kind_of(self.eager)}"
        if is_inexact(got):
            return self.excess(numbers(got))
        if not torch.is_tensor(got):
            is_same = got == self.eager or (got != got and self.eager != self.eager)
            return None if is_same else f"is {got!r}, not {self.eager!r}"
        try:
            torch.testing.assert_close(got, self.eager, rtol=0, atol=0, equal_nan=True)
        except AssertionError as error:
            return str(error)
        return None

    def excess(self, got):
        limits = torch.finfo(self.dtype)
        target = self.precise.where(self.precise.isfinite(), self.narrow)
        allowed = (
            LAST_PLACES[self.dtype] * limits.eps * target.abs().clamp(min=limits.tiny)
            + TIMES_EAGERS_ERROR * (self.narrow - target).abs().nan_to_num(0, 0)
            + TIMES_THE_SPREAD * self.spread
        )
        right = ((got - target).abs() <= allowed) & target.isfinite()
        for special in (self.narrow, self.precise):
            right |= (got == special) | (got.isnan() & special.isnan())
        if right.all():
            return None
        at = tuple((~right).nonzero()[0].tolist())
        return (
            f"has {int((~right).sum())} of {right.numel()} values wrong: {got[at]:.9g} at {at} is "
            f"{got[at] - target[at]:.2g} from {target[at]:.9g}, where {allowed[at]:.2g} is allowed "
            f"and eager has {self.narrow[at]:.9g}"
        )


def first_difference(got, expected):
    if len(got) != len(expected):
        return f"there are {len(got)} results, not {len(expected)}"
    for position, (result, wanted) in enumerate(zip(got, expected, strict=True)):
        if difference := wanted.difference(result):
            return f"result {position} {difference}"
    return None


class Judge:
    """`run()` gives eager's results as a list, and `run(widen=True)` from float64 arguments."""

    def __init__(self, run):
        self.run, self.trials, self.draws = run, 0, torch.get_rng_state()
        with self.same_draws():
            eager = run()
            is_random = not torch.get_rng_state().equal(self.draws)
        precise = []
        # Draws in float64 are other numbers. A function that names a dtype may refuse it.
        if not is_random:
            with default_dtype(torch.float64), suppress(RuntimeError):
                precise = run(widen=True)
        if len(precise) != len(eager):
            precise = eager
        self.expected = [*map(Expected, eager, precise)]

    @contextmanager
    def same_draws(self):
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self.draws)
            yield

    def try_other_rounding(self):
        self.trials += 1
        # A trial that fails, as when a mask selects another number of elements, excuses nothing.
        with suppress(RuntimeError, ValueError):
            with self.same_draws(), OtherRounding(self.trials):
                results = self.run()
            for wanted, result in zip(self.expected, results, strict=True):
                wanted.observe(result)
            if any(wanted.has_overflowed for wanted in self.expected):
                with default_dtype(torch.float64), OtherRounding(self.trials, [torch.float64]):
                    results = self.run(widen=True)
                for wanted, result in zip(self.expected, results, strict=True):
                    wanted.observe_in_float64(result)

    def check(self, got):
        """The spread only grows, so trials stop as soon as it covers the errors."""
        while difference := first_difference(got, self.expected):
            if self.trials == MOST_TRIALS:
                raise AssertionError(difference)
            self.try_other_rounding()


def assert_close(got, wanted):
    """For results that cannot be computed again, so that the terms of their sums are unknown.

    The largest value of each tensor stands in for them. A `Judge` is stricter with small values.
    """
    expected = [*map(Expected, wanted, wanted)]
    for one in expected:
        if is_inexact(one.eager):
            one.spread = one.last_places()
    if difference := first_difference(got, expected):
        raise AssertionError(difference)
