"""Finds the Z boson in a Parquet file of collision events, which this first makes up.

An event has any number of muons. In some, two of them come from one Z, and so have its mass.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import serried as sr

Z_MASS, Z_WIDTH = 91.2, 2.5
BINS, LOW, HIGH = 15, 60, 120


def write_events(path: Path, events: int = 200_000) -> None:
    rng = np.random.default_rng(0)
    has_z = rng.random(events) < 0.3
    offsets = np.cumulative_sum(rng.poisson(1.5, events) + 2 * has_z, include_initial=True)
    count = offsets[-1]
    muons = {
        "pt": 5 + rng.exponential(20, count),
        "eta": rng.normal(0, 1.2, count),
        "phi": rng.uniform(-np.pi, np.pi, count),
        "charge": rng.choice([-1, 1], count),
    }
    # A Z at rest decays to two muons that fly apart.
    a, b = offsets[:-1][has_z], offsets[:-1][has_z] + 1
    mass = abs(Z_MASS + Z_WIDTH / 2 * rng.standard_cauchy(len(a)))
    muons["pt"][a] = muons["pt"][b] = mass / 2 / np.cosh(muons["eta"][a])
    muons["eta"][b], muons["charge"][b] = -muons["eta"][a], -muons["charge"][a]
    muons["phi"][b] = muons["phi"][a] + np.pi
    columns = {name: pa.LargeListArray.from_arrays(offsets, x) for name, x in muons.items()}
    pq.write_table(pa.table({**columns, "weight": rng.normal(1, 0.1, events)}), path)


@sr.compile
def spectrum(
    pt: sr.Tensor, eta: sr.Tensor, phi: sr.Tensor, charge: sr.Tensor, weight: sr.Tensor
) -> sr.Tensor:
    """The weighted masses of all pairs of central muons of opposite charge."""
    central = (pt > 10) & (abs(eta) < 2.4)
    pts, etas, phis, charges = (sr.combinations(x[central], 2) for x in (pt, eta, phi, charge))
    opening = sr.cosh(etas[0] - etas[1]) - sr.cos(phis[0] - phis[1])
    mass = sr.sqrt(2 * pts[0] * pts[1] * opening)
    weights = sr.where(charges[0] != charges[1], weight[:, None], 0)
    return sr.histogram(mass, BINS, (LOW, HIGH), weights=weights)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_events(Path(folder) / "events.parquet")
        table = pq.read_table(Path(folder) / "events.parquet")
    counts = spectrum(*(sr.asarray(column) for column in table.columns)).tolist()
    centres = [LOW + (number + 0.5) * (HIGH - LOW) / BINS for number in range(BINS)]
    for centre, count in zip(centres, counts, strict=True):
        print(f"{centre:5.0f} GeV {count:8.0f} {'#' * round(60 * count / max(counts))}")
    print(f"peak: {centres[counts.index(max(counts))]:.0f}")


if __name__ == "__main__":
    main()
