"""The algebra around matrix products, their constants, and what stays with the host."""

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, agrees_on_each, compiled, floats, outcome
from product_programs import (
    EDGES,
    NODES,
    REWRITES,
    arguments_of,
    chain,
    descriptions,
    each_program,
    edge_matrices,
    edges,
    network,
    one_hot,
    typed,
)

import serried.torch
from serried.torch import explain

# Algebra


@each_program
def test_a_rewrite_is_right_and_explained(function):
    arguments = arguments_of(function, *((500, 1500) if function in (typed, one_hot) else ()))
    found = descriptions(function, *arguments)
    assert all(phrase in found for phrase in REWRITES[function]), found
    agrees(function, *arguments)


def test_explain_counts_the_arithmetic():
    explanation = explain(
        lambda x, w, i: x[i] @ w, torch.ones(10, 8), torch.ones(8, 16), edges(10)[0]
    )
    (rewrite,) = explanation.rewrites
    assert (rewrite.before, rewrite.after) == (EDGES * 8 * 16, 10 * 8 * 16)
    assert "multiplies before a gather; 76.8 k multiply-adds become 1.3 k" in str(explanation)


def test_a_product_moves_after_a_gather_of_few_rows():
    arguments = floats(500, 16), floats(16, 32), torch.tensor([3, 499, 3])
    assert "after a gather" in descriptions(lambda x, w, i: (x @ w)[i], *arguments)
    agrees(lambda x, w, i: (x @ w)[i], *arguments)


def test_a_chain_takes_its_cheapest_order_across_views():
    arguments = floats(500, 40), floats(40, 48), floats(48, 64), floats(64, 2)
    forward = explain(chain, *arguments).programs[0].rewrites
    assert sum(r.after for r in forward) < sum(r.before for r in forward) / 20
    agrees(chain, *arguments)


@pytest.mark.parametrize("function", [network, edge_matrices], ids=lambda f: f.__name__)
def test_nothing_is_written_for_each_edge(function):
    explanation = explain(function, *arguments_of(function, 400, 30_000))
    assert explanation.bytes_written < 30_000 * 16 * 4


def test_the_run_decides_on_which_side_of_a_gather_a_product_runs():
    def project(table, weight, index, cut):
        return table[index[index < cut]] @ weight

    table, weight, index = floats(300, 64), floats(64, 64), torch.randint(300, (5000,))
    cuts = [torch.tensor(cut) for cut in (300, 3, 0)]
    for cut in cuts:
        rows = min(300, int((index < cut).sum()))
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
            forward = explain(project, table, weight, index, cut).programs[0]
        assert [rewrite.after for rewrite in forward.rewrites] == [rows * 64 * 64]
    agrees_on_each(project, [[table, weight, index, cut] for cut in cuts], codegens=[None])


@each_program
def test_a_rewritten_program_serves_few_edges(function):
    calls = [arguments_of(function, *sizes) for sizes in [(NODES, EDGES), (500, 7), (3, 2)]]
    agrees_on_each(function, calls, codegens=[None], dynamic=True)


def test_a_kind_that_is_none_of_equal_matrices_gives_zero():
    def picked(x, matrix, kind):
        hot = (kind[:, None] == torch.arange(5)).to(x.dtype)
        return torch.einsum("et,tio,ei->eo", hot, matrix.expand(5, -1, -1), x)

    arguments = floats(EDGES, 32), floats(32, 32), torch.randint(7, (EDGES,))
    agrees(picked, *arguments)


# Constants


class Coupling(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.randn(81, 40) * (torch.rand(81, 40) < 0.05))

    def forward(self, x):
        return x @ self.table


def test_the_zeros_of_a_constant_are_skipped_as_they_are_in_each_call():
    module, x = Coupling(), floats(100, 81)
    rewrites = explain(module, x).rewrites
    assert [r.description for r in rewrites] == ["skips the zeros of a constant"] * 2
    assert all(r.after < r.before / 10 for r in rewrites)
    fast = compiled(module)
    for density in (0.05, 0, 1, 0.1):
        table = torch.randint(1, 9, (81, 40)) * (torch.rand(81, 40) < density)
        module.table.data.copy_(table)  # which raises no version
        whole = torch.randint(-9, 9, x.shape).float().requires_grad_()
        assert all(map(torch.equal, outcome(fast, [whole]), outcome(module, [whole])))


def test_the_zeros_of_a_large_constant_are_skipped_for_many_rows():
    module = Coupling()
    module.table = torch.randint(1, 9, (1100, 1200)) * (torch.rand(1100, 1200) < 0.01).float()
    x = torch.randint(-9, 9, (200, 1100)).float()
    assert [r.description for r in explain(module, x).rewrites] == ["skips the zeros of a constant"]
    assert torch.equal(compiled(module)(x), module(x))
    torch.compiler.reset()
    assert not explain(module, x[:8]).rewrites


