#!/usr/bin/env python3
"""Holds `predict` to emulated runs, over a seeded random set of arms, models, links and overlap.

Each case gives the same options to `compare`, which emulates them, and to `predict`, and compares the steps' times.
Nothing is calibrated. A case that this machine cannot emulate truly is listed and replaced. Exits with 1 if the error
is over 3% on average or 8% at worst. Needs a built lockstep and user namespaces, and an otherwise idle machine.
"""

import argparse
import csv
import random
import statistics
import sys
import tempfile
from pathlib import Path

from harness import BUILD, StealMeter, output_of, positive

ARMS = (
    "ring",
    "halving",
    "tree",
    "hierarchical",
    "gloo",
    "ps",
    "ps:servers=2",
    "ps:servers=hosts",
    "ps:servers=workers",
    "ps:aggregate=host",
    "ps:servers=hosts,aggregate=host",
    "ps:servers=hosts,aggregate=host,phases=serial",
    "ps:servers=hosts,aggregate=host,relay=first,phases=serial",
    "ps:placement=dedicated,servers=2",
    "ps:placement=both,servers=2",
)
MODELS = ("resnet18", "resnet50", "resnet152", "inception_v3", "alexnet", "vgg16")
MOST_MEAN_ERROR = 0.03
MOST_ERROR = 0.08


def draw_case(draw: random.Random) -> list[str]:
    arm = draw.choice(ARMS)
    per_host = draw.choice((1, 1, 2, 4))
    options = {
        "model": draw.choice(MODELS),
        "replay": draw.choice(("k80", "p100", "v100", "a100")),
        "workers": per_host * draw.choice((2, 3, 4) if per_host > 1 else (2, 3, 4, 6, 8, 12)),
        "workers-per-host": per_host,
        "link": draw.choice(("1Gbit/s", "5Gbit/s", "10Gbit/s", "25Gbit/s")),
        "overlap": draw.choice(("on", "off")),
        "bucket": draw.choice(("10MiB", "25MiB", "25MiB", "100MiB")),
        "wire": "fp32" if arm == "gloo" else draw.choice(("fp32", "fp32", "bf16")),
    }
    if per_host > 1:
        options["host-link"] = draw.choice(("25Gbit/s", "50Gbit/s", "100Gbit/s"))
    return [arm, *(f"--{name}={value}" for name, value in options.items())]


def row_of(program: Path, words: list[str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as out:
        output_of([str(program), *words, "--out", out], {})
        return next(csv.DictReader((Path(out) / "results.csv").read_text().splitlines()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", type=Path, default=BUILD / "bin/lockstep", help="the lockstep to run")
    parser.add_argument("--cases", type=positive, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    draw = random.Random(options.seed)
    steal = StealMeter()
    errors: list[float] = []
    print("emulated ms  predicted ms   error  exposed  case")
    for _ in range(2 * options.cases):
        case = draw_case(draw)
        emulated = row_of(options.program, ["compare", *case, "--repeats=1", "--steps=2"])
        if "emulation-" in emulated["warnings"]:
            print(f"{emulated['warnings']:>42}  {' '.join(case)}", flush=True)
            continue
        real_ms = float(emulated["step_ms"])
        predicted_ms = float(row_of(options.program, ["predict", *case])["step_ms"])
        error = predicted_ms / real_ms - 1
        exposed = float(emulated["exposed_ms"]) / real_ms
        print(f"{real_ms:11.1f}  {predicted_ms:12.1f}  {error:+6.1%}  {exposed:7.0%}  {' '.join(case)}", flush=True)
        errors.append(abs(error))
        if len(errors) == options.cases:
            break
    else:
        sys.exit("this machine could not emulate half of the cases")
    mean = statistics.mean(errors)
    print(f"{len(errors)} cases: {mean:.1%} on average and {max(errors):.1%} at worst; steal {steal.fraction():.1%}")
    return int(mean > MOST_MEAN_ERROR or max(errors) > MOST_ERROR)


if __name__ == "__main__":
    sys.exit(main())
