"""The one long-lived process under bubblewrap. It has the libraries loaded, and forks a new worker for each use.

Starting Python and sqlglot takes a third of a second, and a fork a few milliseconds. The fork server is handed
pipes that it never reads, so it holds nothing of any caller or skill for a worker to inherit.
"""

import atexit
import json
import socket
import subprocess
import sys
import sysconfig
import threading
from contextlib import suppress
from pathlib import Path

import sqlglot

from assistant.sandbox.launcher import LIBRARIES, NoSandbox, bubblewrap
from assistant.sandbox.syscalls import seccomp_filter

MODULES = (
    *("__future__", "bisect", "calendar", "collections", "collections.abc", "contextlib", "copy", "dataclasses"),
    *("datetime", "decimal", "difflib", "enum", "fractions", "functools", "heapq", "itertools", "json", "math"),
    *("operator", "re", "sqlglot", "statistics", "string", "textwrap", "typing", "unicodedata"),
)
"""What a skill may import. A worker can open no file, so these are loaded before it is forked."""
START_SECONDS = 120


class ForkServer:
    """Starts at its first use and after its death. It ends, and its workers with it, when this process does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self) -> None:
        """Raises NoSandbox with the reason."""
        self.fork().close()

    def fork(self) -> socket.socket:
        """The pipe to a new worker, which is killed when the pipe is closed. Blocks while the server starts."""
        ours, theirs = socket.socketpair()
        with theirs, self._lock:
            try:
                if not self._hand_over(theirs):
                    self.stop()
                    self._running = _launch()
                    self._hand_over(theirs)
            except BaseException:
                ours.close()
                raise
        return ours

    def stop(self) -> None:
        if self._running:
            (process, control), self._running = self._running, None
            _end(process, control)

    def _hand_over(self, pipe: socket.socket) -> bool:
        with suppress(ConnectionError):
            return bool(self._running and socket.send_fds(self._running[1], [b"fork"], [pipe.fileno()]))
        return False


def command(*arguments: str) -> list[str]:
    """Python with its standard library, sqlglot and `inside`, all read-only. There is no /tmp, /dev or /proc."""
    python, parser = Path(sys.executable).resolve(), Path(sqlglot.__file__).parent
    libraries = Path(sysconfig.get_path("stdlib")).parent
    # A fixed hash seed orders sets alike in every run, so that scores repeat.
    environment = {"PYTHONPATH": "/app", "PYTHONHOME": sys.base_prefix, "PYTHONHASHSEED": "0"}
    # Without /proc, the loader cannot find a libpython that lies beside its program.
    environment |= {"LD_LIBRARY_PATH": str(libraries), "LD_ORIGIN_PATH": str(python.parent)}
    line = bubblewrap((*LIBRARIES, libraries, libraries.resolve(), python), environment)
    for path in (Path(__file__).with_name("inside"), parser, *parser.parent.glob("*__mypyc*.so")):
        line += ["--ro-bind", str(path), f"/app/{path.name}"]
    # As process 1, it takes every worker along when it ends.
    return [*line, "--remount-ro", "/", "--chdir", "/", "--as-pid-1", "--", str(python), "-SPBs", "-Xutf8", *arguments]


def _launch() -> tuple[subprocess.Popen[bytes], socket.socket]:
    line = command("-m", "inside")
    settings = {"modules": MODULES, "filter": seccomp_filter().hex()}
    control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    control.settimeout(START_SECONDS)
    control.send(json.dumps(settings).encode())
    with theirs:
        try:
            process = subprocess.Popen(
                line,
                env={},
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            control.close()
            raise NoSandbox(f"{line[0]} does not start: {error.strerror}.") from None
    assert process.stderr
    with process.stderr:
        with suppress(OSError):
            if control.recv(16) == b"ready":
                return process, control
        _end(process, control)
        raise NoSandbox.after(process.stderr.read())


def _end(process: subprocess.Popen[bytes], control: socket.socket) -> None:
    control.close()
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


FORK_SERVER = ForkServer()
atexit.register(FORK_SERVER.stop)
