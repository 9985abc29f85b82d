"""Each operator of the table: eagerly, compiled, differentiated twice, and on shapes alone."""

import numpy as np
import pytest
from operator_table import TABLE, USERS
from plain_data import assert_same, innermost, plain, refilled

import serried as sr
from serried import _core

STEP = 1e-6
SAMPLES = {f"{name}-{i}": one for name in sorted(TABLE) for i, one in enumerate(TABLE[name])}
DIFFERENTIABLE = {
    name: one for name, one in SAMPLES.items() if any(x.dtype == sr.float64 for x in one.arguments)
}


def on_each(samples):
    return pytest.mark.parametrize("sample", samples.values(), ids=samples)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def sizes_of(x):
    """The shape, and then how many elements each ragged axis has."""
    return [x.shape, *(sizes_of(x.values) if isinstance(x, sr.Ragged) else [])]


def test_every_operator_has_samples():
    assert set(TABLE) - USERS == set(_core.api_operator_names())


@pytest.mark.parametrize("name", sorted(set(TABLE) - USERS))
def test_samples_call_their_operator(name, monkeypatch):
    called, apply, power = [], _core.apply, _core.pow
    monkeypatch.setattr(_core, "pow", lambda operands: called.append("pow") or power(operands))
    monkeypatch.setattr(_core, "apply", lambda op, *rest: called.append(op) or apply(op, *rest))
    for sample in TABLE[name]:
        called.clear()
        sample.function(*sample.arguments)
        assert name in called


@on_each(SAMPLES)
def test_eager_and_compiled_agree_with_numpy(sample):
    eager = sample.function(*sample.arguments)
    assert_same(eager, sample.expected(*map(plain, sample.arguments)))
    compiled = sr.compile(sample.function)
    for _ in range(2):  # a small call takes a shortcut the second time
        results = compiled(*sample.arguments)
        assert_same(results, eager)
        assert [x.dtype for x in as_tuple(results)] == [x.dtype for x in as_tuple(eager)]


@on_each(DIFFERENTIABLE)
def test_two_derivatives_agree_with_finite_differences(sample):
    floats = [i for i, x in enumerate(sample.arguments) if x.dtype == sr.float64]
    start = [np.asarray(innermost(sample.arguments[i])) for i in floats]
    direction = [np.random.default_rng(i).normal(size=x.shape) for i, x in enumerate(start)]

    def loss(point):
        arguments = list(sample.arguments)
        for i, values in zip(floats, point, strict=True):
            arguments[i] = refilled(arguments[i], values)
        results = [sr.astype(y, sr.float64) for y in as_tuple(sample.function(*arguments))]
        return sum(sr.sum(sr.sin(sr.where(sr.isfinite(y), y, 0) + 0.5)) for y in results)

    def slope(point):
        return sum(sr.sum(g * v) for g, v in zip(sr.grad(loss)(point), direction, strict=True))

    def difference(function, towards):
        at = [[x + step * v for x, v in zip(start, towards, strict=True)] for step in (STEP, -STEP)]
        ahead, behind = (function([np.asarray(x) for x in point]) for point in at)
        return [(plain(a) - plain(b)) / (2 * STEP) for a, b in zip(ahead, behind, strict=True)]

    value, gradient = sr.compile(lambda point: [loss(point)]), sr.compile(sr.grad(loss))
    for number, got in enumerate(gradient(start)):
        for place in np.ndindex(got.shape):
            unit = [np.zeros_like(x) for x in start]
            unit[number][place] = 1
            assert_same(np.asarray(got)[place], difference(value, unit)[0], 1e-6)
    assert_same(sr.grad(slope)(start), difference(gradient, direction), 1e-5)


@on_each(SAMPLES)
def test_meta_agrees_with_data(sample):
    on_meta = [sr.asarray(x, device="meta") for x in sample.arguments]
    results = as_tuple(sample.function(*sample.arguments))
    for function in (sample.function, sr.compile(sample.function)):
        if sample.depends_on_data:
            with pytest.raises(sr.DataDependentError, match=r"(?s)infer.*\.py:\d"):
                function(*on_meta)
            continue
        for meta, real in zip(as_tuple(function(*on_meta)), results, strict=True):
            assert (meta.device, meta.dtype, sizes_of(meta)) == ("meta", real.dtype, sizes_of(real))


@on_each(SAMPLES)
def test_infer_gives_each_size_or_bounds_that_hold_it(sample):
    def with_innermost(*arguments):
        results = as_tuple(sample.function(*arguments))
        return [*results, *map(innermost, results)]

    specs = sr.infer(with_innermost, *sample.arguments).results
    unknowns = 0
    for spec, real in zip(specs, with_innermost(*sample.arguments), strict=True):
        assert spec.dtype == real.dtype
        for inferred, size in zip(spec.shape, real.shape, strict=True):
            if isinstance(inferred, sr.Dim):
                unknowns += 1
                most = inferred.upper_bound
                assert inferred.lower_bound <= size <= (size if most is None else most)
            else:
                assert inferred == size
    assert (unknowns > 0) == sample.depends_on_data
