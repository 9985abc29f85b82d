"""No cache grows without end. A trace holds the arrays that it captured, so those are counted."""

import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from processes import run_apart

import serried as sr
from serried import _core

OF_A_FUNCTION = 256
OF_THE_PROCESS = 4096


class Traces:
    def __init__(self):
        self.made = []

    def one(self):
        array = np.ones((), np.float32)
        self.made.append(weakref.ref(array))
        return sr.asarray(array)

    def alive(self):
        return sum(array() is not None for array in self.made)


@pytest.fixture
def traces():
    return Traces()


def test_traces_for_integers(traces):
    function, x = sr.compile(lambda x, _: x * traces.one()), sr.ones(2)
    for number in range(1, 400):
        assert function(x, number).tolist() == function(x, 0).tolist() == [1, 1]
    assert (len(traces.made), traces.alive()) == (400, OF_A_FUNCTION)
    del function
    assert traces.alive() == 0


def test_traces_for_guards(traces):
    function = sr.compile(lambda x: (x * traces.one()).sum() if len(x) else x)
    for size in range(2, 400):
        assert (function(sr.ones(size)).item(), function(sr.ones(1)).item()) == (size, 1)
    # The one that is in use stays, although only its shortcut runs.
    assert (len(traces.made), traces.alive()) == (399, OF_A_FUNCTION)
    assert function(sr.ones(2)).item() == 2
    assert (len(traces.made), traces.alive()) == (400, OF_A_FUNCTION)


def test_traces_of_all_functions(traces):
    functions = [sr.compile(lambda x: x * traces.one()) for _ in range(OF_THE_PROCESS + 10)]
    x = sr.ones(2, device="meta")
    for function in functions:
        function(x)
    assert traces.alive() == OF_THE_PROCESS


def test_eager_operators_share_that_limit(traces):
    function, x = sr.compile(lambda x: x * traces.one()), sr.ones(2, device="meta")
    function(x)
    cube = sr.ones([2] * 7, device="meta")
    for axes in itertools.islice(itertools.permutations(range(7)), OF_THE_PROCESS):
        sr.permute_dims(cube, axes)
    assert traces.alive() == 0


def test_traces_that_a_new_kernel_outdates(traces):
    scale = sr.CustomOperator.from_composition("scale", lambda x: x)
    function = sr.compile(lambda x: scale(x) * traces.one())
    for factor in range(5):
        scale.register_kernel("cpu", lambda x, factor=factor: x * factor)
        assert traces.alive() == 0
        assert (function(sr.ones(1)).item(), traces.alive()) == (factor, 1)


def test_threads_run_traces_while_others_drop_them(traces):
    function = sr.compile(lambda x: (x * traces.one()).sum() if len(x) else x)
    scale = sr.CustomOperator.from_composition("scale", lambda x: x)
    arguments = [sr.ones(size) for size in range(1, 300)]

    def work(thread):
        for x in arguments[:: 1 if thread % 2 else -1]:
            assert function(x).item() == function(x).item() == len(x)
            if thread == 0 and len(x) < 20:
                scale.register_kernel("cpu", lambda x: x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert traces.alive() <= OF_A_FUNCTION


def test_variants_for_strides():
    function = sr.compile(lambda x, y, z: x * 1009 + y * 1013 + z)
    values = np.arange(20)
    before = _core.compiled_routines()
    for steps in itertools.product(range(1, 6), repeat=3):
        x, y, z = (values[::step][:4] for step in steps)
        assert function(x, y, z).tolist() == (x * 1009 + y * 1013 + z).tolist()
    assert _core.compiled_routines() - before <= 16 + 3


def mappings():
    return Path("/proc/self/maps").read_text().count("\n")


def count_mappings():
    function, x = sr.compile(lambda x, number: x * number), sr.ones(2)
    function(x, 2)
    before = mappings()
    for number in range(3, 103):
        assert function(x, number).tolist() == [number] * 2
    print(mappings() - before)


def test_routines_share_their_mappings():
    assert int(run_apart(count_mappings)) < 20
