"""Neighbour lists against ASE's, and the nearest neighbours against a sort of all distances."""

import itertools
import re

import numpy as np
import pytest
from ase.build import bulk
from ase.neighborlist import primitive_neighbor_list
from plain_data import in_rows

import serried as sr

FLAGS = [*itertools.product([False, True], repeat=3)]


def as_table(found):
    """A sorted row of centre, neighbour and shift for each pair, and the vectors in that order."""
    while found.indices.ragged_rank > 1:
        found = type(found)(*(x.values for x in found))
    columns = found.indices.row_ids, found.indices.values, found.shifts.values
    return in_order(*map(np.asarray, (*columns, found.vectors.values)))


def in_order(centres, others, shifts, vectors):
    table = np.column_stack([centres, others, shifts])
    order = np.lexsort(table.T[::-1])
    return table[order], vectors[order]


def by_ase(points, cutoff, cell, periodic):
    # ASE bins along every vector, and so needs a cell that is not flat.
    return in_order(*primitive_neighbor_list("ijSD", periodic, cell, points, cutoff))


def assert_same_pairs(got, wanted, tolerance=1e-11):
    np.testing.assert_array_equal(got[0], wanted[0])
    np.testing.assert_allclose(got[1], wanted[1], rtol=0, atol=tolerance)


def random_system(seed):
    """A skewed cell, often thinner than a cut-off of 3, with some atoms far outside it."""
    rng = np.random.default_rng(seed)
    cell = (np.eye(3) + rng.uniform(-0.4, 0.4, (3, 3))) * rng.choice([1.5, 4, 12], (3, 1))
    periodic = FLAGS[seed % 8]
    count = rng.choice([1, 2, 7, 60])
    laps = rng.integers(-30, 30, (count, 3)) * periodic * (rng.random((count, 1)) < 0.3)
    return (rng.random((count, 3)) + laps) @ cell, cell, periodic


@pytest.mark.parametrize("seed", range(48))
def test_a_triclinic_cell(seed):
    points, cell, periodic = random_system(seed)
    found = sr.neighbours(points, 3.0, cell=cell, periodic=periodic)
    assert_same_pairs(as_table(found), by_ase(points, 3.0, cell, periodic))


def test_a_batch_of_cells_with_an_empty_one():
    systems = [*map(random_system, range(100, 116))]
    systems.insert(3, (np.zeros((0, 3)), np.eye(3), FLAGS[7]))
    points, cells, periodic = zip(*systems, strict=True)
    batch = in_rows(np.concatenate(points), [*map(len, points)])
    found = sr.neighbours(batch, 3.0, cell=np.stack(cells), periodic=np.array(periodic))
    parts = []
    for start, (own, cell, flags) in zip(np.asarray(batch.offsets), systems, strict=False):
        if len(own):
            table, vectors = by_ase(own, 3.0, cell, flags)
            parts.append((table + np.array([start, start, 0, 0, 0]), vectors))
    assert_same_pairs(as_table(found), [*map(np.concatenate, zip(*parts, strict=True))])


def test_a_large_crystal_with_any_number_of_threads():
    atoms = bulk("Cu", cubic=True).repeat(11)
    atoms.rattle(0.1, seed=0)
    arguments, before, results = (atoms.positions, 4.0), sr.thread_count(), []
    try:
        for threads in (1, 3):
            sr.set_thread_count(threads)
            results.append(sr.neighbours(*arguments, cell=atoms.cell))
    finally:
        sr.set_thread_count(before)
    np.testing.assert_array_equal(*(found.indices.values for found in results))
    assert_same_pairs(as_table(results[0]), by_ase(*arguments, atoms.cell, atoms.pbc))


