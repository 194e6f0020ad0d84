"""Limits on calls, questions and checks. Past one a call is refused at once, so that load stays bounded."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from typing import TypeVar

from assistant.config import Limits
from assistant.errors import Overloaded, Unavailable
from assistant.service.semaphore import PerCallerSemaphore
from policy import Clearance, Verdict

_THREADS = 8
_SHORT_CHARS = 500
_SLOW_SECONDS = 0.005
_REST_RATIO = 20

T = TypeVar("T")


class RateLimiter:
    """Limits each caller's calls at once, and calls a minute."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._running: Counter[str] = Counter()
        self._this_minute: Counter[str] = Counter()
        self._minute_ends = 0.0

    @contextmanager
    def spend(self, caller: str) -> Iterator[None]:
        if self._running[caller] >= (most := self._limits.concurrent_calls_per_caller):
            raise Overloaded(f"You have {most} calls under way, which is the limit. Wait for one to end.")
        self._count(caller)
        self._running[caller] += 1
        try:
            yield
        finally:
            self._running[caller] -= 1
            if not self._running[caller]:
                del self._running[caller]

    def _count(self, caller: str) -> None:
        if (most := self._limits.calls_per_minute_per_caller) is None:
            return
        now = time.monotonic()
        if now >= self._minute_ends:
            self._this_minute.clear()
            self._minute_ends = now + 60
        if self._this_minute[caller] >= most:
            wait = math.ceil(self._minute_ends - now)
            raise Overloaded(f"You have made {most} calls this minute, which is the limit. Try again in {wait} s.")
        self._this_minute[caller] += 1


class QuestionQueue:
    """Questions wait here for the model, served fairly among callers, and have a time limit from when they arrive."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._slots = PerCallerSemaphore(limits.concurrent_questions)
        self.size = 0  # waiting or being answered

    @asynccontextmanager
    async def hold(self, caller: str) -> AsyncIterator[None]:
        if self._slots.all_taken and self._slots.waiting >= self._limits.queued_questions:
            refusal = Overloaded("The model is busy and its queue is full. Try again shortly.")
            if not self._slots.displace(caller, refusal):
                raise refusal
        seconds = self._limits.question_seconds
        self.size += 1
        try:
            async with asyncio.timeout(seconds), self._slots.hold(caller):
                yield
        except TimeoutError:
            raise Unavailable(f"The model gave no answer in {seconds:g} s (limits.question_seconds).") from None
        finally:
            self.size -= 1


class GuardThreads:
    """Keeps slow checks off the event loop."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "guard")
        self._slots = PerCallerSemaphore(_THREADS, per_caller=3)
        self._slow_until: dict[str, float] = {}

    async def check(self, caller: str, clearance: Clearance, sql: str) -> Verdict:
        """A short statement is checked right here, since handing it to a thread costs half as much again.

        One that proves slow sends its caller to the threads, for so long that such stalls stay a small share.
        """
        if len(sql) > _SHORT_CHARS or time.monotonic() < self._slow_until.get(caller, 0):
            return await self.run(caller, clearance.check, sql)
        started = time.thread_time()
        verdict = clearance.check(sql)
        if (seconds := time.thread_time() - started) > _SLOW_SECONDS:
            now = time.monotonic()
            self._slow_until = {name: until for name, until in self._slow_until.items() if until > now}
            self._slow_until[caller] = now + _REST_RATIO * seconds
        return verdict

    async def run(self, caller: str, work: Callable[..., T], *arguments: object) -> T:
        await self._slots.acquire(caller)
        working = asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)
        # A thread cannot be cancelled, so a caller who hangs up holds its slot until the work ends.
        working.add_done_callback(lambda _: self._slots.release(caller))
        return await asyncio.shield(working)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
