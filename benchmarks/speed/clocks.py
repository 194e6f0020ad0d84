"""CPU time, which a busy machine disturbs less than it does the time of day."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple, Self

import psutil

ROLESQL = Path(sys.executable).with_name("rolesql")
# A process's peak memory starts at its parent's, which here may hold a model. So a small parent stands between.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print("", usage.ru_utime + usage.ru_stime, usage.ru_maxrss, sep="\\n")
"""


class Stopwatch:
    """The CPU seconds that this process and its running descendants spend in a `with` block."""

    def __enter__(self) -> Self:
        self.seconds = -self._now()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds += self._now()

    @staticmethod
    def _now() -> float:
        return time.process_time() + sum(
            sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True)
        )


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def run(folder: Path, *command: str | Path) -> Cost:
    """A command's CPU time and peak memory. Python keeps its bytecode, as it does for an installed package."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    printed = subprocess.check_output([sys.executable, "-c", _LAUNCHER, *command], cwd=folder, env=environment)
    *output, seconds, peak = printed.splitlines()
    return Cost(float(seconds), int(peak) / 2 ** (20 if sys.platform == "darwin" else 10), b"\n".join(output))
