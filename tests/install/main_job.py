"""What an installed Serried must do, on a machine with no compiler."""

import shutil
import sys
from pathlib import Path

import torch

import serried as sr

assert not any(map(shutil.which, ["cc", "c++", "gcc", "g++", "clang", "clang++", "ld"]))
assert Path(sr.__file__).is_relative_to(sys.prefix)


def attend(items, query, lengths):
    spread = query.repeat_interleave(lengths, dim=0, output_size=len(items))
    weight = (items * spread).sum(-1).sigmoid()
    return torch.segment_reduce(items * weight[:, None], "sum", lengths=lengths)


def masked_loss(items, query, lengths):
    kept = items[items[:, 0] > 0]
    return (kept @ query.T).tanh().sum() + lengths.unique().sum()


fast = {
    attend: torch.compile(attend, backend="serried", options={"strict": True}),
    masked_loss: sr.torch.compile(masked_loss, fullgraph=True, options={"strict": True}),
}
torch.manual_seed(0)
for rows in (500, 900, 1300):
    lengths = torch.randint(20, (rows,))
    shapes = [(int(lengths.sum()), 16), (rows, 16)]
    floats = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    for eager, compiled in fast.items():
        results = [function(*floats, lengths) for function in (compiled, eager)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), floats) for y in results))

x = sr.Ragged.from_lists([[3.0, 1.0], [], [2.0]])
assert sr.compile(sr.grad(lambda x: (x * x).sum(1).max()))(x).tolist() == [[6, 2], [], [0]]
assert (sr.ones((300, 300)) @ sr.ones((300, 300))).sum().item() == 300**3
assert sr.hypot(sr.asarray([3], dtype=sr.float64), 4).item() == 5
print(f"Serried works with PyTorch {torch.__version__} on Python {sys.version.split()[0]}")
