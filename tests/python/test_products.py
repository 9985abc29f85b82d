"""Matrix products: their tiles, the algebra around them, and what that promises about numbers."""

import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from harness import agrees, agrees_on_each, compiled, floats, outcome, skewed_lengths
from torch.utils.checkpoint import checkpoint

import serried.torch
from serried import Error
from serried.torch import explain

NODES, EDGES = 40, 600


def edges(nodes=NODES, count=EDGES):
    """The first and the last node are neither read nor reached."""
    return torch.randint(1, nodes - 1, (2, count)).unbind()


def summed(messages, target, like):
    return messages.new_zeros(len(like), *messages.shape[1:]).index_add(0, target, messages)


def network(x, first, second, bias, source, target):
    hidden = F.silu(torch.cat([x[target], x[source]], 1) @ first)
    return summed(F.linear(hidden, second, bias), target, x)


def differences(x, weight, source, target):
    return summed(((x[source] - x[target]) @ weight).tanh(), target, x)


def averaged(x, weight, source, target):
    messages = x[source].relu() @ weight
    wide = target[:, None].expand_as(messages)
    means = messages.new_zeros(len(x), weight.shape[1])
    return means.scatter_reduce(0, wide, messages, "mean", include_self=False)


def edge_matrices(x, bond, table, source, target):
    matrices = (bond @ table).view(-1, 24, 16)
    return summed((x[source][:, None] @ matrices)[:, 0], target, x)


def typed(x, table, kind, source, target):
    return summed(torch.einsum("ei,eio->eo", x[source].sin(), table[kind]), target, x)


def one_hot(x, table, kind, source, target):
    hot = F.one_hot(kind, 5).to(x.dtype)
    return summed(torch.einsum("et,tio,ei->eo", hot, table, x[source].sin()), target, x)


def chain(x, first, second, third):
    return (x @ first).view(-1, 4, 12).flatten(1) @ second @ third


def arguments_of(function, nodes=NODES, count=EDGES):
    x, kind = floats(nodes, 24), torch.randint(5, (count,))
    weights = {
        network: [floats(48, 32), floats(20, 32), floats(20)],
        differences: [floats(24, 32) / 4],
        averaged: [floats(24, 32)],
        edge_matrices: [floats(count, 3), floats(3, 24 * 16)],
        typed: [floats(5, 24, 32), kind],
        one_hot: [floats(5, 24, 32), kind],
    }
    leaves = [w.detach().requires_grad_(w.is_floating_point()) for w in weights[function]]
    return [x, *leaves, *edges(nodes, count)]


REWRITES = {
    network: ["splits a concatenation, multiplies before a gather", "multiplies after a sum"],
    averaged: ["multiplies after a sum"],
    edge_matrices: ["reorders a chain of products"],
    typed: ["multiplies by group"],
    one_hot: ["multiplies by group"],
}
each_program = pytest.mark.parametrize("function", REWRITES, ids=lambda f: f.__name__)


def descriptions(function, *arguments):
    return " ".join(rewrite.description for rewrite in explain(function, *arguments).rewrites)


# Tiles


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
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        chosen,
    ]
    run = subprocess.run(command, env=os.environ | {"SERRIED_ISA": isa}, stdout=subprocess.PIPE)
    assert run.returncode == 0, run.stdout.decode()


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


# Numbers


@each_program
def test_a_row_that_no_index_reads_affects_nothing(function):
    fast, arguments = compiled(function), arguments_of(function)
    clean = outcome(fast, arguments)[: -len(arguments)]
    with torch.no_grad():
        arguments[0][0], arguments[0][-1] = torch.nan, torch.inf
    assert all(map(torch.equal, outcome(fast, arguments), clean))


def test_an_empty_segment_stays_zero_beside_an_infinite_weight_and_bias():
    arguments = arguments_of(network)
    with torch.no_grad():
        arguments[2][0], arguments[3][1] = torch.inf, torch.inf
        got, wanted = compiled(network)(*arguments), network(*arguments)
    assert not got[[0, -1]].any()
    assert torch.equal(got.isfinite(), wanted.isfinite())


@each_program
def test_a_nan_reaches_what_depends_on_it(function):
    arguments = arguments_of(function)
    with torch.no_grad():
        arguments[0][5, 3] = torch.nan
        assert torch.equal(compiled(function)(*arguments).isnan(), function(*arguments).isnan())


