"""Generated code, on buffers that end at a page that cannot be touched, and on hostile integers."""

import contextlib
import ctypes
import signal

import numpy as np
import pytest
from operator_table import TABLE
from plain_data import assert_same, plain
from processes import run_apart, start

import serried as sr

SHARDS = 2


def guarded(array):
    """A copy in Serried's memory, which can be changed behind its back."""
    owner = np.asarray(sr.asarray(np.zeros(array.nbytes, np.uint8)) + 1)
    memory = (ctypes.c_byte * array.nbytes).from_address(owner.ctypes.data)
    memory.owner = owner
    copy = np.ndarray(array.shape, array.dtype, memory)
    copy[...] = array
    return copy


def guarded_parts(x):
    """The offsets of each ragged axis, and then the values."""
    if isinstance(x, sr.Ragged):
        return [guarded(np.asarray(x.offsets)), *guarded_parts(x.values)]
    return [guarded(np.asarray(x))]


def assembled(parts):
    if len(parts) == 1:
        return sr.asarray(parts[0])
    return sr.Ragged.from_offsets(assembled(parts[1:]), parts[0])


def spoil(integers):
    """Changes them, yields, and so on, and leaves them as they were."""
    limits = np.iinfo(integers.dtype)
    for place in {0, integers.size // 2, integers.size - 1}:
        before = integers.flat[place]
        for value in (-1, -99, 99, limits.max // 2 + 1, limits.max, limits.min):
            integers.flat[place] = value
            yield
        integers.flat[place] = before


def run_samples(shard):
    for name in sorted(TABLE)[shard::SHARDS]:
        print(name, flush=True)
        for sample in TABLE[name]:
            parts = [guarded_parts(x) for x in sample.arguments]
            arguments = [assembled(own) for own in parts]
            function = sr.compile(sample.function)
            assert_same(function(*arguments), sample.expected(*map(plain, sample.arguments)))
            for part in (x for own in parts for x in own if x.dtype == np.int64 and x.size):
                for _ in spoil(part):
                    with contextlib.suppress(sr.Error, MemoryError):
                        function(*arguments)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_each_operator_stays_in_its_buffers(shard):
    assert (
        run_apart(run_samples, shard, SERRIED_DEBUG="guards").split()
        == sorted(TABLE)[shard::SHARDS]
    )


def read_past_the_end():
    x = guarded(np.ones(3))
    ctypes.string_at(x.ctypes.data + x.nbytes, 1)


def test_the_guard_is_there():
    process = start(read_past_the_end, SERRIED_DEBUG="guards")
    process.communicate()
    assert process.returncode == -signal.SIGSEGV
