"""The queries of events.py as loops for Numba. Each part of the events fills its own histograms."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from events_constants import BINS, ENERGIES, MOMENTA, TAGS, TOP_MASS

PARTS = 64
Limits = tuple[float, float]
inlined: Callable[[Any], Callable[..., Any]] = numba.njit(inline="always")


def variants(query: Any, histograms: int) -> dict[str, Callable[..., Any]]:
    """The query on one thread, and on all."""

    def run(arguments: Any) -> Any:
        counts = np.zeros((PARTS, histograms, BINS), np.int64)
        for part in numba.prange(PARTS):
            query(part, counts[part], *arguments)
        return counts.sum(0)

    return {"Numba": numba.njit(run), "Numba, prange": numba.njit(run, parallel=True)}


@numba.njit
def events_of(part: int, offsets: Any) -> range:
    events = len(offsets) - 1
    return range(events * np.int64(part) // PARTS, events * (np.int64(part) + 1) // PARTS)


@inlined
def fill(histogram: Any, value: float, limits: Limits) -> None:
    low, high = limits
    if low <= value < high:
        histogram[int((value - low) * (BINS / (high - low)))] += 1


@inlined
def four_momenta(into: Any, first: int, count: int, pt: Any, eta: Any, phi: Any, mass: Any) -> None:
    for i in range(count):
        at = first + i
        pz = pt[at] * math.sinh(eta[at])
        into[i, 0] = math.sqrt(pt[at] * pt[at] + pz * pz + mass[at] * mass[at])
        into[i, 1] = pt[at] * math.cos(phi[at])
        into[i, 2] = pt[at] * math.sin(phi[at])
        into[i, 3] = pz


@inlined
def mass_of(energy: Any, px: Any, py: Any, pz: Any) -> float:
    return math.sqrt(max(energy * energy - px * px - py * py - pz * pz, np.float32(0)))


@numba.njit
def room_for_a_row(part: int, offsets: Any) -> Any:
    longest = 0
    for event in events_of(part, offsets):
        longest = max(longest, offsets[event + 1] - offsets[event])
    return np.empty((longest, 4), np.float32)


@numba.njit
def query_4(part: int, counts: Any, offsets: Any, pt: Any, met: Any) -> None:
    histogram = counts[0]
    for event in events_of(part, offsets):
        hard = 0
        for jet in range(offsets[event], offsets[event + 1]):
            hard += pt[jet] > 40
        if hard >= 2:
            fill(histogram, met[event], ENERGIES)


@numba.njit
def query_5(
    part: int,
    counts: Any,
    offsets: Any,
    pt: Any,
    eta: Any,
    phi: Any,
    mass: Any,
    charge: Any,
    met: Any,
) -> None:
    histogram, p = counts[0], room_for_a_row(part, offsets)
    for event in events_of(part, offsets):
        first, count = offsets[event], offsets[event + 1] - offsets[event]
        if count < 2:
            continue
        four_momenta(p, first, count, pt, eta, phi, mass)
        passes = False
        for i in range(count):
            for j in range(i + 1, count):
                if charge[first + i] != charge[first + j]:
                    energy, px = p[i, 0] + p[j, 0], p[i, 1] + p[j, 1]
                    passes |= 60 < mass_of(energy, px, p[i, 2] + p[j, 2], p[i, 3] + p[j, 3]) < 120
        if passes:
            fill(histogram, met[event], ENERGIES)


@numba.njit
def query_6(
    part: int,
    counts: Any,
    offsets: Any,
    pt: Any,
    eta: Any,
    phi: Any,
    mass: Any,
    tag: Any,
) -> None:
    by_momentum, by_tag, p = counts[0], counts[1], room_for_a_row(part, offsets)
    for event in events_of(part, offsets):
        first, count = offsets[event], offsets[event + 1] - offsets[event]
        if count < 3:
            continue
        four_momenta(p, first, count, pt, eta, phi, mass)
        least, a, b, c = np.float32(np.inf), 0, 0, 0
        for i in range(count):
            for j in range(i + 1, count):
                energy, px = p[i, 0] + p[j, 0], p[i, 1] + p[j, 1]
                py, pz = p[i, 2] + p[j, 2], p[i, 3] + p[j, 3]
                for k in range(j + 1, count):
                    triple = mass_of(energy + p[k, 0], px + p[k, 1], py + p[k, 2], pz + p[k, 3])
                    gap = abs(triple - np.float32(TOP_MASS))
                    if gap < least:
                        least, a, b, c = gap, i, j, k
        px, py = p[a, 1] + p[b, 1] + p[c, 1], p[a, 2] + p[b, 2] + p[c, 2]
        fill(by_momentum, math.sqrt(px * px + py * py), MOMENTA)
        fill(by_tag, max(tag[first + a], tag[first + b], tag[first + c]), TAGS)
