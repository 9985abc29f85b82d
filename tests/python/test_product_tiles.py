"""Matrix products in register tiles."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, agrees_on_each, compiled, floats, outcome
from product_programs import (
    EDGES,
    NODES,
    arguments_of,
    edges,
    network,
    typed,
)
from torch.utils.checkpoint import checkpoint

from serried.torch import explain


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("rows", "terms", "columns"),
    [(1, 40, 70), (70, 40, 1), (5, 300, 130), (700, 3, 3), (131, 17, 40), (23, 600, 80)],
)
def test_a_product_of_any_shape_and_layout(rows, terms, columns, dtype):
    def layouts(*shape):
        x = floats(*shape, dtype=dtype)
        return x, x.detach().T.contiguous().T.requires_grad_()

    calls = [[a, b] for a in layouts(rows, terms) for b in layouts(terms, columns)]
    agrees_on_each(lambda a, b: a @ b, calls, codegens=[None])


def test_one_program_multiplies_at_every_size():
    sizes = [(9, 20, 33), (300, 70, 5), (2, 1100, 18), (7, 2, 1030)]
    calls = [[floats(m, k), floats(n, k), floats(n)] for m, k, n in sizes]
    agrees_on_each(lambda *a: F.linear(*a).relu(), calls, codegens=[None], dynamic=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_floats_accumulate_in_float32(dtype):
    ones = torch.ones(3, 4000, dtype=dtype)
    assert compiled(lambda x: x @ x.T)(ones).tolist() == [[4000] * 3] * 3


def test_a_factor_of_zero_hides_the_nan_of_its_term():
    nans, ones = torch.full((2, 2), torch.nan), torch.ones(2, 2)
    assert compiled(lambda c, a: torch.addmm(c, a, a, beta=0))(nans, ones).tolist() == [[2] * 2] * 2


def test_a_bias_and_an_activation_take_the_tile():
    layer = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.GELU(), torch.nn.Linear(64, 3))
    with torch.no_grad():
        explanation = explain(layer, torch.randn(5000, 32))
    (kernel,) = explanation.kernels
    assert kernel.bytes_written == 5000 * 3 * 4
    assert all(schedule.startswith("product; tile") for schedule in kernel.schedules)


def test_a_recomputed_product_equals_the_first():
    def largest(x, weight, target):
        scores = x @ weight
        wide = target[:, None].expand_as(scores)
        return scores.new_zeros(NODES, 40).scatter_reduce(0, wide, scores, "amax")

    arguments = floats(EDGES, 8), floats(8, 40), edges()[0]
    assert explain(largest, *arguments).programs[0].bytes_written < EDGES * 40 * 4
    agrees(largest, *arguments)


def test_a_maximum_after_a_checkpoint_finds_its_winner():
    def pooled(*arguments):
        return checkpoint(network, *arguments, use_reentrant=False)[1:-1].amax(0)

    agrees(pooled, *arguments_of(network))


def digest():
    torch.manual_seed(0)
    calls = [(f, arguments_of(f, 900, 20_000)) for f in (network, typed)]
    results = [x for f, arguments in calls for x in outcome(compiled(f), arguments)]
    return [x.detach().numpy().tobytes() for x in results]


def test_the_bits_do_not_depend_on_the_threads():
    threads, wanted = torch.get_num_threads(), digest()
    torch.set_num_threads(threads + 2)
    try:
        assert digest() == wanted
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_transposed_factor_is_packed(dtype):
    def product(a, b):
        return a.T @ b

    # Small integers make every order of the sum exact.
    for terms, rows, columns in [(30, 1031, 250), (700, 131, 135), (5003, 97, 128)]:
        a, b = (torch.randint(-3, 4, (terms, n)).to(dtype) for n in (rows, columns))
        assert torch.equal(compiled(product, dynamic=False)(a, b), product(a, b))
        assert terms > 30 or "packs rows" in str(explain(product, a, b))


@pytest.mark.parametrize("isa", ["sse2", "avx2"])
def test_tiles_on_a_smaller_instruction_set(isa):
    chosen = "(any_shape and dtype0) or skipped or few_of_each_row or is_packed"
    files = [__file__, Path(__file__).with_name("test_products.py")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files, "-k", chosen]
    run = subprocess.run(command, env=os.environ | {"SERRIED_ISA": isa}, stdout=subprocess.PIPE)
    assert run.returncode == 0, run.stdout.decode()
