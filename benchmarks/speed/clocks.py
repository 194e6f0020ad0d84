"""CPU time, which a busy machine disturbs less than it does the time of day."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple, Self

import psutil

ROLESQL = Path(sys.executable).with_name("rolesql")


class Stopwatch:
    """The CPU seconds that this process and its running descendants spend in a `with` block."""

    def __enter__(self) -> Self:
        self.seconds = -self._now()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds += self._now()

    @staticmethod
    def _now() -> float:
        return time.process_time() + sum(sum(one.cpu_times()[:2]) for one in psutil.Process().children(recursive=True))


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def run(folder: Path, *command: str | Path) -> Cost:
    """A command's CPU time and peak memory. Python keeps its bytecode, as it does for an installed package."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command, output)
    return Cost(
        usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10), output
    )
