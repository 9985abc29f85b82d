"""How all benchmarks take their times."""

import math
import statistics
import time
from collections.abc import Callable, Mapping


def _milliseconds(step: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        step()
    return (time.perf_counter() - start) / calls * 1e3


def median_times(
    steps: Mapping[str, Callable[[], object]], rounds: int, turn: float = 50
) -> dict[str, float]:
    """In ms. The steps take turns of that many, so that a slow spell falls on all alike."""
    calls = {name: math.ceil(turn / _milliseconds(step, 1)) for name, step in steps.items()}
    times = [{n: _milliseconds(steps[n], calls[n]) for n in steps} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in times) for name in steps}
