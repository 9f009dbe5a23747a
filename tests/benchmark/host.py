"""A disposable host, and timing a command inside it."""

import os
import shutil
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

TESTS = Path(__file__).resolve().parent.parent
REPOSITORY = TESTS.parent


def output(*command: str | Path) -> str:
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=REPOSITORY)
    return done.stdout.strip()


def is_tiny() -> bool:
    """Whether this run only checks that the benchmark works."""
    return "BENCH_TINY" in os.environ


def sized(full: int) -> int:
    """Gives the size of a workload, or the number of repetitions, for this run."""
    return max(2, full // 500) if is_tiny() else full


class Cost(NamedTuple):
    seconds: float
    mib: float

    def __str__(self) -> str:
        return f"{self.seconds * 1000:8.0f} ms {self.mib:6.1f} MiB"


@dataclass(frozen=True)
class Host:
    name: str
    root: Path

    def sh(self, script: str) -> str:
        return output(TESTS / "testhost", "run", self.name, "bash", "-eo", "pipefail", "-c", script)

    def measure(self, command: str, runs: int, before: str = "true", after: str = "true") -> Cost:
        """Medians. `before` and `after` surround each run, and are not timed."""
        costs = []
        for _ in range(1 if is_tiny() else runs):
            self.sh(before)
            seconds, kib = self.sh(f"python3 /stopwatch.py {command}").split()
            costs.append(Cost(float(seconds), int(kib) / 1024))
            self.sh(after)
        return Cost(*(statistics.median(column) for column in zip(*costs)))


@contextmanager
def booted(suite: str = "bookworm") -> Iterator[Host]:
    name = f"bench{os.getpid()}"
    output("env", f"TESTHOST_SUITE={suite}", TESTS / "testhost", "up", name)
    try:
        host = Host(name, Path(output(TESTS / "testhost", "root", name)))
        shutil.copy(
            os.environ.get("PROGRAM", REPOSITORY / "target/release/datum"),
            host.root / "usr/local/bin/datum",
        )
        shutil.copy(TESTS / "benchmark/stopwatch.py", host.root)
        yield host
    finally:
        output(TESTS / "testhost", "down", name)


def require(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"bench: the figures would mean nothing, since it is not true that {what}")
