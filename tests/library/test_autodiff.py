"""The transforms themselves. Each operator's derivatives are tested with the table."""

import numpy as np
import pytest
from plain_data import assert_same, in_rows

import serried as sr


def test_any_order():
    function, x = (lambda x: sr.sin(2 * x)), np.array(0.3)
    for order in range(1, 6):
        function = sr.grad(function)
        assert_same(function(x), 2**order * np.sin(2 * x + order * np.pi / 2))


def test_an_inner_gradient_does_not_mistake_the_outer_variable_for_its_own():
    def outer(x):
        return x * sr.grad(lambda y: x + y)(x)

    assert sr.grad(outer)(np.array(3.0)).item() == 1


def test_gradients_nest_like_their_arguments():
    def loss(parameters, x, scale):
        return scale * (x * parameters["w"] + parameters["b"][0]).sum(), {"seen": x.sum()}

    parameters, x = {"w": np.array([1.0, 2]), "b": [np.array(1.0)]}, np.array([3.0, 4])
    (value, aux), (by_parameters, by_scale) = sr.value_and_grad(loss, (0, 2), has_aux=True)(
        parameters, x, 2.0
    )
    assert (value.item(), aux["seen"].item(), by_scale.item()) == (26, 7, 13)
    assert (by_parameters["w"].tolist(), by_parameters["b"][0].item()) == ([6, 8], 4)


def test_the_gradient_of_a_ragged_tensor_has_its_rows():
    x = sr.Ragged.from_lists([[1.0, 5, 5], [], [2]])
    gradient = sr.grad(lambda x: sr.maximum(x.max(1), 0).sum())(x)
    assert gradient.tolist() == [[0, 0.5, 0.5], [], [1]]


def test_stop_gradient():
    gradient = sr.grad(lambda x: (x * sr.stop_gradient(x)).sum())(np.array([2.0, 3]))
    assert gradient.tolist() == [2, 3]


@pytest.mark.parametrize("wrap", [lambda f: f, sr.compile], ids=["eager", "compiled"])
def test_vjp(wrap):
    def pulled(x, weights, cotangent):
        (_, total), pullback = sr.vjp(lambda x, w: (x * w, x.sum(1)), x, weights)
        return total, *pullback((cotangent, sr.ones_like(total)))

    x, cotangent = in_rows(np.array([1.0, 2, 3]), [2, 1]), in_rows(np.array([1.0, 0, 2]), [2, 1])
    results = wrap(pulled)(x, np.array([[10.0], [20]]), cotangent)
    assert_same(results, ([3, 3], [[11, 1], [41]], [[1], [6]]))


def test_a_cotangent_is_matched_by_its_keys():
    _, pullback = sr.vjp(lambda x: {"a": x, "b": x * 10}, np.ones(2))
    assert pullback({"b": np.ones(2), "a": np.zeros(2)})[0].tolist() == [10, 10]
    with pytest.raises(sr.Error, match="must nest as the result does"):
        pullback({"a": np.ones(2), "c": np.ones(2)})


@pytest.mark.parametrize("dtype", [sr.float16, sr.bfloat16, sr.float32])
def test_a_gradient_has_the_dtype_of_its_argument(dtype):
    x = sr.asarray([1, 2, 3], dtype=dtype)
    gradient = sr.grad(lambda x: (x[sr.asarray([0, 0, 2])] ** 2).sum())(x)
    assert (gradient.dtype, gradient.tolist()) == (dtype, [4, 0, 6])


@pytest.mark.parametrize("name", ["sigmoid", "silu", "softplus", "tanh", "gelu"])
def test_saturated_activations_have_finite_derivatives(name):
    first = sr.grad(lambda x: getattr(sr, name)(x).sum())
    x = sr.asarray([-1000.0, 1000])
    assert first(x).tolist() == [0, 0 if name in ("sigmoid", "tanh") else 1]
    assert sr.grad(lambda x: first(x).sum())(x).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: sr.grad(sr.exp)(x), r"must give one float, not f64\[.*\]; sum it, or use `vjp`"),
        (lambda x: sr.grad(sr.sum)(x.astype(int)), "no gradient by a tensor of i64"),
        (lambda x: sr.grad(sr.sum, 1)(x), "no argument 1 among 1"),
        (lambda x: sr.grad(lambda x: (x.sum(), x))(x), "pass has_aux=True"),
        (lambda x: sr.vjp(sr.exp, x)[1](np.ones(3)), "an axis has size 3, but must have 2"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(sr.Error, match=message):
        call(np.ones(2))