def test_a_skipped_zero_makes_no_nan_of_an_infinity():
    module, x = Coupling(), torch.ones(20, 81)
    x[3, 7], module.table[7, 0] = torch.inf, 1
    result = compiled(module)(x)
    assert torch.equal(result[3].isinf(), module.table[7] != 0)
    assert not result.isnan().any()


def test_the_zeros_of_a_parameter_or_an_argument_are_multiplied():
    layer, x = torch.nn.Linear(81, 40).requires_grad_(False), torch.full((20, 81), torch.inf)
    layer.weight.zero_()
    assert compiled(layer)(x).isnan().all()
    assert compiled(lambda x, w: x @ w)(x, torch.zeros(81, 40)).isnan().all()


@pytest.mark.parametrize("columns", [1024, 1100])
def test_one_row_by_a_matrix_with_a_page_for_each_term(columns):
    agrees(torch.mm, floats(1, 300), floats(300, columns))


# The host, and selections


def test_a_large_product_stays_with_the_host_and_says_why():
    def layer(x, weight, bias):
        return F.linear(x, weight, bias).relu()

    arguments = [
        floats(*shape, dtype=torch.bfloat16) for shape in [(2, 70, 128), (130, 128), (130,)]
    ]
    assert descriptions(layer, *arguments).count("stays with the host, as the processor") == 3
    agrees_on_each(lambda x, w: x @ w.T, [arguments[:2]], codegens=[None])


@pytest.mark.parametrize("is_tuned", [False, True])
def test_only_a_tuned_blas_gets_the_largest_products(is_tuned, monkeypatch):
    monkeypatch.setattr("serried.torch._translation.translate.has_tuned_blas", lambda: is_tuned)
    x = torch.randint(4, (1024, 1024)).float()
    assert ("stays with the host" in descriptions(lambda x: x @ x, x)) == is_tuned
    assert torch.equal(compiled(lambda x: x @ x)(x), x @ x)


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("bias_shape", [(130, 140), (140,), (130, 1), ()])
def test_the_host_adds_the_bias_before_it_rounds(batch, bias_shape):
    # Each product is 257, which bfloat16 would round to 256.
    a, b = torch.ones(*batch, 130, 257).bfloat16(), torch.ones(*batch, 140, 257).bfloat16().mT
    bias = torch.randint(-256, -250, bias_shape).bfloat16()

    def layer(bias, a, b):
        return (torch.baddbmm if batch else torch.addmm)(bias, a, b)

    assert descriptions(layer, bias, a, b).count("stays with the host") == 1
    assert torch.equal(compiled(layer)(bias, a, b), (bias + 256 + 1).expand(*batch, 130, 140))


def test_the_host_rounds_no_part_of_a_sum_of_products():
    def layer(x, weight, source):
        return torch.cat([x[source], -x[source.flip(0)]], 1) @ weight

    x, weight = torch.ones(200, 257).bfloat16(), torch.ones(514, 128).bfloat16()
    weight[-1] = 0
    source = torch.randint(200, (3000,))
    assert "splits a concatenation" in descriptions(layer, x, weight, source)
    assert (compiled(layer)(x, weight, source) == 1).all()


def test_a_product_that_no_kernel_takes_says_why():
    a, b = torch.randn(3, 4, dtype=torch.complex64), torch.randn(4, 5, dtype=torch.complex64)
    (rewrite,) = explain(lambda a, b: (a @ b).abs(), a, b).rewrites
    assert descriptions(lambda a, b: a @ b, a, b) == rewrite.description
    assert rewrite.description.startswith("stays with the host, as")
    assert "complex64" in rewrite.description
    assert rewrite.before == 60
    on_halide = serried.torch.compile(lambda a, b: a @ b, options={"codegen": "halide"})
    assert "this back end has no fast product" in descriptions(on_halide, a.real, b.real)


def test_a_product_of_bools_is_refused_as_in_eager():
    flags = torch.ones(3, 3, dtype=torch.bool)
    with pytest.raises(NotImplementedError, match="Bool"):
        compiled(torch.mm)(flags, flags)


def test_distances_are_not_written_for_a_top_k():
    def nearest(x):
        return (x[:, None, 0] - 2 * x @ x.T).topk(5, largest=False)

    assert explain(nearest, torch.randn(1000, 16)).bytes_written < 1000 * 1000


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32, torch.int64])
def test_the_first_few_of_each_row_are_those_of_a_stable_sort(dtype):
    fast = compiled(
        lambda x, k: (x.topk(k).indices, x.topk(k, largest=False).indices), dynamic=True
    )
    for length, k in [(7, 2), (33, 3), (100, 17), (1000, 4), (1000, 20), (1003, 60), (300, 200)]:
        x = torch.stack([torch.randint(most, (length,)) for most in (1, 3, 50, 10**6, 10**6)])
        x = x.to(dtype)
        if dtype.is_floating_point:
            x[-1, ::5], x[0, 1::2] = torch.nan, -0.0
        for rows in (x, x.T.contiguous().T):
            for got, descending in zip(fast(rows, k), (True, False), strict=True):
                wanted = x.sort(descending=descending, stable=True).indices[:, :k]
                assert torch.equal(got, wanted)
