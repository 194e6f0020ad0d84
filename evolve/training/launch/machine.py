"""Runs on each machine: it takes an order, and runs `accelerate launch` for as long as standard input stays open."""

import os
import subprocess
import sys
import threading
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from assistant.models.remote import watchdog
from evolve.training.launch.messages import JOB_FILE, STOP_FILE, LaunchSpec, TrainingJob, WorkerReport

_WORKER = "evolve.training.launch.worker"


def main() -> None:
    order = LaunchSpec.model_validate_json(sys.stdin.buffer.readline())
    if unfit := _unfit(order):
        WorkerReport(unfit=unfit).send()
    elif order.job:
        _run(order.job, order.launcher)
    else:
        WorkerReport(done=True).send()


def _unfit(order: LaunchSpec) -> str:
    if (installed := version("rolesql")) != order.version:
        return f"It has rolesql {installed}. Install {order.version} there."
    if not find_spec("accelerate"):
        return "It lacks the `evolve` extra. Install that there."
    if not os.access(order.beacon, os.R_OK):
        return f"It does not share {order.beacon.parent}. Mount that at the same path, for the same user."
    return ""


def _run(job: TrainingJob, launcher: list[str]) -> None:
    accelerate = ["accelerate.commands.launch", *launcher, "--module"] if launcher else []
    with TemporaryDirectory(prefix="rolesql-train-") as folder:
        Path(folder, JOB_FILE).write_text(job.model_dump_json(), "utf-8")
        command = [sys.executable, "-I", watchdog.__file__, sys.executable, "-m", *accelerate, _WORKER]
        # From that folder, where nothing can be imported by mistake.
        held = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stderr=1, start_new_session=True)

        def obey() -> None:
            assert held.stdin
            while os.read(0, 1):
                Path(folder, STOP_FILE).touch()
            held.stdin.close()

        threading.Thread(target=obey, daemon=True).start()
        held.wait()


if __name__ == "__main__":
    main()