@pytest.mark.parametrize("structure", ["sc", "fcc", "bcc", "hcp"])
def test_a_pair_at_the_very_cutoff_is_in_both_rows_or_in_neither(structure):
    atoms = bulk("Cu", structure, a=3.61).repeat(3)
    atoms.rotate(17, (1, 2, 3), rotate_cell=True)
    vectors = by_ase(atoms.positions, 6.0, atoms.cell, atoms.pbc)[1]
    for cutoff in np.unique(np.linalg.norm(vectors, axis=1))[::3]:
        table, _ = as_table(sr.neighbours(atoms.positions, cutoff, cell=atoms.cell))
        turned = in_order(table[:, 1], table[:, 0], -table[:, 2:], table)[0]
        np.testing.assert_array_equal(table, turned)


def test_a_distance_of_the_cutoff_is_too_far():
    found = sr.neighbours(np.zeros((1, 3)), 3.905, cell=3.905 * np.eye(3))
    assert found.indices.tolist() == [[]]
    assert sr.neighbours([[0, 0, 0], [0.7, 0, 0]], 0.7, periodic=False).indices.tolist() == [[], []]


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("stray", [1e5, -1e12])
def test_a_stray_point_leaves_the_others_their_own_bins(axis, stray):
    chain = np.zeros((5000, 3))
    chain[:, axis] = [*range(4999), stray]
    report = str(sr.explain(lambda x: sr.neighbours(x, 1.5).indices, chain))
    candidates = int(re.findall(r"compacts a mask of (\d+)", report)[0])
    assert 2 * 4998 <= candidates < len(chain) ** 2 / 100


@pytest.mark.parametrize("filler", [0, np.nan, np.inf])
def test_a_vector_that_is_not_periodic_is_not_read(filler):
    points, cell, _ = random_system(7)
    slab = np.vstack([cell[:2], np.full(3, filler)])
    found = sr.neighbours(points, 3.0, cell=slab, periodic=FLAGS[6])
    assert_same_pairs(as_table(found), by_ase(points, 3.0, cell, FLAGS[6]))


def distances(queries, points):
    return np.linalg.norm(queries[:, None].astype(float) - points, axis=2)


def clouds():
    rng = np.random.default_rng(0)
    cube = rng.random((300, 3)) * 6
    yield "cube", cube
    yield "plane", cube[:, :2]
    yield "line", cube[:, :1] * 30
    yield "wire", cube * [100, 0.01, 0.01]
    yield "outliers", np.vstack([cube, [[1e12, 0, 0], [1e12, 0.5, 0], [0, -1e100, 1e100]]])
    yield "a stray point below", np.vstack([cube * [0.1, 0.1, 50], [[0, 0, -1e12]]])
    yield "clusters", cube + rng.integers(3, size=(300, 3)) * 1e5
    yield "repeated", cube[rng.integers(20, size=100)]
    yield "integers", rng.integers(8, size=(200, 3), dtype=np.int32)
    yield "float16", cube.astype(np.float16)
    yield "transposed", np.asfortranarray(cube, np.float32)
    yield "none", cube[:0]


on_each_cloud = pytest.mark.parametrize("points", [pytest.param(x, id=n) for n, x in clouds()])


@on_each_cloud
def test_open_space(points):
    is_near = distances(points, points) < 1.5
    np.fill_diagonal(is_near, False)
    found = sr.neighbours(points, 1.5)
    assert [*map(sorted, found.indices.tolist())] == [np.flatnonzero(x).tolist() for x in is_near]
    assert not np.asarray(found.shifts.values).any()


def test_queries_in_a_cell():
    points, cell, _ = random_system(15)
    queries = np.vstack([points[:1], np.random.default_rng(0).uniform(-9, 9, (20, 3))])
    table, vectors = by_ase(np.vstack([queries, points]), 3.0, cell, FLAGS[7])
    across = (table[:, 0] < len(queries)) & (table[:, 1] >= len(queries))
    wanted = table[across] - np.array([0, len(queries), 0, 0, 0]), vectors[across]
    assert_same_pairs(as_table(sr.neighbours(points, 3.0, cell=cell, queries=queries)), wanted)


