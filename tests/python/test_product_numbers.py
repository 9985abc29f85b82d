"""What the rewrites of matrix products promise about numbers."""

import pytest
import torch
from harness import agrees, agrees_on_each, compiled, floats, outcome, skewed_lengths
from product_programs import (
    EDGES,
    NODES,
    arguments_of,
    chain,
    descriptions,
    differences,
    each_program,
    edge_matrices,
    edges,
    network,
    summed,
)

from serried import Error
from serried.torch import explain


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
