#!/usr/bin/env python3
"""Holds each model, at its full size, to a live PyTorch.

PyTorch's weights must give PyTorch's outputs in evaluation mode, what we save must load with strict=True and hold the
same bits, and each initial tensor must have torchvision's distribution. Needs torch, torchvision, safetensors and a
build; --pretrained needs huggingface_hub too.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from pytorch_models import NAMES, build
from safetensors.torch import load_file, save_file

PROBE = Path(__file__).resolve().parents[2] / "build/tests/model_probe"
PRETRAINED = "timm/resnet50.a1_in1k"
SAMPLES, CLASSES = 2, 1000
TOLERANCE = 1e-4


def images_for(name: str) -> torch.Tensor:
    size = {"inception_v3": 299, "lenet5": 28}.get(name, 224)
    return torch.randn(SAMPLES, 3, size, size)


def same_distribution(a: torch.Tensor, b: torch.Tensor) -> bool:
    """By Kolmogorov and Smirnov's test on up to a million values, with one false alarm in 10^7."""
    a, b = (values.flatten()[:1_000_000].sort().values for values in (a, b))
    points = torch.cat([a, b])
    gap = (torch.searchsorted(a, points, right=True) - torch.searchsorted(b, points, right=True)).abs().max().item()
    return gap / len(a) < math.sqrt(math.log(2e7) / len(a))


def write_unsettled_weights(name: str, path: Path) -> None:
    """With filters that carry a signal through every layer, and running statistics that are not the identity's."""
    model = build(name, CLASSES)
    for key, module in model.named_modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(module.weight)
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
            # Weak branches and ReLUs that cut less, lest depth magnify rounding beyond comparison.
            torch.nn.init.constant_(module.weight, 0.1 if key.endswith("bn3") else 1)
            torch.nn.init.uniform_(module.bias, 0, 1)
    with torch.no_grad():
        model(images_for(name))
    save_file(model.state_dict(), path)


def check(label: str, name: str, weights: Path) -> bool:
    images = images_for(name)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "weights.safetensors").symlink_to(weights)
        save_file({"images": images.permute(0, 2, 3, 1).contiguous()}, folder / "images.safetensors")
        subprocess.run([PROBE, name, folder], check=True, timeout=600)
        initial, saved, output = (load_file(folder / f"{file}.safetensors") for file in ("initial", "saved", "logits"))

    model = build(name, CLASSES).eval()
    faults = [
        f"{key} starts otherwise"
        for key, value in model.state_dict().items()
        if not same_distribution(initial[key], value)
    ]
    model.load_state_dict(saved, strict=True)
    faults += [f"{key} was changed" for key, value in load_file(weights).items() if not saved[key].equal(value)]
    with torch.no_grad():
        expected = model(images)
    error = ((output["logits"] - expected).norm() / expected.norm()).item()
    if not error < TOLERANCE:
        faults.append("the logits are wrong")
    print(f"{label:<24}logits differ by {error:.1e}  {'; '.join(faults) or 'ok'}", flush=True)
    return not faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", choices=NAMES, default=NAMES)
    parser.add_argument("--pretrained", action="store_true", help=f"also download {PRETRAINED} (100 MB) and check it")
    options = parser.parse_args()
    if not PROBE.is_file():
        parser.error(f"{PROBE} does not exist; run scripts/test first")

    torch.manual_seed(0)
    passed = []
    for name in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            write_unsettled_weights(name, Path(scratch) / "weights")
            passed.append(check(name, name, Path(scratch) / "weights"))
    if options.pretrained:
        from huggingface_hub import hf_hub_download

        passed.append(check(PRETRAINED, "resnet50", Path(hf_hub_download(PRETRAINED, "model.safetensors"))))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
