import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from harness import compiled, floats, outcome
from programs import PROGRAMS


@pytest.fixture(autouse=True)
def _restore_threads():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def dense_reductions(_scale):
    return lambda x: (x.sum(), x.exp().mean(0), x.amax(1), x.cumsum(0)), (floats(30_000, 37),)


def selections(_scale):
    def select(x, keys):
        distinct, inverse = keys.unique(return_inverse=True)
        pooled = x.new_zeros(len(distinct), 3).index_add(0, inverse, x)
        return (
            x[x > 0].mean(),
            x[x[:, 0] > 1],
            pooled,
            x.sort(0),
            x.softmax(0),
            x.unfold(0, 5, 2).sum(),
        )

    return select, (floats(200_000, 3), torch.randint(999, (200_000,)))


def one_huge_row(_scale):
    def pool(x, index):
        return x.new_zeros(9, 5).index_add(0, index, x.tanh()), x[:9, 0].index_add(
            0, index, x[:, 1]
        )

    return pool, (floats(300_000, 5), (torch.rand(300_000) ** 50 * 9).long())


@pytest.mark.parametrize("build", [*PROGRAMS.values(), dense_reductions, one_huge_row, selections])
def test_the_same_bits_with_any_number_of_threads(build):
    function, arguments = build(0.25)
    run = compiled(function)

    def bytes_with(threads):
        torch.set_num_threads(threads)
        return [x.detach().numpy().tobytes() for x in outcome(run, arguments)]

    assert bytes_with(1) == bytes_with(2) == bytes_with(7)


def test_calls_from_several_threads():
    function, arguments = PROGRAMS["jet_mass"](0.05)
    run = compiled(function)
    wanted = run(*arguments)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: run(*arguments).equal(wanted), range(24)))


def test_a_forked_child_runs_and_compiles():
    torch.set_num_threads(2)
    run, x = compiled(lambda x: (x * x).sum(0), dynamic=True), torch.ones(200_000, 3)
    wider = torch.ones(200_000, 5)
    assert run(x).tolist() == [200_000] * 3

    def child():
        assert run(x).tolist() + run(wider).tolist() == [200_000] * 8

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_last_write_wins_among_any_threads(threads, index_dtype):
    length = 1_100_000
    values, write = (
        torch.rand(length),
        compiled(lambda x, i: torch.zeros_like(x).index_put((i,), x)),
    )
    torch.set_num_threads(threads)
    for places in (torch.randperm(length), torch.randint(-length, length, (length,))):
        wanted = torch.zeros(length).numpy()
        wanted[places.numpy()] = values.numpy()
        assert (write(values, places.to(index_dtype)).numpy() == wanted).all()
