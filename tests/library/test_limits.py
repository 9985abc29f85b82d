"""What docs/limits.md states: each limit can be reached, and is refused by name."""

import numpy as np
import pyarrow as pa
import pytest

import serried as sr

MOST_AXES = 32


def nested(depth):
    return [nested(depth - 1)] if depth > 1 else [1.0, 2.0]


def test_the_most_axes():
    x = np.arange(2.0**12).reshape([2] * 12 + [1] * (MOST_AXES - 12))
    turned = sr.permute_dims(sr.asarray(x), range(MOST_AXES)[::-1])
    np.testing.assert_array_equal((turned + 1).sum(-1), (x.T + 1).sum(-1))
    assert sr.Ragged.from_lists(nested(MOST_AXES)).sum().item() == 3
    assert sr.asarray(pa.array(nested(MOST_AXES))).ndim == MOST_AXES


@pytest.mark.parametrize(
    "call",
    [
        lambda: sr.asarray(np.ones([1] * (MOST_AXES + 1))) + 1,
        lambda: sr.ones([1] * MOST_AXES)[None],
        lambda: sr.Ragged.from_lists(nested(MOST_AXES + 1)),
        lambda: sr.asarray(pa.array(nested(MOST_AXES + 1))),
        lambda: sr.infer(sr.exp, f"f32[n{', ragged' * MOST_AXES}]"),
    ],
)
def test_one_axis_more(call):
    with pytest.raises(sr.Error, match=f"limit .. {MOST_AXES}"):
        call()


def test_a_list_that_holds_itself():
    endless = []
    endless.append(endless)
    for call in (sr.Ragged.from_lists, sr.asarray, lambda axes: sr.ones(3).sum(axes)):
        with pytest.raises(sr.Error, match="nest"):
            call(endless)


STEPS = {
    "elementwise": lambda x: x * 0.999 + 0.001,
    "along rows": lambda x: x - x.mean(1, keepdims=True) * 0.5,
    "across rows": lambda x: x - x.mean(0) * 0.5,
    "views": lambda x: x[::-1].T,
    "masks": lambda x: x[x[:, 0] > -9],
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_long_chain(step):
    def chain(x):
        for _ in range(1000):
            x = step(x)
        return x

    x = np.random.default_rng(0).uniform(size=(5, 4))
    np.testing.assert_allclose(sr.compile(chain)(x), chain(x), atol=1e-9)


def test_many_masks_are_all_lifted():
    def totals(x):
        return sum(x[x > bound].sum() for bound in range(100))

    x = np.arange(100.0)
    assert sr.compile(totals)(x).item() == totals(x)
    assert "compact" not in sr.explain(totals, x).text


def test_a_kernel_that_is_full_says_so():
    def centred(x):
        for _ in range(400):
            x = x - x.mean(1, keepdims=True)
        return x

    assert "not fused, as a kernel is full" in sr.explain(centred, sr.ones((3, 4))).text
