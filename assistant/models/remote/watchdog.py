"""Runs a command, and ends it with all its children when standard input closes.

The system closes that pipe however rolesql ends, SIGKILL included, so no vLLM is left holding the GPU. This file is
run as a script, as the leader of a new process group.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

_GRACE_SECONDS = 15


def main(command: list[str]) -> None:
    over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: over.set())
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def end_after(wait: Callable[[], object]) -> None:
        wait()
        over.set()

    for wait in child.wait, lambda: os.read(0, 1):
        threading.Thread(target=end_after, args=[wait], daemon=True).start()
    over.wait()
    os.killpg(os.getpid(), signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        child.wait(_GRACE_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(sys.argv[1:])
