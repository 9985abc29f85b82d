"""Trains a graph attention network on WordNet 3.0, and times a step beside eager and Inductor.

The task is to predict each synset's lexicographer file, such as noun.animal or verb.motion, from
the words of its gloss and from its neighbours. The model is plain PyTorch; one argument of
`torch.compile` is all that it knows of Serried.

WordNet is by Princeton University (Miller, 1995; Fellbaum, 1998).
"""

import argparse
import copy
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import trange

CLASSES = 45
WIDTH = 32
HEADS = 4
PARTS_OF_SPEECH = {"noun": "n", "verb": "v", "adj": "a", "adv": "r"}


@dataclass(frozen=True)
class WordNet:
    vocabulary: int
    words: Tensor  # of all glosses, end to end
    lengths: Tensor  # of each gloss
    source: Tensor  # of each pointer
    target: Tensor
    labels: Tensor


def read_wordnet(folder: Path) -> WordNet:
    synsets: dict[tuple[str, str], int] = {}
    vocabulary: dict[str, int] = {}
    words, lengths, labels, pointers = [], [], [], []
    for name, part in PARTS_OF_SPEECH.items():
        for line in (folder / f"data.{name}").read_text().splitlines():
            if line.startswith(" "):  # the licence
                continue
            head, _, gloss = line.partition("|")
            offset, label, _, lemmas, *rest = head.split()
            synset = synsets[part, offset] = len(synsets)
            count, *fields = rest[2 * int(lemmas, 16) :]
            pointers += [
                ((fields[4 * i + 2], fields[4 * i + 1]), synset) for i in range(int(count))
            ]
            tokens = re.findall("[a-z]+", gloss.lower())
            words += [vocabulary.setdefault(token, len(vocabulary)) for token in tokens]
            lengths.append(len(tokens))
            labels.append(int(label))
    source = [synsets[neighbour] for neighbour, _ in pointers]
    target = [synset for _, synset in pointers]
    return WordNet(len(vocabulary), *map(torch.tensor, (words, lengths, source, target, labels)))


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH, bias=False)
        self.as_source = nn.Parameter(torch.randn(HEADS, WIDTH // HEADS) * 0.1)
        self.as_target = nn.Parameter(torch.randn(HEADS, WIDTH // HEADS) * 0.1)

    def forward(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        h = self.linear(x).view(len(x), HEADS, -1)
        score = (h * self.as_source).sum(-1)[source] + (h * self.as_target).sum(-1)[target]
        score = F.leaky_relu(score, 0.2)
        zeros = score.new_zeros(len(x), HEADS)
        index = target[:, None].expand_as(score)
        top = zeros.scatter_reduce(0, index, score.detach(), "amax", include_self=False)
        weight = (score - top[target]).exp()
        weight = weight / zeros.index_add(0, target, weight)[target]
        return torch.zeros_like(h).index_add(0, target, h[source] * weight[..., None]).flatten(1)


class Classifier(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, WIDTH)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.layers = nn.ModuleList([Attention(), Attention()])
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, words: Tensor, lengths: Tensor, source: Tensor, target: Tensor) -> Tensor:
        x = torch.segment_reduce(self.embedding(words), "sum", lengths=lengths)
        x = x / lengths.clamp(min=1)[:, None]
        for layer in self.layers:
            x = x + F.elu(layer(x, source, target))
        logits: Tensor = self.head(x)
        return logits


def training_step(
    model: Classifier, data: WordNet, is_training: Tensor, backend: str | None
) -> Callable[[], tuple[Tensor, Tensor]]:
    """One step over the whole graph. It gives the loss and the logits."""
    optimiser = torch.optim.Adam(model.parameters(), lr=0.03, fused=True)
    known_labels = data.labels.where(is_training, -100)  # cross_entropy ignores these

    def forward() -> tuple[Tensor, Tensor]:
        logits = model(data.words, data.lengths, data.source, data.target)
        return F.cross_entropy(logits, known_labels), logits.detach()

    run = torch.compile(forward, backend=backend) if backend else forward

    def step() -> tuple[Tensor, Tensor]:
        optimiser.zero_grad()
        loss, logits = run()
        loss.backward()
        optimiser.step()
        return loss.detach(), logits

    return step


def seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path("/usr/share/wordnet"))
    parser.add_argument("--epochs", type=int, default=40)
    options = parser.parse_args()
    if not (options.data / "data.noun").exists():
        sys.exit(f"{options.data} has no data.noun: install wordnet-base, or pass --data")

    torch.manual_seed(0)
    data = read_wordnet(options.data)
    print(
        f"WordNet: {len(data.labels):,} synsets, {len(data.source):,} pointers, "
        f"{len(data.words):,} gloss words"
    )
    is_training = torch.randperm(len(data.labels)) < 0.8 * len(data.labels)
    model = Classifier(data.vocabulary)

    def accuracy(logits: Tensor) -> float:
        return (logits.argmax(1) == data.labels)[~is_training].float().mean().item()

    step = training_step(model, data, is_training, "serried")
    with trange(options.epochs, desc="training with Serried", unit="epoch") as epochs:
        for _ in epochs:
            loss, logits = step()
            epochs.set_postfix(loss=f"{loss:.3f}", accuracy=f"{accuracy(logits):.1%}")
    with torch.no_grad():
        logits = model(data.words, data.lengths, data.source, data.target)
    print(f"accuracy on the held-out 20%: {accuracy(logits):.1%}")

    print("timing a step (forward, backward, Adam); Inductor takes a while to compile")
    backends = {"Serried": "serried", "eager": None, "Inductor": "inductor"}
    steps = {
        name: training_step(copy.deepcopy(model), data, is_training, backend)
        for name, backend in backends.items()
    }
    # In turns, so that a slow spell of the machine falls on all alike. The first round compiles.
    rounds = [{name: seconds(step) for name, step in steps.items()} for _ in range(8)][1:]
    times = {name: statistics.median(each[name] for each in rounds) for name in steps}
    for name, taken in times.items():
        print(f"  {name:9}{taken * 1e3:7.0f} ms  {taken / times['Serried']:5.1f}x as long")


if __name__ == "__main__":
    main()
