import functools
import inspect
import re

import pytest
import torch
from harness import agrees, compiled, floats, offsets_of, skewed_lengths
from programs import PROGRAMS

import serried
from serried.torch import AtenCall, Source, explain


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"test_explain.py:{first + next(i for i, line in enumerate(lines) if text in line)}"


def row_loops(program):
    return [kernel for kernel in program.kernels if "elements" in kernel.description]


def sorts(program):
    return [kernel for kernel in program.kernels if kernel.description.startswith("groups")]


def pool(x, lengths):
    squashed = x.tanh()
    return torch.segment_reduce(squashed, "sum", lengths=lengths)


def test_values_from_one_gather_are_fetched_in_one_stage():
    def pooled(table, ids, scale, lengths):
        picked, each = table[ids], scale.repeat_interleave(lengths, output_size=len(ids))
        return torch.segment_reduce((picked.abs() + each) * -picked, "sum", lengths=lengths)

    arguments = torch.randn(9), torch.randint(9, (10,)), torch.randn(3), torch.tensor([3, 0, 7])
    (kernel,) = row_loops(*explain(pooled, *arguments).programs)
    assert kernel.description.endswith("2 stages")
    agrees(pooled, *arguments)


def test_kernels_name_their_operators_lines_and_bytes():
    (forward,) = explain(pool, torch.randn(10, 4), torch.tensor([3, 0, 7])).programs
    (kernel,) = row_loops(forward)
    assert kernel.description == "3 rows of 10 elements, 1 stage"
    assert set(kernel.sources) == {
        Source("tanh", line_of(pool, "tanh")),
        Source("segment_reduce", line_of(pool, "segment_reduce")),
    }
    assert kernel.bytes_written == 3 * 4 * 4
    assert f"{line_of(pool, 'tanh')}  tanh" in str(forward)


def test_the_backward_pass_is_shown_but_not_run():
    x = floats(10, 4)
    forward, backward = explain(pool, x, torch.tensor([3, 0, 7])).programs
    assert (forward.name, backward.name, x.grad) == ("forward", "backward", None)
    assert backward.bytes_written == 10 * 4 * 4
    assert Source("tanh_backward", line_of(pool, "tanh")) in backward.kernels[0].sources


def test_a_fallback_has_a_reason_and_a_convolution_is_none():
    def network(x):
        return torch.conv1d(x, x).lgamma()

    explanation = explain(network, torch.randn(3, 3, 3))
    line = line_of(network, "lgamma")
    fallback = AtenCall(Source("lgamma", line), "Serried has no such operator")
    assert explanation.programs[0].steps == (AtenCall(Source("convolution", line), None), fallback)
    assert explanation.fallbacks == [fallback]
    assert f"fallback: lgamma ({line}): Serried has no such operator" in str(explanation)


def test_a_graph_that_is_left_to_aten_is_all_fallbacks():
    explanation = explain(lambda x: x.exp() * 2, torch.ones(3, dtype=torch.complex64))
    assert explanation.programs[0].name == "uncompiled"
    assert [call.source.operator for call in explanation.fallbacks] == ["exp", "mul"]


def test_a_refused_fusion_has_a_reason():
    def neighbours(x, index):
        length = x.square().sum(1)
        return length[index] + x[:, 0]

    (forward,) = explain(neighbours, torch.randn(5000, 32), torch.randperm(5000)).programs
    (refusal,) = forward.refusals
    assert refusal.producer == Source("sum", line_of(neighbours, "sum"))
    assert refusal.reason == "the reader needs more than its own row"
    assert f"not fused, as {refusal.reason}:\n    {refusal.producer} ->" in str(forward)


def test_a_refusal_within_one_operator_is_shown_too():
    (forward,) = explain(lambda x: x.var(), torch.randn(100_000)).programs
    assert any(refusal.producer == refusal.consumer for refusal in forward.refusals)
    assert "-> a later step of the same operator" in str(forward)


def test_modules_compiled_functions_and_graph_breaks():
    def broken(x):
        x = x.sin()
        torch._dynamo.graph_break()
        return x.cos()

    x = torch.randn(4)
    assert len(explain(torch.nn.Tanh(), x).kernels) == 1
    assert len(explain(torch.compile(torch.nn.Tanh(), backend="serried"), x).kernels) == 1
    assert len(explain(torch.compile(lambda x: x + 1, backend="serried"), x).kernels) == 1
    assert len(explain(broken, x).programs) == 2
    assert "no graph" in str(explain(lambda: 1))


