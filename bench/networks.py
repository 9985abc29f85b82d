"""Times two ordinary networks under eager PyTorch and Serried, and prints a Markdown table."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from timing import median_times
from torch import Tensor, nn
from torchvision.models import resnet18
from transformers import AutoModelForCausalLM

import serried.torch

# A model, and what gives the logits and the loss of a fixed batch from it or its compiled form.
Network = tuple[nn.Module, Callable[[Any], tuple[Tensor, Tensor]]]


def distilgpt2() -> Network:
    tokens = torch.randint(50_000, (4, 128))

    def run(model: Any) -> tuple[Tensor, Tensor]:
        result = model(tokens, labels=tokens, use_cache=False)
        return result.logits, result.loss

    return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"), run


def resnet() -> Network:
    images, labels = torch.randn(8, 3, 224, 224), torch.randint(1000, (8,))

    def run(model: Any) -> tuple[Tensor, Tensor]:
        logits = model(images.to(model.fc.weight.dtype))
        return logits, F.cross_entropy(logits, labels)

    return resnet18(), run


NETWORKS = {"distilgpt2": distilgpt2, "ResNet-18": resnet}


def step(run: Callable[[Any], tuple[Tensor, Tensor]], model: nn.Module) -> list[Tensor]:
    """The logits, and in training the gradients."""
    with torch.set_grad_enabled(model.training):
        logits, loss = run(model)
    return [
        logits,
        *(torch.autograd.grad(loss, list(model.parameters())) if model.training else ()),
    ]


def main() -> None:
    print("| network | eager, ms | Serried, ms | lead |\n|---|---:|---:|---:|")
    for name, make in NETWORKS.items():
        model, run = make()
        engines = {"eager": model, "Serried": serried.torch.compile(model)}
        steps = {n: functools.partial(step, run, engine) for n, engine in engines.items()}
        for mode in ("inference", "training"):
            engines["Serried"].train(mode == "training")
            for warm_up in steps.values():
                warm_up()
            eager, ours = median_times(steps, 9).values()
            print(f"| {name}, {mode} | {eager:.0f} | {ours:.0f} | {eager / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
