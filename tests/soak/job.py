"""One run of lockstep for a case, as its user sees it: processes, logs and a results folder."""

import csv
import json
import os
import subprocess
from pathlib import Path
from typing import Any

from cases import STEPS, WORKERS, Case
from sandbox import Sandbox, address_of

OUT = Path("run")
JOURNAL = Path("journal")
PROFILE = {"format_version": 1, "batch": 1, "gradients": [{"elements": 4096, "ready_ms": n} for n in (1, 2, 3)]}

Trial = dict[str, Any]


def tripped_arm(case: Case, build: Path) -> str:
    return f"{build}/tests/libtripwire.so{case.arm.removeprefix(case.backend)}"


def stored() -> tuple[list[Trial], list[Trial]]:
    """The plan, and the trials that have ended."""
    if not (OUT / "results.json").exists():
        return [], []
    results = json.loads((OUT / "results.json").read_text())
    return results["plan"], results["trials"]


def csv_rows() -> list[dict[str, str]]:
    path = OUT / "results.csv"
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


class Job:
    """Two arms: the backend itself, and the same behind the tripwire. A resumed job's wire is not set."""

    def __init__(self, case: Case, sandbox: Sandbox, build: Path, timeout_s: float, resumed: bool) -> None:
        Path("profile.json").write_text(json.dumps(PROFILE))
        work = ["compare", "--replay=profile.json"] if case.replays else ["exchange", "--bytes=48KiB"]
        command = [f"{build}/bin/lockstep", *work, case.arm, tripped_arm(case, build), "--bucket=16KiB"]
        command += [f"--workers={WORKERS}", "--warmup=1", f"--steps={STEPS - 1}", "--repeats=1", f"--seed={case.seed}"]
        command += [f"--timeout={timeout_s}s", f"--out={OUT}", "--resume"]
        wire = "" if resumed else f"{case.victim} {case.phase} {case.delay_ns} {case.step} {STEPS - 1} {JOURNAL}"
        environment = os.environ | {"TRIPWIRE": wire, "TRIPWIRE_BACKEND": case.backend}
        commands = [command]
        if case.is_plain:
            environment["LOCKSTEP_TOKEN"] = os.urandom(16).hex()
            address = address_of(0) if case.hosts else "127.0.0.1"
            command += [f"--world-size={case.ranks}", f"--coordinator={address}:29500"]
            commands = [[*sandbox.on(rank), *command, f"--rank={rank}"] for rank in range(case.ranks)]

        self.logs = [Path(f"{'resumed' if resumed else 'first'}-{number}.log") for number in range(len(commands))]
        self.processes: list[subprocess.Popen[bytes]] = []  # the director's comes first
        for words, path in zip(commands, self.logs, strict=True):
            with path.open("wb") as log:
                self.processes.append(
                    subprocess.Popen(
                        words, env=environment, stdout=subprocess.DEVNULL, stderr=log, start_new_session=True
                    )
                )

    def log(self, number: int = 0) -> str:
        return self.logs[number].read_text(errors="replace")

    def statuses(self) -> list[int | None]:
        return [process.poll() for process in self.processes]

    def has_ended(self) -> bool:
        return None not in self.statuses()
