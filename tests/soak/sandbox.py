"""The world of one case: process, mount and network namespaces of its own, in which this is process 1."""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

ENTER = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]


def within(seconds: float, holds: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def address_of(host: int) -> str:
    return f"10.9.0.{host + 1}"


def ip(*commands: str, host: int | None = None) -> None:
    where = [] if host is None else ["-netns", f"host{host}"]
    subprocess.run(["ip", *where, "-batch", "-"], input="\n".join(commands), text=True, check=True, timeout=60)


def state_of(process: int) -> str:
    """As ps shows it. One that has gone counts as a zombie."""
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "Z"


class Sandbox:
    def __init__(self, folder: Path, hosts: int) -> None:
        if os.getpid() != 1:
            raise RuntimeError("a case must have namespaces of its own: run it through scripts/soak")
        self.hosts = hosts
        self.temporary = folder / "tmp"
        for place in (folder, "/dev/shm", "/run"):
            subprocess.run(["mount", "-t", "tmpfs", "soak", place], check=True, timeout=60)
        self.temporary.mkdir()
        os.chdir(folder)
        os.environ["TMPDIR"] = str(self.temporary)

        commands = ["link set lo up", "link add switch up type bridge"]
        for host in range(hosts):
            commands += [
                f"netns add host{host}",
                f"link add port{host} up master switch type veth peer name eth0 netns host{host}",
            ]
        ip(*commands)
        for host in range(hosts):
            ip("link set lo up", f"address add {address_of(host)}/24 dev eth0", "link set eth0 up", host=host)

    def on(self, host: int) -> list[str]:
        """Goes before a command."""
        if not self.hosts:
            return []
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', f"host{host}"]
        return ["nsenter", f"--net=/run/netns/host{host}", *named]

    def cut(self, host: int) -> None:
        """Its packets vanish, and neither end is told. Without hosts, everyone's do."""
        ip(f"link set port{host} nomaster" if self.hosts else "link set lo down")

    def mend(self, host: int) -> None:
        ip(f"link set port{host} master switch" if self.hosts else "link set lo up")
        for other in range(self.hosts):
            ip("neighbour flush all", host=other)

    def processes(self) -> list[str]:
        ids = [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]
        return [f"process {process} ({state})" for process in ids if (state := state_of(process)) != "Z"]

    def files(self) -> list[str]:
        return [str(path) for folder in (self.temporary, Path("/dev/shm")) for path in folder.iterdir()]
