"""Tensors as NumPy arrays and lists of them, which is what the tests compare."""

import itertools

import numpy as np

import serried as sr


def plain(x):
    """A ragged tensor becomes a list of its rows."""
    if isinstance(x, sr.Ragged):
        values = plain(x.values)
        return [values[start:end] for start, end in itertools.pairwise(x.offsets.tolist())]
    return np.asarray(x) if isinstance(x, sr.Tensor) else x


def assert_same(got, wanted, tolerance=1e-9):
    got, wanted = plain(got), plain(wanted)
    if isinstance(got, list | tuple):
        for a, b in zip(got, wanted, strict=True):
            assert_same(a, b, tolerance)
        return
    assert got.shape == np.shape(wanted) or (len(got) == 0 and wanted == [])
    if got.size:
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def innermost(x):
    return innermost(x.values) if isinstance(x, sr.Ragged) else x


def refilled(x, values):
    """The rows of `x`, of other innermost values."""
    if isinstance(x, sr.Ragged):
        return x.with_values(refilled(x.values, values))
    return sr.asarray(values)


def in_rows(values, *lengths):
    """The lengths of the outermost ragged axis come first."""
    for level in reversed(lengths):
        values = sr.Ragged.from_lengths(values, level)
    return values
