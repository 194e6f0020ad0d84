"""The host's end of the pipe to one worker: lines of JSON, none of which is trusted."""

import asyncio
import builtins
import json
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from assistant.errors import Unavailable
from assistant.sandbox.forkserver import FORK_SERVER, START_SECONDS


@dataclass(frozen=True)
class WorkerLimits:
    """For one worker, whatever it is called for."""

    cpu_seconds: float = 2.0
    seconds: float = 20.0
    """By the clock, and without the time that the host takes to serve it."""
    memory_bytes: int = 256 << 20
    message_bytes: int = 64 << 10
    requests: int = 64


LIMITS = WorkerLimits()
WORKERS = 32
"""At one time. Further questions wait their turn."""

_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()

Serve = Callable[[str, dict[str, Any]], Awaitable[object]]


class WorkerError(Exception):
    """The code broke a rule. The text is the host's own, and may be logged. `detail` may hold a caller's values."""

    def __init__(self, text: str, detail: str = "") -> None:
        super().__init__(text)
        self.detail = detail


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _ToolCallMessage(_Message):
    tool: str
    arguments: dict[str, Any]


class _ReturnMessage(_Message):
    returned: str | None


class _ExceptionMessage(_Message):
    raised: str
    line: int = Field(ge=0, lt=2**15)
    detail: str


class _ExitMessage(_Message):
    """Sent by the fork server when the worker has ended. A worker that forges it only misnames its own error."""

    ended: int


_AnyMessage = _ToolCallMessage | _ReturnMessage | _ExceptionMessage | _ExitMessage
_MESSAGE: TypeAdapter[_AnyMessage] = TypeAdapter(_AnyMessage)
_OUT_OF_MEMORY = 12  # as `inside` exits


class SandboxWorker:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, serve: Serve) -> None:
        self._reader, self._writer, self._serve = reader, writer, serve
        self._seconds, self._requests = LIMITS.seconds, LIMITS.requests

    async def call(self, module: str, function: str, **arguments: object) -> str | None:
        """What a function of the worker's modules returns. Raises WorkerError, or Unavailable if the sandbox dies."""
        said: object = {"module": module, "function": function, "arguments": arguments}
        while isinstance(message := await self._exchange(said), _ToolCallMessage):
            if (left := self._requests) == 0:
                raise WorkerError(f"called its tools more than {LIMITS.requests} times")
            self._requests = left - 1
            said = await self._serve(message.tool, message.arguments)
        if isinstance(message, _ReturnMessage):
            return message.returned
        if isinstance(message, _ExceptionMessage):
            # Any other name is the code's own choice, and could spell a value.
            known = isinstance(kind := vars(builtins).get(message.raised), type) and issubclass(kind, BaseException)
            place = f" at line {message.line}" if message.line else ""
            raise WorkerError(f"raised {message.raised if known else 'an exception'}{place}", message.detail)
        if message.ended == -signal.SIGPROF:
            raise WorkerError(f"computed for more than {LIMITS.cpu_seconds:g} s")
        if message.ended == _OUT_OF_MEMORY:
            raise WorkerError(f"needed more than {LIMITS.memory_bytes >> 20} MiB of memory")
        raise WorkerError("ended without a result")

    async def _exchange(self, said: object) -> _AnyMessage:
        start = time.monotonic()
        try:
            async with asyncio.timeout(self._seconds):
                self._writer.write(_line(said))
                await self._writer.drain()
                return _MESSAGE.validate_json(await self._reader.readuntil())
        except TimeoutError:
            raise WorkerError(f"took more than {LIMITS.seconds:g} s") from None
        except asyncio.LimitOverrunError:
            raise WorkerError(f"sent more than {LIMITS.message_bytes >> 10} KiB at once") from None
        except ValidationError:
            raise WorkerError("sent something that is no message") from None
        except (OSError, asyncio.IncompleteReadError):
            raise Unavailable("The sandbox for skills has died, and will be started anew. Try again.") from None
        finally:
            self._seconds -= time.monotonic() - start


@asynccontextmanager
async def new_worker(sources: Mapping[str, str], serve: Serve) -> AsyncIterator[SandboxWorker]:
    """A process that has served nobody, with `sources` as its modules. `serve` answers its tools' calls.

    It is killed when the block ends. Raises NoSandbox, or Unavailable if the sandbox has only just died.
    """
    async with _pipe() as (reader, writer):
        writer.write(_line({"sources": dict(sources), **vars(LIMITS)}))
        try:
            async with asyncio.timeout(START_SECONDS):
                ready = await reader.readline() == b"ready\n"
        except OSError:
            ready = False
        if not ready:
            raise Unavailable("The sandbox for skills did not start a worker. Try again.")
        yield SandboxWorker(reader, writer, serve)


@asynccontextmanager
async def _pipe() -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    async with _slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(WORKERS)):
        pipe = await asyncio.to_thread(FORK_SERVER.fork)
        reader, writer = await asyncio.open_connection(sock=pipe, limit=LIMITS.message_bytes)
        try:
            yield reader, writer
        finally:
            writer.transport.abort()


def _line(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"