def test_every_way_of_wrapping_a_compiled_function_is_explained():
    class Positive(torch.nn.Module):
        @serried.torch.compile
        def forward(self, x):
            return x[x > 0].sum()

    in_place = torch.nn.Sequential(torch.nn.Tanh())
    in_place.compile(backend="serried")
    module = Positive()
    for function in (module, module.forward, functools.partial(Positive.forward, module), in_place):
        explanation = explain(function, torch.randn(9))
        assert (len(explanation.kernels), explanation.graph_breaks) == (1, ())


def test_graph_breaks_are_reported_with_a_way_out():
    def positives(x):
        kept = x.nonzero()
        print(end="")
        return kept * 2

    x = torch.ones(3)
    by_size, by_print = explain(positives, x).graph_breaks
    assert (by_size.location, by_size.avoidable) == (line_of(positives, "nonzero"), True)
    assert (by_print.location, by_print.avoidable) == (line_of(positives, "print"), False)
    assert "serried.torch.compile would keep this" in str(by_size)
    assert explain(serried.torch.compile(positives), x).graph_breaks == (by_print,)


def test_a_function_that_dynamo_gives_up_is_reported_every_time():
    def looped(x):
        for _ in range(2):
            x = x.sin().nonzero()
        return x

    x = torch.ones(3)
    torch.compile(looped, backend="serried")(x)
    for _ in range(2):
        cause = explain(looped, x).graph_breaks[0]
        assert (cause.location, cause.avoidable) == (line_of(looped, "nonzero"), True)


def test_a_module_of_pytorchs_own_is_named_in_place_of_a_line():
    (kernel,) = explain(torch.nn.Sequential(torch.nn.Tanh()), torch.ones(3)).kernels
    assert kernel.sources[0].location


def test_explaining_again_and_again_never_runs_out_of_recompilations():
    with torch._dynamo.config.patch(recompile_limit=2):
        for rows in (2, 3, 4, 5):
            explanation = explain(torch.nn.functional.silu, torch.randn(rows, 3))
            assert explanation.bytes_written == rows * 3 * 4


SPELLINGS = {
    "lengths": lambda x, lengths: torch.segment_reduce(x, "sum", lengths=lengths),
    "offsets": lambda x, lengths: torch.segment_reduce(x, "sum", offsets=offsets_of(lengths)),
    "index_add": lambda x, lengths: zeros(x, lengths).index_add(0, row_ids(x, lengths), x),
    "index_put": lambda x, lengths: zeros(x, lengths).index_put([row_ids(x, lengths)], x, True),
    "scatter_add": lambda x, lengths: zeros(x, lengths).scatter_add(
        0, row_ids(x, lengths)[:, None].expand_as(x), x
    ),
}


def zeros(x, lengths):
    return x.new_zeros(len(lengths), x.shape[1])


def row_ids(x, lengths):
    return torch.repeat_interleave(lengths, output_size=len(x))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_partition_shares_one_row_loop(spelling):
    def centred(x, lengths):
        total = SPELLINGS[spelling](x, lengths)
        return torch.segment_reduce(x - total[row_ids(x, lengths)], "max", lengths=lengths)

    lengths = skewed_lengths(300, 9)
    (forward,) = explain(centred, torch.randn(int(lengths.sum()), 16), lengths).programs
    (kernel,) = row_loops(forward)
    assert (kernel.bytes_written, sorts(forward)) == (300 * 16 * 4, [])


@pytest.mark.parametrize("dynamic", [False, True])
def test_row_ids_need_no_output_size_to_share_the_loop_of_their_data(dynamic):
    def weighted(x, query, lengths):
        row = torch.repeat_interleave(lengths)
        return torch.zeros_like(query).index_add(0, row, x * query[row])

    lengths = skewed_lengths(300, 9)
    arguments = torch.randn(int(lengths.sum()), 16), torch.randn(300, 16), lengths
    fast = serried.torch.compile(weighted, dynamic=dynamic)
    (forward,) = explain(fast, *arguments).programs
    assert (len(row_loops(forward)), sorts(forward)) == (1, [])
    torch.testing.assert_close(fast(*arguments), weighted(*arguments))
    with pytest.raises(RuntimeError, match=str(int(lengths.sum()) + 300)):
        fast(*arguments[:2], lengths + 1)


