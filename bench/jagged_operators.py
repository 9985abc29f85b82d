"""Times FBGEMM's jagged operators beside the same calls compiled by Serried, and beside
`serried.torch.jagged` uncompiled, and prints a Markdown table.
"""

import argparse
import functools
from collections.abc import Callable
from typing import Any

import fbgemm_gpu  # noqa: F401 (it registers its operators)
import torch
from timing import median_times
from torch import Tensor

import serried.torch
from serried.torch import jagged
from serried.torch._internals.pytree import tree_leaves

ROWS, MEAN_LENGTH, WIDTH, LONGEST = 4096, 50, 64, 256


def gated_pool(ops: Any, x: Tensor, offsets: Tensor, gate: Tensor, weights: Tensor) -> Any:
    x, _ = ops.jagged_dense_elementwise_mul(x, [offsets], gate)
    x, _ = ops.jagged_softmax(x, offsets, LONGEST)
    return ops.batched_dense_vec_jagged_2d_mul(weights, x, offsets)


def scale_shift_pad(ops: Any, x: Tensor, offsets: Tensor, scale: Tensor, shift: Tensor) -> Any:
    x, _ = ops.jagged_dense_elementwise_mul(x, [offsets], scale)
    x, _ = ops.jagged_dense_elementwise_add_jagged_output(x, [offsets], shift)
    return ops.jagged_2d_to_dense(x, offsets, LONGEST)


CHAINS = {chain.__name__: chain for chain in (gated_pool, scale_shift_pad)}


def calls() -> dict[str, tuple[Any, ...]]:
    raw = torch.randn(ROWS).exp()
    lengths = (raw * MEAN_LENGTH * 1.1 / raw.mean()).round().long().clamp(max=LONGEST)
    offsets = jagged.asynchronous_complete_cumsum(lengths)
    total = int(offsets[-1])
    x, y = torch.randn(2, total, WIDTH)
    dense, more = torch.randn(2, ROWS, LONGEST, WIDTH)
    weights = torch.randn(ROWS, LONGEST)
    return {
        "gated_pool": (x, offsets, dense, weights),
        "scale_shift_pad": (x, offsets, dense, more),
        "asynchronous_batched_complete_cumsum": (lengths.repeat(26, 1),),
        "asynchronous_complete_cumsum": (lengths,),
        "asynchronous_exclusive_cumsum": (lengths,),
        "asynchronous_inclusive_cumsum": (lengths,),
        "offsets_range": (offsets[:-1], total),
        "lengths_range": (lengths, [total]),
        "invert_permute": (torch.randperm(total),),
        "jagged_to_padded_dense": (x, [offsets], [LONGEST], -1.0),
        "jagged_1d_to_dense": (torch.randint(99, (total,)), offsets, LONGEST, -1),
        "jagged_2d_to_dense": (x, offsets, LONGEST),
        "dense_to_jagged": (dense, [offsets], total),
        "pack_segments": (x, lengths, LONGEST),
        "jagged_dense_elementwise_add": (x, [offsets], dense),
        "jagged_dense_elementwise_add_jagged_output": (x, [offsets], dense),
        "jagged_dense_dense_elementwise_add_jagged_output": (x, [offsets], dense, more),
        "jagged_dense_elementwise_mul": (x, [offsets], dense),
        "jagged_softmax": (x, offsets, LONGEST),
        "jagged_dense_bmm": (x, offsets, torch.randn(ROWS, WIDTH, WIDTH), LONGEST),
        "jagged_jagged_bmm": (x, y, offsets, LONGEST),
        "batched_dense_vec_jagged_2d_mul": (weights, x, offsets),
        "segment_sum_csr": (WIDTH, offsets, x.flatten()),
    }


def function_of(ops: Any, name: str) -> Callable[..., Any]:
    if name in CHAINS:
        return lambda *arguments: CHAINS[name](ops, *arguments)
    return lambda *arguments: getattr(ops, name)(*arguments)


def measure(name: str, arguments: tuple[Any, ...], rounds: int) -> dict[str, float]:
    torch.compiler.reset()
    theirs = function_of(torch.ops.fbgemm, name)
    engines = {
        "FBGEMM": theirs,
        "uncompiled": function_of(jagged, name),
        "compiled": serried.torch.compile(theirs, fullgraph=True, options={"strict": True}),
    }
    steps = {engine: functools.partial(f, *arguments) for engine, f in engines.items()}
    wanted = tree_leaves(steps["FBGEMM"]())[0]
    for step in steps.values():
        torch.testing.assert_close(tree_leaves(step())[0], wanted, rtol=1e-3, atol=1e-3)
    return median_times(steps, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="operator")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.manual_seed(0)
    arguments = calls()
    print("| call | FBGEMM, ms | uncompiled, ms | compiled, ms | lead |\n|---|---:|---:|---:|---:|")
    for name in options.names or arguments:
        times = measure(name, arguments[name], options.rounds)
        cells = " | ".join(f"{taken:.3g}" for taken in times.values())
        print(f"| `{name}` | {cells} | {times['FBGEMM'] / times['compiled']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
