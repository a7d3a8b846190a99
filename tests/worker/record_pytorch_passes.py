#!/usr/bin/env python3
"""Records, in parity/pytorch_passes.txt, a forward and a backward pass of each model and then an evaluation.

parity/passes.cpp makes the same weights and input from the same formula, so that the tests need no Python. Needs torch
and torchvision.
"""

import math
from pathlib import Path

import numpy as np
import torch
import torchvision
from numpy.typing import NDArray
from pytorch_models import NAMES, build
from record_pytorch_update import bits, distance, fork, mix, noise, sketch, uniform

# As in parity/passes.h and passes.cpp.
SAMPLES, CLASSES, NOISE_KEY, SUMS = 3, 10, 7, 64
# The least that leave several pixels before the classifier, so that their order matters.
IMAGE_SIZES = dict.fromkeys(NAMES, 64) | {"alexnet": 95, "inception_v3": 107, "lenet5": 28}

Record = dict[str, NDArray[np.float64]]


class SeededDropout(torch.nn.Module):
    """With the mask of worker/model/dropout.h, whose index has the channels innermost."""

    def __init__(self, name: str, rate: float, channels: int | None) -> None:
        super().__init__()
        salt = int(mix(fork(0, name.encode()), np.zeros(1, dtype=np.uint64))[0])
        self.key, self.rate, self.channels = fork(NOISE_KEY, [salt]), rate, channels

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not self.training:
            return x
        draws = torch.from_numpy(uniform(mix(self.key, np.arange(x.numel(), dtype=np.uint64))))
        draws = draws.reshape(len(x), -1, self.channels or x.shape[1]).transpose(1, 2).reshape(x.shape)
        return x * (draws >= self.rate) / (1 - self.rate)


def seeded_value(name: str, shape: tuple[int, ...]) -> torch.Tensor:
    if len(shape) > 1:
        return noise(name, shape, math.sqrt(6 / math.prod(shape[1:])))
    # Lest depth magnify rounding beyond comparison, ResNet's branches are weak, and Inception's ReLUs cut less.
    if name.endswith(".bn3.weight"):
        return 0.125 + noise(name, shape, 0.025)
    if name.endswith(".bn.bias"):
        return 0.5 + noise(name, shape, 0.2)
    return name.endswith((".weight", "_var")) + noise(name, shape, 0.2)


def seeded_model(name: str) -> torch.nn.Module:
    model = build(name, CLASSES)
    for key, value in model.state_dict().items():
        if value.is_floating_point():
            value.copy_(seeded_value(key, tuple(value.shape)))
    for key, module in list(model.named_modules()):
        if isinstance(module, torch.nn.Dropout):
            flattened_channels = 256 if (name, key) == ("alexnet", "classifier.0") else None
            model.set_submodule(key, SeededDropout(key, module.p, flattened_channels))
    return model


def run(name: str, dtype: torch.dtype) -> Record:
    model = seeded_model(name).to(dtype)
    size = IMAGE_SIZES[name]
    images = noise("images", (SAMPLES, 3, size, size), math.sqrt(3)).to(dtype)
    labels = (bits("labels", SAMPLES) % np.uint64(CLASSES)).astype(np.int64)
    loss = torch.nn.functional.cross_entropy(model(images), torch.from_numpy(labels))
    torch.autograd.backward(loss)

    gradients = {key: value.grad.double() for key, value in model.named_parameters() if value.grad is not None}
    sketches = {key: sketch({key: value}, SUMS) for key, value in gradients.items()}
    statistics = {key: value.double() for key, value in model.named_buffers() if value.is_floating_point()}
    return {
        "image_size": np.array([size]),
        "labels": labels.astype(np.float64),
        "loss": np.array([loss.item()]),
        "gradient": np.sum(list(sketches.values()), axis=0),
        "directions": np.sum([sketches[key] / value.norm().item() for key, value in gradients.items()], axis=0),
        "logits": model.eval()(images).detach().double().flatten().numpy(),
    } | ({"statistics": sketch(statistics, SUMS)} if statistics else {})


def main() -> None:
    lines = [
        f"# Written by {Path(__file__).name} with torch {torch.__version__}, torchvision {torchvision.__version__}."
    ]
    for name in NAMES:
        single, double = run(name, torch.float32), run(name, torch.float64)
        rounding = max(distance(single[key], double[key]) for key in ("gradient", "directions"))
        lines.append(f"# {name} in fp64. PyTorch's own fp32 gradient differs from it by {rounding:.4%}.")
        print(lines[-1], flush=True)
        for key, values in double.items():
            for first in range(0, len(values), 8):
                lines.append(f"{name} {key} " + " ".join(f"{value:.6g}" for value in values[first : first + 8]))
    (Path(__file__).parent / "parity" / "pytorch_passes.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