def test_a_single_row_id_is_still_broadcast():
    def scaled(x, table, lengths):
        return x * table[torch.repeat_interleave(lengths)]

    arguments = torch.randn(6, 3), torch.randn(3, 3), torch.tensor([0, 1, 0])
    assert torch.equal(serried.torch.compile(scaled)(*arguments), scaled(*arguments))


def test_only_the_last_layer_runs_in_the_loop_of_a_pooling():
    def network(x, first, second, source, target, batch):
        x = (x + torch.zeros_like(x).index_add(0, target, x[source])) @ first
        x = (x - x.mean(0)).relu() @ second
        return x.new_zeros(100, 64).index_add(0, batch, x)

    tensors = torch.randn(2000, 64), *torch.randn(2, 64, 64), *torch.randint(2000, (2, 5000))
    (forward,) = explain(network, *tensors, torch.arange(2000) // 20).programs
    assert forward.bytes_written < 1.5 * tensors[0].nbytes


@pytest.mark.parametrize("sizes", ["fixed", "changing"])
@pytest.mark.parametrize("name", ["neighbour_mean", "graph_transformer", "decayed_history"])
def test_no_tensor_of_features_is_written_for_each_edge(name, sizes):
    function, arguments = PROGRAMS[name](0.2)
    for tensor in arguments if sizes == "changing" else ():
        torch._dynamo.maybe_mark_dynamic(tensor, 0)
    forward, backward = explain(function, *arguments).programs
    edge_features = max(map(len, arguments)) * arguments[0][0].numel() * 4
    assert forward.bytes_written + backward.bytes_written < edge_features
    assert len(row_loops(forward)) == 1
    assert len(sorts(forward)) + len(sorts(backward)) <= 2


def test_each_kernel_names_its_back_end():
    def function(x):
        return x.exp().sum(), x.cumsum(0)

    on_halide = serried.torch.compile(function, options={"codegen": "halide"})
    kernels = serried.torch.explain(on_halide, torch.randn(100_000)).kernels
    assert {(k.codegen, k.reason, k.split_by) for k in kernels} == {
        ("halide", "", "halide"),
        ("llvm", "halide takes no kernel that scans", ""),
    }


def test_each_stage_tells_its_schedule():
    def convolve(x, source, lengths):
        return torch.segment_reduce(x[source], "sum", lengths=lengths)

    report = explain(convolve, torch.ones(9, 32), torch.arange(6), torch.tensor([2, 4]))
    assert report.kernels[-1].schedules == (
        "for row, reduce pos; tile 32 i0; prefetches gathers and streams",
    )
    assert "stage: for row, reduce pos;" in str(report)


@pytest.mark.parametrize(
    ("codegen", "schedule"),
    [("halide", r"tile \d+ results"), ("opencl", "a thread for each row, i0; runs through pos")],
)
def test_the_other_back_ends_tell_their_schedules(codegen, schedule):
    def pool(x, lengths):
        return torch.segment_reduce(x, "sum", lengths=lengths)

    compiled = serried.torch.compile(pool, options={"codegen": codegen})
    report = explain(compiled, torch.ones(6, 32), torch.tensor([2, 4]))
    assert re.fullmatch(schedule, report.kernels[-1].schedules[-1])


@pytest.mark.parametrize(
    ("length", "schedule"),
    [
        (16, "a team of 2 for each row, i0; shares pos"),
        (100_000, "a team of 4 for each row, i0; shares pos; pieces of 32 and 1024"),
    ],
)
def test_a_gpu_tells_its_teams_and_pieces(length, schedule):
    def pool(x, lengths):
        return torch.segment_reduce(x, "sum", lengths=lengths)

    compiled = serried.torch.compile(pool, options={"codegen": "opencl"})
    report = explain(compiled, torch.ones(2 * length, 32), torch.tensor([length, length]))
    assert report.kernels[-1].schedules[-1] == schedule


def test_a_large_operator_that_nothing_fuses_with_may_go_to_aten_by_cost():
    def alone(x):
        return x.T.erfc().T

    large = torch.randn(300, 300)
    (call,) = explain(alone, large).programs[0].steps
    assert (call.by_cost, call.reason) == (True, None)
    assert "as its kernel is faster and nothing would fuse with it" in str(call)
    assert torch.equal(compiled(alone, strict=True)(large), alone(large))
    for function, x in [
        (alone, large[:9]),
        (lambda x: x.erfc().sum(), large),
        (lambda x: (-x).erfc(), large),
    ]:
        assert "ATen" not in str(explain(function, x))
