#!/usr/bin/env python3
"""Races one lockstep worker against PyTorch (channels-last, eager) on whole fp32 training steps of ResNet-50.

The two take turns, each run in a fresh process with the same threads. PyTorch runs both as installed and with malloc
told to keep freed memory on huge pages, which spares it page faults at every step; each ratio is against whichever of
the two did better by that measure. Needs torch and torchvision, and a built lockstep.
"""

import argparse
import csv
import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from harness import BUILD, StealMeter, output_of, positive, summary

KEEP_MEMORY = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=68719476736:glibc.malloc.hugetlb=1"


@dataclass
class Result:
    images_per_s: float
    peak_bytes: int


def train_pytorch(options: argparse.Namespace) -> Result:
    import torch
    import torchvision

    torch.set_num_threads(options.threads)
    model = torchvision.models.resnet50().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4, fused=True)
    images = torch.randn(options.batch, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(1000, (options.batch,))

    def train(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            torch.autograd.backward(torch.nn.functional.cross_entropy(model(images), labels))
            optimizer.step()

    train(options.warmup)
    start = time.perf_counter()
    train(options.steps)
    rate = options.steps * options.batch / (time.perf_counter() - start)
    return Result(rate, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)


def work(options: argparse.Namespace) -> list[str]:
    return [
        word for name in ("batch", "threads", "steps", "warmup") for word in (f"--{name}", str(vars(options)[name]))
    ]


def run_pytorch(options: argparse.Namespace, environment: dict[str, str]) -> Result:
    return Result(**json.loads(output_of([sys.executable, __file__, "--as-pytorch", *work(options)], environment)))


def run_lockstep(options: argparse.Namespace) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "results"
        command = [str(options.program), "compare", "none", "--workers", "1", "--repeats", "1", "--out", str(out)]
        output_of(command + work(options), {})
        (row,) = csv.DictReader((out / "results.csv").read_text().splitlines())
        rank = json.loads((out / "results.json").read_text())["trials"][0]["ranks"][0]
    return Result(float(row["images_per_s"]), int(rank["peak_memory_bytes"]))


def measure(name: str, run: Callable[[], Result]) -> Result:
    meter = StealMeter()
    result = run()
    steal = meter.fraction()
    print(f"{name:<22}{result.images_per_s:9.2f}{result.peak_bytes / 1e9:9.2f}{steal:8.1%}", flush=True)
    return result


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--program", type=Path, default=BUILD / "bin/lockstep", help="the lockstep to run")
    parser.add_argument("--batch", type=positive, default=32, help="images a step")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="of each side")
    parser.add_argument("--steps", type=positive, default=4, help="timed steps a run")
    parser.add_argument("--warmup", type=positive, default=2, help="untimed steps before those")
    parser.add_argument("--repeats", type=positive, default=3, help="runs of each side")
    parser.add_argument("--as-pytorch", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.as_pytorch and not options.program.is_file():
        parser.error(f"{options.program} does not exist; run scripts/build first")
    options.program = options.program.resolve()
    return options


def main() -> None:
    options = parse_options()
    if options.as_pytorch:
        print(json.dumps(asdict(train_pytorch(options))))
        return

    sides: list[tuple[str, Callable[[], Result]]] = [
        ("lockstep", lambda: run_lockstep(options)),
        ("PyTorch", lambda: run_pytorch(options, {})),
        ("PyTorch, tuned malloc", lambda: run_pytorch(options, {"GLIBC_TUNABLES": KEEP_MEMORY})),
    ]
    print(f"Measured: ResNet-50, fp32, {' '.join(work(options))}")
    print(f"{'':<22}{'images/s':>9}{'peak GB':>9}{'steal':>8}", flush=True)
    speed, memory = [], []
    for repeat in range(options.repeats):
        first = repeat % len(sides)  # no side always runs first
        peers = {name: measure(name, run) for name, run in sides[first:] + sides[:first]}
        ours = peers.pop("lockstep")
        speed.append(ours.images_per_s / max(peer.images_per_s for peer in peers.values()))
        memory.append(ours.peak_bytes / min(peer.peak_bytes for peer in peers.values()))
    print(f"Images a second, against the faster PyTorch: {summary(speed)}")
    print(f"Peak memory, against the leaner PyTorch:     {summary(memory)}")


if __name__ == "__main__":
    main()
