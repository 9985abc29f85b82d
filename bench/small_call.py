"""Times cached calls on tensors so small that only the overhead counts. C++ adds the next row."""

from functools import partial

from timing import median_times

import serried as sr

CALLS = 1000


def repeatedly(call: partial[sr.Tensor]) -> None:
    for _ in range(CALLS):
        call()


def main() -> None:
    x = sr.ones(16)
    rows = sr.Ragged.from_lengths(x, [5, 0, 8, 3])
    calls = {
        "dense": partial(sr.compile(lambda a, b: sr.tanh(a * b + 1)), x, x),
        "ragged": partial(sr.compile(lambda a: (sr.softmax(a, 1) * a).sum(1)), rows),
    }
    for call in calls.values():
        call()
    times = median_times({name: partial(repeatedly, call) for name, call in calls.items()}, 9)
    print("| µs for a call from | dense | ragged |\n|---|---:|---:|")
    print(f"| Python | {' | '.join(f'{ms * 1000 / CALLS:.2f}' for ms in times.values())} |")


if __name__ == "__main__":
    main()