def weighted(x, scale, weight, source, target):
    return summed((x[source] * x[target]).clamp(-9, 9) @ weight * scale[:, None], target, x)


@pytest.mark.parametrize("function", [edge_matrices, weighted, chain], ids=lambda f: f.__name__)
def test_an_infinity_stays_one_in_another_order(function):
    clean = {
        edge_matrices: arguments_of(edge_matrices),
        weighted: [floats(NODES, 64), floats(EDGES), floats(64, 64), *edges()],
        chain: [floats(500, 40), floats(40, 48), floats(48, 64), floats(64, 2)],
    }[function]
    clean, fast = [x.detach() for x in clean], compiled(function)
    assert "in float64" in descriptions(function, *clean)
    infinities = 0
    for place, x in enumerate(clean):
        for value in [torch.inf, -torch.inf] if x.is_floating_point() else []:
            arguments = [*clean[:place], x.clone(), *clean[place + 1 :]]
            arguments[place][(1,) * x.dim()] = value
            got, wanted = fast(*arguments), function(*arguments)
            assert torch.equal(got.isfinite(), wanted.isfinite())
            assert torch.equal(got[wanted.isinf()], wanted[wanted.isinf()])
            infinities += int(wanted.isinf().sum())
    assert infinities > 0


def test_an_infinity_times_a_sum_of_zeros_is_nan_in_another_order():
    x, bond, table, source, target = (x.detach() for x in arguments_of(edge_matrices))
    x[1, 1], bond[source == 1] = torch.inf, 0
    arguments = x, bond, table, source, target
    wanted = edge_matrices(*arguments)
    assert wanted.isnan().any()
    assert torch.equal(compiled(edge_matrices)(*arguments).isnan(), wanted.isnan())


def project_and_sum(h, weight, target, like):
    return summed(h @ weight, target, like)


def errors(function, arguments):
    """Serried's and eager's, against float64."""
    precise = function(*(x.double() if x.is_floating_point() else x for x in arguments))
    return [(f(*arguments) - precise).norm() for f in (compiled(function), function)]


def test_a_difference_is_taken_before_its_product():
    x, weight = torch.randn(NODES, 32), torch.randn(32, 32) / 8
    source, target = edges()
    x[:, 0] = 1.7e18
    ours, eagers = errors(differences, [x, weight, source, target])
    assert ours <= 4 * eagers
    weight[5, 5] = torch.inf
    assert (
        compiled(differences)(x, weight, source[source != target], target[source != target])
        .isfinite()
        .all()
    )


@pytest.mark.parametrize("scale", [2, torch.ones(32), torch.ones(EDGES, 1)])
def test_a_difference_of_exact_multiples_is_taken_before_its_product(scale):
    def scaled(x, weight, source, target):
        return (scale * x[source] - scale * x[target]) @ weight

    x = torch.randn(NODES, 32)
    x[:, 0] = 1.7e18
    ours, eagers = errors(scaled, [x, torch.randn(32, 32), *edges()])
    assert ours <= 4 * eagers


def test_a_coupling_is_reordered_in_both_passes():
    def convolve(x, direction, table, source, target):
        return summed(torch.einsum("ijk,eui,ej->euk", table, x[source], direction), target, x)

    arguments = floats(NODES, 32, 9), floats(EDGES, 9), torch.randn(9, 9, 9), *edges()
    forward, backward = explain(convolve, *arguments).programs
    for program in (forward, backward):
        assert any(one.after < one.before / 4 for one in program.rewrites)


@pytest.mark.parametrize("terms", [(256,), (5000,), (3, 100), (40, 5, 6)])
def test_equal_terms_are_added_in_short_runs(terms):
    def product(a, b):
        return torch.tensordot(a, b, len(terms))

    for value in [0.1, 0.7, 1.3]:
        a, b = torch.full((40, *terms), value), torch.ones(*terms, 64)
        exact = product(a.double(), b.double())
        assert ((compiled(product)(a, b) - exact).abs() <= 12 * 2**-24 * exact).all()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_a_narrow_product_moves_after_a_gather(dtype):
    def few(x, weight, ids):
        return (x @ weight)[ids]

    arguments = floats(5000, 32, dtype=dtype), floats(32, 32, dtype=dtype), torch.arange(50)
    assert "after a gather" in descriptions(few, *arguments)
    agrees_on_each(few, [arguments], [None])


