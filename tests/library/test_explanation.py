from xml.etree import ElementTree

import numpy as np
import pytest

import serried as sr

ITEMS = sr.Ragged.from_lengths(np.ones((600, 32), np.float32), np.full(100, 6))
WEIGHTS = np.ones((32, 4), np.float32)


def model(items, weights):
    share = sr.softmax(items.sum(-1), axis=1)
    return (items * share[..., None]).sum(1) @ weights


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_the_text_has_kernels_lines_and_refusals(device):
    explanation = sr.explain(model, sr.asarray(ITEMS, device=device), WEIGHTS)
    first = model.__code__.co_firstlineno + 1
    for part in (
        "kernel: 100 rows of 600 elements",
        f"test_explanation.py:{first}  softmax, sum",
        f"test_explanation.py:{first + 1}  matmul",
        "not fused, as the rows must be known before a loop over them starts",
    ):
        assert part in str(explanation)
    assert explanation.bytes_written < 4 * 600 * 32 / 2


def test_the_text_has_rewritten_products():
    index = np.zeros(5000, np.int64)
    explanation = sr.explain(lambda x, w, i: x[i] @ w, ITEMS.values, WEIGHTS, index)
    assert "multiplies before a gather; 640.0 k multiply-adds become 76.8 k" in str(explanation)


def test_the_picture_keeps_a_name_as_text(tmp_path):
    name = '"]; <b>&amp; \\N {x}'
    odd = sr.CustomOperator.from_kernel(name, lambda x: x, lambda x: x)
    explanation = sr.explain(lambda *x: odd(model(*x)), ITEMS, WEIGHTS)
    explanation.save_svg(tmp_path / "model.svg")
    text = "".join(ElementTree.parse(tmp_path / "model.svg").getroot().itertext())
    assert f"call: {name} (" in text
    assert "f32[600, 32]" in text
    assert "<svg" in explanation._repr_svg_()


def test_a_picture_says_what_it_needs(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(sr.Error, match="needs Graphviz"):
        sr.explain(sr.exp, WEIGHTS).to_svg()
    assert sr.explain(sr.exp, WEIGHTS)._repr_svg_() is None


def test_more_bytes_than_can_be_counted_are_refused():
    with pytest.raises(sr.Error, match="does not fit in 64 bits"):
        sr.explain(lambda x: x + 1, sr.empty((2**31, 2**31), device="meta"))
