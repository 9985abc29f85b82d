"""Concatenations of so many parts that the runtime copies them."""

import numpy as np
import pytest

import serried as sr

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.bool_, np.int16, np.float32, np.int64])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_many_parts_of_any_strides(axis, dtype):
    def part(number):
        shape = [3, 4, 5]
        shape[axis] = number % 4
        x = RANDOM.integers(-1, 2, [2 * size for size in shape]).astype(dtype)
        return (
            [x[::2, ::2, ::2].copy(order) for order in "CF"][number % 2]
            if number % 3
            else x[::2, ::2, ::2]
        )

    parts = [*map(part, range(200))]
    np.testing.assert_array_equal(sr.concat(parts, axis), np.concatenate(parts, axis))


def test_many_parts_are_one_step_between_kernels_and_have_gradients():
    def total(parts):
        joined = sr.concat([part * 2 for part in parts])
        return (joined * joined).sum()

    parts = [RANDOM.normal(size=(1 + number % 7, 3)) for number in range(40)]
    assert "joins 465 values" in sr.explain(total, parts).text
    for gradient, part in zip(sr.grad(total)(parts), parts, strict=True):
        np.testing.assert_allclose(gradient, 8 * part)


def test_many_ragged_parts():
    parts = [[[number] * (number % 3), [1, 2]] for number in range(150)]
    joined = sr.concat([sr.Ragged.from_lists(part) for part in parts])
    assert joined.tolist() == [row for part in parts for row in part]


def test_many_parts_of_each_row():
    parts = [[[number] * (number % 3), [], [1, 2]] for number in range(40)]
    joined = sr.concat([sr.Ragged.from_lists(part) for part in parts], axis=1)
    assert joined.tolist() == [[x for part in parts for x in part[row]] for row in range(3)]


def test_a_part_that_does_not_fit_is_named():
    with pytest.raises(sr.Error, match="concat"):
        sr.concat([np.ones((2, 3))] * 150 + [np.ones((2, 4))])
