"""Which fault a seed stands for."""

import random
from dataclasses import dataclass

FAULTS = ("kill", "stop", "cut", "interrupt")
PHASES = ("start-up", "mid-step", "shutdown")
# Eleven, so that any 264 seeds in a row give each arm every combination of fault, phase and launcher.
ARMS = (
    "ps",
    "ring",
    "shm",
    "gloo",
    "mpi",
    "ps:placement=dedicated,transport=tcp",
    "halving",
    "tree:transport=zmq",
    "hierarchical",
    "mpi:transport=tcp",
    "ps:servers=2,placement=both",
)
WORKERS = 3
STEPS = 6


@dataclass(frozen=True)
class Case:
    seed: int
    fault: str
    phase: str
    arm: str
    is_plain: bool  # ranks started with --rank, and not by lockstep's own launcher
    hosts: int  # a network namespace for each rank, or none
    replays: bool  # compare --replay, and not exchange
    ranks: int
    victim: int
    hits_director: bool  # the process that the user started as rank 0, and not only its child that works
    step: int
    delay_ns: int  # into the phase; one that outlasts it strikes at its very end
    signal: str  # of an interrupt

    @property
    def backend(self) -> str:
        return self.arm.partition(":")[0]

    @property
    def cuts_everyone(self) -> bool:
        return self.fault == "cut" and not self.hosts

    def __str__(self) -> str:
        fault = self.signal if self.fault == "interrupt" else self.fault
        launcher = f"{self.hosts} hosts" if self.hosts else "plain ranks" if self.is_plain else "own launcher"
        command = "compare" if self.replays else "exchange"
        victim = "the director" if self.hits_director else f"rank {self.victim}"
        return f"seed {self.seed}: {fault}, {victim}, {self.phase}, {command} {self.arm}, {launcher}"


def case_of(seed: int) -> Case:
    chance = random.Random(seed)
    arm = ARMS[seed % len(ARMS)]
    ranks = WORKERS + (2 if "both" in arm else 1 if "dedicated" in arm else 0)
    fault, phase = FAULTS[seed % len(FAULTS)], PHASES[seed % len(PHASES)]
    # Only mpirun can start MPI's ranks, and shm's share one host. A cut among those takes their loopback down.
    is_plain = not arm.startswith("mpi") and ((seed // 12 + seed // 4) % 2 == 0 or fault == "cut")
    victim = chance.randrange(ranks)
    return Case(
        seed=seed,
        fault=fault,
        phase=phase,
        arm=arm,
        is_plain=is_plain,
        hosts=ranks if is_plain and arm != "shm" else 0,
        replays=chance.random() < 0.25,
        ranks=ranks,
        victim=victim,
        hits_director=is_plain and victim == 0 and fault in ("kill", "stop") and chance.random() < 0.7,
        step=chance.randrange(STEPS - 2),
        delay_ns=int(10 ** chance.uniform(4, 8.7 if phase == "shutdown" or arm.startswith("mpi") else 6.7)),
        signal=chance.choice(["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"]),
    )
