"""One of the processes that `accelerate launch` starts, in its machine's folder."""

import os
from contextlib import suppress
from pathlib import Path

import torch

from assistant.errors import RolesqlError
from evolve.training.job import TrainingJob, TrainingStep
from evolve.training.launch.messages import JOB_FILE, STOP_FILE, WorkerReport
from evolve.training.run import fit
from evolve.training.trainer import Interrupted


def main() -> None:
    job = TrainingJob.model_validate_json(Path(JOB_FILE).read_bytes())
    try:
        with suppress(Interrupted):
            fit(job, _on_step)
    except RolesqlError as error:
        WorkerReport(error=str(error)).send()
        raise SystemExit(2) from None
    if torch.distributed.is_initialized():
        torch.distributed.barrier()  # an interrupted run's save is whole only now
        torch.distributed.destroy_process_group()
    WorkerReport(done=True).send()


def _on_step(step: TrainingStep) -> None:
    if os.environ.get("RANK", "0") == "0":
        WorkerReport(step=step).send()
    if Path(STOP_FILE).exists():
        raise Interrupted


if __name__ == "__main__":
    main()