def test_forces_and_stress_in_one_program():
    points, cell, _ = random_system(23)
    table, vectors = by_ase(points, 3.0, cell, FLAGS[7])

    def energy(system):
        return sr.sum(sr.sin(sr.neighbours(system[0], 3.0, cell=system[1]).vectors))

    of_points, of_cell = sr.compile(sr.grad(energy))([points, cell])
    wanted = np.zeros_like(points)
    np.add.at(wanted, table[:, 1], np.cos(vectors))
    np.subtract.at(wanted, table[:, 0], np.cos(vectors))
    np.testing.assert_allclose(of_points, wanted, atol=1e-9)
    np.testing.assert_allclose(of_cell, table[:, 2:].T @ np.cos(vectors), atol=1e-8)


POINTS = np.array([[0, 0, 0], [1, 1, 1.0]])


@pytest.mark.parametrize(
    ("arguments", "options", "problem"),
    [
        ((POINTS * [1, np.nan, 1], 2.0), {}, r"points\[0, 1\] = nan is not finite"),
        ((POINTS, 2.0), {"queries": POINTS + np.inf}, r"queries\[0, 0\] = inf is not finite"),
        ((POINTS, 0.0), {}, "must be positive, but is 0"),
        ((POINTS, np.nan), {"cell": np.eye(3)}, "must be positive, but is nan"),
        ((POINTS, [1.0, 2.0]), {}, "must be one number"),
        ((POINTS, 2.0), {"cell": np.ones((3, 3))}, "cell 0 must be finite and linearly indep"),
        ((POINTS, 2.0), {"cell": np.eye(3) * np.nan}, "cell 0 must be finite"),
        ((POINTS, 2.0), {"cell": np.eye(2)}, "a side of 2"),
        ((POINTS, 2.0), {"cell": np.ones(3)}, "must be a matrix"),
        ((POINTS, 1e4), {"cell": np.eye(3)}, "periodic images of point 0"),
        ((POINTS, np.inf), {"cell": np.eye(3)}, "periodic images of point 0"),
        ((POINTS * 1e12, 2.0), {"cell": np.eye(3)}, "point 1 lies more than"),
        ((POINTS, 2.0), {"periodic": True}, "need a cell"),
        ((POINTS, 2.0), {"cell": np.eye(3), "periodic": [True, False]}, "2 flags for the 3"),
        ((POINTS, 2.0), {"cell": np.stack([np.eye(3)] * 2)}, "2 cells for 1 sets"),
        ((POINTS[:, :2], 2.0), {"cell": np.eye(3)}, "2 coordinates must be 3"),
        ((np.ones((2, 4)), 2.0), {}, "4 coordinates, more than 3"),
        ((POINTS[0], 2.0), {}, r"needs points as \["),
        ((POINTS, 2.0), {"queries": in_rows(POINTS, [2])}, "both or neither"),
    ],
)
def test_bad_input(arguments, options, problem):
    with pytest.raises(sr.Error, match=problem):
        sr.neighbours(*arguments, **options)


@on_each_cloud
@pytest.mark.parametrize("k", [0, 5, 100, 2**62])
def test_the_nearest(points, k):
    exact = distances(points, points)
    rows = sr.nearest_neighbours(points, k).tolist()
    assert len(rows) == len(points)
    for centre, row in enumerate(rows):
        assert len({centre, *row}) == len(row) + 1
        wanted = np.sort(np.delete(exact[centre], centre))[:k]
        np.testing.assert_allclose(exact[centre, row], wanted, rtol=1e-6)


def test_the_nearest_stay_in_their_set_and_nan_is_farthest():
    points = in_rows(np.array([[0], [np.nan], [3], [1], [0.5], [9], [8]]), [4, 0, 1, 2])
    wanted = [[[3, 2, 1], [0, 2, 3], [3, 0, 1], [0, 2, 1]], [], [[]], [[6], [5]]]
    assert sr.nearest_neighbours(points, 3).tolist() == wanted
    queries = in_rows(np.array([[2.9], [7], [7]]), [1, 1, 0, 1])
    assert sr.nearest_neighbours(points, 1, queries=queries).tolist() == [[[2]], [[]], [], [[6]]]
