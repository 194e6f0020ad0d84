"""Making room on a GPU for training. The model that serves users is in another process, so the admin says how."""

import gc
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from assistant.config.evolve import EvolveSettings
from assistant.errors import Unavailable

_FREED = "gpu-freed"
_COMMAND_SECONDS = 900
_CROWDED = 0.2


@contextmanager
def room_to_train(settings: EvolveSettings, folder: Path, say: Callable[[str], None]) -> Iterator[None]:
    try:
        if settings.free_gpu:
            (folder / _FREED).touch()
            _run("free_gpu", settings.free_gpu)
        elif (taken := _held_by_others()) > _CROWDED:
            say(
                f"Another process holds {taken:.0%} of the only GPU, and evolution cannot free what it did not load. "
                "Set `evolve.free_gpu` and `evolve.restore_gpu` to the commands that do. Training in what is left."
            )
        yield
    finally:
        _held_by_others()  # which lets go of what training held
        restore_gpu(settings, folder)


def restore_gpu(settings: EvolveSettings, folder: Path) -> None:
    """A run also begins with this, in case the last was killed while it trained."""
    if (folder / _FREED).exists() and settings.restore_gpu:
        _run("restore_gpu", settings.restore_gpu)
        (folder / _FREED).unlink()


def _held_by_others() -> float:
    """The share of the memory in use, once this process has let go of its own. 0 unless there is just one GPU."""
    import torch

    if not torch.cuda.is_available():
        return 0
    gc.collect()
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info()
    return 1 - free / total if torch.cuda.device_count() == 1 else 0


def _run(name: str, command: Sequence[str]) -> None:
    """Its words may hold a key, so no message repeats them."""
    try:
        status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=2, timeout=_COMMAND_SECONDS).returncode
        cause = f"it ended with status {status}" if status else ""
    except OSError as error:
        cause = f"{command[0]}: {error.strerror}"
    except subprocess.TimeoutExpired:
        cause = f"it took over {_COMMAND_SECONDS} s"
    if cause:
        raise Unavailable(f"`evolve.{name}` failed: {cause}. Fix it, and run again.")
