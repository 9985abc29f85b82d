"""Operators of a user's. The table has those that work; here is what must be caught."""

import numpy as np
import pytest

import serried as sr

X = np.array([1.0, -2, 3])


def on_the_cpu(name):
    return next(
        line.split()[1] for line in sr.dispatch_table().splitlines() if line.split()[0] == name
    )


def test_a_kernel_overrides_the_definition_for_its_device():
    calls = []
    double = sr.CustomOperator.from_composition("double", lambda x: x * 2)
    compiled = sr.compile(lambda x: double(x) + 1)
    assert (compiled(X).tolist(), on_the_cpu("double")) == ([3, -3, 7], "generic")

    double.register_kernel("cpu", lambda x: calls.append(x.shape) or np.asarray(x) * 2)
    assert (compiled(X).tolist(), on_the_cpu("double")) == ([3, -3, 7], "kernel")
    assert double(sr.empty((9,), device="meta")).shape == (9,)
    assert calls == [(3,)]


def test_the_table_shows_built_in_operators():
    assert (on_the_cpu("matmul"), on_the_cpu("unfold")) == ("generic", "generic")


def test_a_composition_fuses_and_may_declare_its_derivative():
    rounded = sr.CustomOperator.from_composition("rounded", sr.round, derivative=lambda g, y, x: g)
    assert sr.explain(lambda x: rounded(x * 2) + 1, X).kernels == 1
    assert sr.grad(lambda x: (rounded(x) * 3).sum())(X).tolist() == [3, 3, 3]


def test_a_kernel_takes_ragged_arguments_and_may_call_serried():
    totals = sr.CustomOperator.from_kernel(
        "totals", lambda x: x.sum(1), lambda x: sr.Spec(x.dtype, x.shape[:1])
    )
    rows = sr.Ragged.from_lists([[1, 2], [], [3]])
    assert sr.compile(lambda x: totals(x * 2) + 1)(rows).tolist() == [7, 1, 7]


def test_a_kernel_without_a_meta_rule_is_refused_when_it_is_defined():
    with pytest.raises(sr.Error, match="bare: a kernel needs a meta rule"):
        sr.CustomOperator.from_kernel("bare", np.negative)


def test_a_name_of_serrieds_is_refused():
    with pytest.raises(sr.Error, match="has an operator named 'exp' already"):
        sr.CustomOperator.from_composition("exp", sr.exp)


def at_most_two(x):
    return sr.Spec(x.dtype, [sr.data_dependent_size(at_most=2)])


@pytest.mark.parametrize(
    ("kernel", "meta", "message"),
    [
        (lambda x: x[:2], lambda x: x, r"gave f64\[2\], but the meta rule says f64\[3\]"),
        (lambda x: x > 0, lambda x: x, r"gave bool\[3\], but the meta rule says f64\[3\]"),
        (lambda x: x[None], lambda x: x, r"gave f64\[1, 3\], but"),
        (lambda x: (x, x), lambda x: x, "gave 2 results, but the meta rule says 1"),
        (lambda x: x, at_most_two, r"gave f64\[3\], but the meta rule says f64\[at most 2\]"),
    ],
)
def test_a_result_that_contradicts_its_meta_rule_is_caught(kernel, meta, message):
    liar = sr.CustomOperator.from_kernel("liar", kernel, meta)
    for function in (liar, sr.compile(liar)):
        with pytest.raises(sr.Error, match=f"liar: the kernel {message}"):
            function(X)


def test_an_override_must_agree_with_its_composition():
    same = sr.CustomOperator.from_composition("same", sr.positive)
    same.register_kernel("cpu", lambda x: x[1:])
    with pytest.raises(sr.Error, match=r"same: the kernel gave f64\[2\]"):
        same(X)


def test_a_missing_derivative_is_named():
    opaque = sr.CustomOperator.from_kernel("opaque", lambda x: x, lambda x: x)
    with pytest.raises(sr.Error, match="opaque: the operator was defined without a derivative"):
        sr.grad(lambda x: opaque(x).sum())(X)


def test_an_exception_of_a_kernel_passes_through():
    fragile = sr.CustomOperator.from_kernel(
        "fragile", lambda x: [1, 2][len(x)], lambda x: sr.Spec(sr.int64, [])
    )
    with pytest.raises(IndexError, match="list index out of range"):
        fragile(X)
    assert fragile(X[:1]).item() == 2
