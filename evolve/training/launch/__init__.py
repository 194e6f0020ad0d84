"""Training in several processes, on this machine or on others.

Each machine runs `machine`, which runs `accelerate launch`, which runs a `worker` for each GPU. A machine works only
while its standard input is open, so however this process ends, nothing is left holding a GPU.
"""

import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue

from assistant.checkpoint import Checkpoint
from assistant.errors import SetupError, Unavailable
from assistant.text import printable
from evolve.checkpoints.lineage import staging_folder
from evolve.training.job import TrainingJob, TrainingStep
from evolve.training.launch.messages import STOP, LaunchSpec, WorkerReport
from evolve.training.recipe import Recipe

_EXIT_SECONDS = 30


def check_machines(recipe: Recipe, out: Path) -> None:
    """Raise Unavailable unless each machine can be reached, has this rolesql, and shares the folder of `out`."""
    _supervise(recipe, out, None, lambda step: None)


def launch(job: TrainingJob, on_step: Callable[[TrainingStep], None]) -> None:
    """As `fit`. The loss of a machine raises Unavailable, and the same call again resumes from the last save."""
    start = job.start
    base = str(Path(start.base).absolute()) if Path(start.base).is_dir() else start.base
    start = Checkpoint(base, start.revision, start.adapter and start.adapter.absolute())
    _supervise(job.recipe, job.out, job.model_copy(update={"start": start, "out": job.out.absolute()}), on_step)


def _supervise(recipe: Recipe, out: Path, job: TrainingJob | None, on_step: Callable[[TrainingStep], None]) -> None:
    commands = [shlex.split(machine) for machine in recipe.machines] or [[sys.executable]]
    output: SimpleQueue[tuple[int, str | None]] = SimpleQueue()
    with ExitStack() as stack:
        (marker := staging_folder(out).with_suffix(".marker")).touch()
        stack.callback(marker.unlink, missing_ok=True)
        machines = [stack.enter_context(_started(rank, command, output)) for rank, command in enumerate(commands)]
        for rank, machine in enumerate(machines):
            spec = LaunchSpec(version=version("rolesql"), marker=marker, launcher=_arguments(recipe, rank), job=job)
            _send(machine, f"{spec.model_dump_json()}\n".encode())

        working, interruption = set(range(len(machines))), None
        while working:
            rank, line = output.get()
            if line is None:
                if rank in working:
                    raise _unavailable(rank, "It stopped early, and its output may say why. Fix that, and run again.")
            elif (report := WorkerReport.within(line)) is None:
                print(f"machine {rank + 1}: {printable(line.rstrip())}", file=sys.stderr, flush=True)
            elif report.unusable:
                raise _unavailable(rank, report.unusable)
            elif report.error:
                raise SetupError(f"On training machine {rank + 1}: {report.error}")
            elif report.done:
                working.discard(rank)
            elif report.step and not interruption:
                try:
                    on_step(report.step)
                except Exception as error:
                    interruption = error
                    _send(machines[0], STOP)
    if interruption:
        raise interruption


def _arguments(recipe: Recipe, rank: int) -> list[str]:
    """None for a lone process, which needs no launcher."""
    machines = max(1, len(recipe.machines))
    if machines * recipe.processes == 1:
        return []
    host, _, port = (recipe.meet_at or "127.0.0.1:0").rpartition(":")
    # On CPUs too it is --multi_gpu that starts the processes: --cpu would leave that to MPI.
    return [
        *("--multi_gpu", "--same_network", "--quiet", "--mixed_precision=no", "--dynamo_backend=no"),
        *(f"--num_machines={machines}", f"--machine_rank={rank}", f"--num_processes={machines * recipe.processes}"),
        *(f"--main_process_ip={host.strip('[]')}", f"--main_process_port={port}"),
    ]


@contextmanager
def _started(
    rank: int, command: list[str], output: "SimpleQueue[tuple[int, str | None]]"
) -> Iterator["subprocess.Popen[bytes]"]:
    """Each line of the machine's output goes to `output`, and then None."""
    try:
        machine = subprocess.Popen(
            [*command, "-P", "-m", "evolve.training.launch.machine"],  # words that no remote shell would change
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # so that ssh fails where it would ask for a password
        )
    except OSError as error:
        raise _unavailable(rank, f"{command[0]}: {error.strerror}. Check `machines`.") from None

    def listen() -> None:
        assert machine.stdout
        with machine.stdout:
            for line in machine.stdout:
                output.put((rank, line.decode(errors="replace")))
        output.put((rank, None))

    threading.Thread(target=listen, daemon=True).start()
    try:
        yield machine
    finally:
        assert machine.stdin
        with suppress(BrokenPipeError):
            machine.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            machine.wait(_EXIT_SECONDS)
        machine.kill()
        machine.wait()


def _send(machine: "subprocess.Popen[bytes]", message: bytes) -> None:
    assert machine.stdin
    with suppress(BrokenPipeError):  # the end of its output will tell of that
        machine.stdin.write(message)
        machine.stdin.flush()


def _unavailable(rank: int, cause: str) -> Unavailable:
    """Its command may hold a key, so a machine is named by its place in the list."""
    return Unavailable(f"Training machine {rank + 1} cannot be used. {cause}")
