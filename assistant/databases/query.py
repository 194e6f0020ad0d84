"""One query: run on a worker thread, awaited on the event loop, and stopped from either."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from assistant.databases.engines import CONNECT_SECONDS, Engine
from assistant.databases.errors import QueryTimeout
from assistant.databases.rows import Rows, cut

_INTERRUPT_EVERY_SECONDS = 0.05


class _Stopped(Exception):
    """Unwinds the worker when nobody wants the result any more."""


class RunningQuery:
    def __init__(self, engine: Engine[Any], sql: str, max_rows: int, max_bytes: int, seconds: float) -> None:
        self._engine = engine
        self._sql = sql
        self._caps = max_rows, max_bytes
        self._seconds = seconds
        self._loop = asyncio.get_running_loop()
        self._inbox: asyncio.Queue[tuple[Rows, bool] | Exception] = asyncio.Queue()
        self._timer: asyncio.TimerHandle | None = None
        # The worker stays one batch ahead of the reader, so a slow reader holds little memory.
        self._room = threading.Semaphore(1)
        # While an interrupt is on its way, the connection must not pass to another query.
        self._lock = threading.Lock()
        self._connection: Any = None
        self._stopped = False
        self._left = threading.Event()

    async def next(self) -> tuple[Rows, bool]:
        """The next batch, and whether it is the last."""
        message = await self._inbox.get()
        if isinstance(message, Exception):
            raise message
        self._room.release()
        return message

    def stop(self, error: Exception | None = None) -> None:
        """End the engine's work without waiting for it, and fail the reader with `error`. Safe from any thread."""
        if self._stopped:
            return
        self._stopped = True
        if error:
            self._on_loop(self._finish, error)
        self._room.release()
        if self._connection is not None:
            threading.Thread(target=self._interrupt, name="rolesql-interrupt").start()

    def work(self) -> None:
        """The worker thread's part. The time limit starts here, so waiting for a turn does not use it up."""
        outcome: tuple[Rows, bool] | Exception
        try:
            self._check_wanted()
            silent = self._engine.unavailable("it does not answer")
            self._on_loop(self._expire_in, 2 * CONNECT_SECONDS, silent)
            with self._engine.connect() as connection:
                outcome = self._read(connection), True
        except Exception as error:
            outcome = error
        self._on_loop(self._finish, outcome)

    def _read(self, connection: Any) -> Rows:
        self._connection = connection
        try:
            self._check_wanted()
            self._on_loop(self._expire_in, self._seconds, QueryTimeout.after(self._seconds))
            with closing(self._engine.select(connection, self._sql, self._seconds)) as rows:
                return cut(list(next(rows)), rows, *self._caps, self._send)
        finally:
            with self._lock:
                self._connection = None
                self._left.set()

    def _send(self, batch: Rows) -> None:
        self._room.acquire()
        self._check_wanted()
        self._on_loop(self._inbox.put_nowait, (batch, False))

    def _check_wanted(self) -> None:
        if self._stopped:
            raise _Stopped

    def _interrupt(self) -> None:
        # Repeated, because every engine forgets an interrupt that arrives just before the statement does.
        while True:
            with self._lock, suppress(Exception):
                if self._connection is not None:
                    self._engine.interrupt(self._connection)
            if self._left.wait(_INTERRUPT_EVERY_SECONDS):
                return

    def _on_loop(self, function: Callable[..., None], *arguments: Any) -> None:
        with suppress(RuntimeError):  # the loop has closed, and the reader with it
            self._loop.call_soon_threadsafe(function, *arguments)

    def _expire_in(self, seconds: float, error: Exception) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(seconds, self.stop, error)

    def _finish(self, outcome: tuple[Rows, bool] | Exception) -> None:
        if self._timer:
            self._timer.cancel()
        self._inbox.put_nowait(outcome)
