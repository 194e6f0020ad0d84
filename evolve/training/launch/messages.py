"""What a launch tells its machines, on their standard input, and what they tell it, among their output."""

import os
from pathlib import Path

from pydantic import BaseModel

from evolve.training.job import TrainingJob, TrainingStep

STOP = b"!"
# A machine keeps the job in a folder of its own, and makes the second file there when it is told to stop.
JOB_FILE, STOP_FILE = "job.json", "stop"

_MARK = "rolesql-report "


class LaunchSpec(BaseModel):
    version: str
    """Of rolesql."""
    marker: Path
    """A file that only a machine which shares the checkpoint's folder can see."""
    launcher: list[str]
    """This machine's arguments for `accelerate launch`."""
    job: TrainingJob | None
    """None when the machine is only checked."""


class WorkerReport(BaseModel):
    step: TrainingStep | None = None
    done: bool = False
    unusable: str = ""
    """What is wrong with the machine."""
    error: str = ""
    """What is wrong with the job."""

    def send(self) -> None:
        os.write(1, f"{_MARK}{self.model_dump_json()}\n".encode())  # in one piece, since processes share the pipe

    @classmethod
    def within(cls, line: str) -> "WorkerReport | None":
        _, mark, report = line.partition(_MARK)
        return cls.model_validate_json(report) if mark else None
