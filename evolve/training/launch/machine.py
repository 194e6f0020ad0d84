"""Runs on each machine: it reads a LaunchSpec, and runs `accelerate launch` while standard input stays open."""

import os
import subprocess
import sys
import threading
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from assistant.models.remote import watchdog
from evolve.training.job import TrainingJob
from evolve.training.launch.messages import JOB_FILE, STOP_FILE, LaunchSpec, WorkerReport

_WORKER = "evolve.training.launch.worker"


def main() -> None:
    spec = LaunchSpec.model_validate_json(sys.stdin.buffer.readline())
    if unusable := _why_unusable(spec):
        WorkerReport(unusable=unusable).send()
    elif spec.job:
        _run(spec.job, spec.launcher)
    else:
        WorkerReport(done=True).send()


def _why_unusable(spec: LaunchSpec) -> str:
    if (installed := version("rolesql")) != spec.version:
        return f"It has rolesql {installed}. Install {spec.version} there."
    if not find_spec("accelerate"):
        return "It lacks the `evolve` extra. Install that there."
    if not os.access(spec.marker, os.R_OK):
        return f"It does not share {spec.marker.parent}. Mount that at the same path, for the same user."
    return ""


def _run(job: TrainingJob, launcher: list[str]) -> None:
    accelerate = ["accelerate.commands.launch", *launcher, "--module"] if launcher else []
    with TemporaryDirectory(prefix="rolesql-train-") as folder:
        Path(folder, JOB_FILE).write_text(job.model_dump_json(), "utf-8")
        command = [sys.executable, "-I", watchdog.__file__, sys.executable, "-m", *accelerate, _WORKER]
        # From that folder, where nothing can be imported by mistake.
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stderr=1, start_new_session=True)

        def forward_stop() -> None:
            assert process.stdin
            while os.read(0, 1):
                Path(folder, STOP_FILE).touch()
            process.stdin.close()

        threading.Thread(target=forward_stop, daemon=True).start()
        process.wait()


if __name__ == "__main__":
    main()
