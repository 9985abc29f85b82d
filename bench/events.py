"""Times queries 4 to 6 of the IRIS-HEP ADL benchmarks in Serried, Awkward Array and Numba.

4: the missing energy of events that have at least two jets above 40 GeV.
5: the same for events with two muons of opposite charge whose mass is from 60 to 120 GeV.
6: of the three jets whose mass is nearest to 172.5 GeV, the momentum and the greatest b-tag.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import awkward as ak
import events_numba
import numpy as np
from events_constants import BINS, ENERGIES, MOMENTA, TAGS, TOP_MASS
from timing import median_times

import serried as sr

Columns = dict[str, Any]


def generate(events: int) -> tuple[Any, Columns, Columns]:
    """The missing energy, the jets and the muons. An average event has 3.2 jets and 1.4 muons."""
    rng = np.random.default_rng(0)

    def particles(counts: Any, **spectra: Callable[[int], Any]) -> Columns:
        spectra |= {"eta": partial(rng.normal, 0, 1.5), "phi": partial(rng.uniform, -np.pi, np.pi)}
        values = {name: draw(counts.sum()).astype(np.float32) for name, draw in spectra.items()}
        return {name: ak.unflatten(column, counts) for name, column in values.items()}

    jets = particles(
        rng.negative_binomial(3, 3 / 6.2, events),
        pt=lambda n: 15 + rng.exponential(20, n),
        mass=partial(rng.gamma, 4, 2),
        tag=rng.random,
    )
    muons = particles(
        rng.poisson(1.4, events),
        pt=lambda n: 3 + rng.exponential(25, n),
        mass=lambda n: np.full(n, 0.1057),
        charge=partial(rng.choice, [-1, 1]),
    )
    return rng.gamma(2, 12, events).astype(np.float32), jets, muons


def four_momenta(xp: Any, particles: Columns) -> list[Any]:
    pt, phi = particles["pt"], particles["phi"]
    pz = pt * xp.sinh(particles["eta"])
    return [xp.sqrt(pt**2 + pz**2 + particles["mass"] ** 2), pt * xp.cos(phi), pt * xp.sin(phi), pz]


def mass_of(xp: Any, energy: Any, px: Any, py: Any, pz: Any) -> Any:
    return xp.sqrt(xp.maximum(energy**2 - px**2 - py**2 - pz**2, 0))


def serried_4(met: Any, jets: Columns) -> list[Any]:
    return [sr.histogram(met[(jets["pt"] > 40).sum(1) >= 2], BINS, ENERGIES)]


def serried_5(met: Any, muons: Columns) -> list[Any]:
    mass = mass_of(sr, *(sr.add(*sr.combinations(x, 2)) for x in four_momenta(sr, muons)))
    opposite = sr.not_equal(*sr.combinations(muons["charge"], 2))
    return [sr.histogram(met[(opposite & (mass > 60) & (mass < 120)).any(1)], BINS, ENERGIES)]


def serried_6(jets: Columns) -> list[Any]:
    energy, px, py, pz = (
        a + b + c for a, b, c in (sr.combinations(x, 3) for x in four_momenta(sr, jets))
    )
    best = sr.argmin(abs(mass_of(sr, energy, px, py, pz) - TOP_MASS), 1, keepdims=True)
    a, b, c = sr.combinations(jets["tag"], 3)
    return [
        sr.histogram(sr.take_along_axis(x, best, fill_value=np.nan), BINS, limits)
        for x, limits in [
            (sr.sqrt(px**2 + py**2), MOMENTA),
            (sr.maximum(sr.maximum(a, b), c), TAGS),
        ]
    ]


def counted(values: Any, limits: tuple[float, float]) -> Any:
    return np.histogram(np.asarray(values), BINS, limits)[0]


def awkward_4(met: Any, jets: Columns) -> list[Any]:
    return [counted(met[ak.sum(jets["pt"] > 40, axis=1).to_numpy() >= 2], ENERGIES)]


def awkward_5(met: Any, muons: Columns) -> list[Any]:
    a, b = ak.unzip(ak.combinations(ak.zip([*four_momenta(np, muons), muons["charge"]]), 2))
    mass = mass_of(np, *(a[field] + b[field] for field in "0123"))
    passes = ak.any((a["4"] != b["4"]) & (mass > 60) & (mass < 120), axis=1)
    return [counted(met[passes.to_numpy()], ENERGIES)]


def awkward_6(jets: Columns) -> list[Any]:
    triples = ak.combinations(ak.zip([*four_momenta(np, jets), jets["tag"]]), 3)
    a, b, c = ak.unzip(triples)
    mass = mass_of(np, *(a[field] + b[field] + c[field] for field in "0123"))
    best = triples[ak.argmin(abs(mass - TOP_MASS), axis=1, keepdims=True)]
    a, b, c = ak.unzip(ak.flatten(ak.drop_none(best)))
    px, py = (a[field] + b[field] + c[field] for field in "12")
    tag = np.maximum(np.maximum(a["4"], b["4"]), c["4"])
    return [counted(np.sqrt(px**2 + py**2), MOMENTA), counted(tag, TAGS)]


def engines(events: int) -> dict[str, dict[str, Callable[[], Any]]]:
    """For each query, each engine's call. All get the same memory, and give histograms."""
    met, jets, muons = generate(events)

    def ours(query: Callable[..., Any], *leading: Any, of: Columns) -> Callable[[], Any]:
        rows: Any = sr.asarray(of["pt"])
        columns = {name: rows.with_values(ak.flatten(x).to_numpy()) for name, x in of.items()}
        return partial(sr.compile(query), *leading, columns)

    def loops(query: Any, of: Columns, names: str, *further: Any) -> dict[str, Callable[[], Any]]:
        columns = [ak.flatten(of[name]).to_numpy() for name in names.split()]
        arguments = (np.asarray(of["pt"].layout.offsets), *columns, *further)
        variants = events_numba.variants(query, 2 if query is events_numba.query_6 else 1)
        return {name: partial(variant, arguments) for name, variant in variants.items()}

    return {
        "4, jet counts": {
            "Awkward": partial(awkward_4, met, jets),
            **loops(events_numba.query_4, jets, "pt", met),
            "Serried": ours(serried_4, met, of=jets),
        },
        "5, muon pairs": {
            "Awkward": partial(awkward_5, met, muons),
            **loops(events_numba.query_5, muons, "pt eta phi mass charge", met),
            "Serried": ours(serried_5, met, of=muons),
        },
        "6, jet triples": {
            "Awkward": partial(awkward_6, jets),
            **loops(events_numba.query_6, jets, "pt eta phi mass tag"),
            "Serried": ours(serried_6, of=jets),
        },
    }


def require_agreement(calls: dict[str, Callable[[], Any]]) -> None:
    """But for one event in 5,000, which rounding may move over a cut or the edge of a bin."""
    wanted = np.array(calls["Awkward"]())
    for name, call in calls.items():
        if abs(np.array(call()) - wanted).sum() > wanted.sum() / 5000:
            raise SystemExit(f"{name} and Awkward disagree")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{options.events} events, {sr.thread_count()} threads; times in ms\n")
    print("| query | Awkward | Numba | Numba, prange | Serried | lead on Awkward | lead on Numba |")
    print(f"|---|{'---:|' * 6}")
    for query, calls in engines(options.events).items():
        require_agreement(calls)
        awkward, serial, parallel, serried = median_times(calls, options.rounds).values()
        leads = awkward / serried, min(serial, parallel) / serried
        cells = " | ".join(f"{x:.1f}" for x in (awkward, serial, parallel, serried, *leads))
        print(f"| {query} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
