"""Logs as one JSON object a line."""

import io
import json
import logging
import os
import queue
import sys
import threading
from contextlib import AbstractContextManager, redirect_stderr, suppress
from datetime import UTC, datetime

_BACKLOG_LINES = 10_000
_FLUSH_SECONDS = 2


class _JsonFormatter(logging.Formatter):
    """Adds what a record was given as `extra={"fields": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


class _BackgroundHandler(logging.Handler):
    """Writes from a thread, so that no call waits for the log's reader or fails with its disk.

    Lines that cannot be written or kept are dropped, and the next that can be is preceded by their count.
    """

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._backlog: queue.SimpleQueue[tuple[int, str] | threading.Event] = queue.SimpleQueue()
        self._emitted = 0
        self._mid_line = False
        threading.Thread(target=self._write_backlog, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        self._emitted += 1
        if self._backlog.qsize() < _BACKLOG_LINES:
            try:
                self._backlog.put((self._emitted, self.format(record)))
            except Exception:
                self.handleError(record)

    def flush(self) -> None:
        self._backlog.put(reached := threading.Event())
        reached.wait(_FLUSH_SECONDS)

    def _write_backlog(self) -> None:
        written = 0
        while True:
            if isinstance(entry := self._backlog.get(), threading.Event):
                entry.set()
                continue
            number, line = entry
            with suppress(OSError):
                if lost := number - written - 1:
                    notice = logging.LogRecord(__name__, logging.ERROR, "", 0, "log lines lost", None, None)
                    notice.fields = {"lines": lost}
                    self._write(self.format(notice))
                    written = number - 1
                self._write(line)
                written = number

    def _write(self, line: str) -> None:
        """Not through sys.stderr: a thread that is stuck holding its lock would keep the process from ending."""
        rest = ("\n" * self._mid_line + line + "\n").encode()
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]
            self._mid_line = bool(rest)


class _PrintedLines(io.TextIOBase):
    def __init__(self) -> None:
        self._begun = ""

    def write(self, text: str) -> int:
        *lines, begun = (self._begun + text).split("\n")
        self._begun = _last_drawn(begun)
        for line in lines:
            if shown := _last_drawn(line.rstrip()):
                logging.getLogger("assistant.printed").info("%s", shown)
        return len(text)


def _last_drawn(line: str) -> str:
    """A progress bar draws its line over and over."""
    return line.rpartition("\r")[2]


def prints_logged() -> AbstractContextManager[object]:
    """What a back end or a library prints would break a collector's parser. A terminal keeps its progress bars."""
    return redirect_stderr(sys.stderr if sys.stderr and sys.stderr.isatty() else _PrintedLines())


def log_as_json() -> None:
    """To standard error: ours from INFO up, libraries' from WARNING."""
    # If it was closed at the start, its number goes to the next file or socket that is opened.
    handler = _BackgroundHandler(2) if sys.__stderr__ else logging.NullHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("assistant").setLevel(logging.INFO)
    logging.captureWarnings(True)