def test_a_large_offset_that_cancels_costs_no_digits():
    weight = torch.randn(32, 32)
    weight -= weight.mean(0)
    target, like = torch.repeat_interleave(skewed_lengths(8, 2000)), torch.empty(8)
    offset = 1e4 + torch.randn(len(target), 32)
    cases = [
        (project_and_sum, [offset, weight, target, like]),
        (lambda a, b, c: a @ b @ c, [weight.T.repeat(20, 1), offset[:32], torch.rand(32, 2)]),
    ]
    for function, arguments in cases:
        assert "in float64" in descriptions(function, *arguments)
        ours, eagers = errors(function, arguments)
        assert ours <= 4 * eagers


@pytest.mark.parametrize(("dtype", "large"), [(torch.float32, 1e38), (torch.float16, 6e4)])
def test_an_early_sum_does_not_overflow(dtype, large):
    h, weight = torch.full((512, 32), large, dtype=dtype), torch.eye(32, dtype=dtype) / 1024
    arguments = h, weight, torch.zeros(512, dtype=torch.int64), torch.empty(2)
    assert "after a sum" in descriptions(project_and_sum, *arguments)
    wanted = torch.tensor([[h[0, 0] / 2] * 32, [0] * 32], dtype=dtype)
    assert torch.equal(compiled(project_and_sum)(*arguments), wanted)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("end", ["max", "smallest_normal"])
def test_the_pieces_of_a_split_product_stay_in_range(dtype, end):
    def joined(x, weight, source, target):
        return torch.cat([x[source], x[target]], 1) @ weight

    # The running total is -1, 0 and 1 times `size`, but the second piece alone is twice it.
    limits = torch.finfo(dtype)
    size = limits.max * 0.75 if end == "max" else limits.smallest_normal * limits.eps * 3
    weight = torch.zeros(128, 64, dtype=dtype)
    weight[0], weight[64], weight[65] = -size, size, size
    arguments = torch.ones(NODES * 4, 64, dtype=dtype), weight, *edges(count=5000)
    assert "splits a concatenation" in descriptions(joined, *arguments)
    assert compiled(joined)(*arguments).unique().tolist() == [weight[64, 0].item()]


def test_float64_is_not_reordered_beyond_its_range():
    a, b, c = (torch.rand(shape, dtype=torch.float64) for shape in [(300, 8), (8, 300), (300, 8)])
    assert compiled(lambda a, b, c: a @ b @ c)(a * 1e-200, b * 1e200, c * 1e200).isfinite().all()
    h, weight = torch.full((512, 32), 1e308, dtype=torch.float64), torch.eye(32).double() / 1024
    sums = compiled(project_and_sum)(h, weight, torch.zeros(512, dtype=torch.int64), torch.empty(2))
    assert torch.allclose(sums[0], h[0] / 2)


@pytest.mark.parametrize("narrow", [torch.bfloat16, torch.float16])
def test_a_users_rounding_of_a_product_stays(narrow):
    def lost(a, b, c):
        return (a @ b - (a @ b).to(narrow).float()) @ c

    # The products of these integers are exact, so every order rounds the same values.
    a, b, c = (torch.randint(99, shape).float() for shape in [(300, 8), (8, 300), (300, 8)])
    assert lost(a, b, c).any()
    assert torch.equal(compiled(lost)(a, b, c), lost(a, b, c))


def test_a_product_that_the_user_widened_is_not_rounded_by_the_host():
    def residual(a, b, c):
        return (a.float() @ b.float() + c).bfloat16()

    a, b = torch.randint(9, (2, 128, 128)).bfloat16()
    assert (compiled(residual)(a, b, 1 - a.float() @ b.float()) == 1).all()


def test_a_users_own_rounding_stays():
    def quantised(x, weight, index):
        return x[index].bfloat16().float() @ weight

    agrees(quantised, floats(NODES, 24), floats(24, 32), edges()[0])


def test_a_bad_index_is_reported_as_before():
    arguments = arguments_of(network)
    arguments[-2][7] = NODES
    with pytest.raises(Error, match=rf"index\[7\] = {NODES} is out of range for size {NODES}"):
        compiled(network)(*arguments)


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
