"""Shares a fixed number of slots fairly among callers, so that one who asks for much delays only itself."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class PerCallerSemaphore:
    """A fair semaphore: a freed slot goes to the caller who holds fewest, and among those to each in turn."""

    def __init__(self, slots: int, *, per_caller: int | None = None, reserved: int = 0) -> None:
        """The last `reserved` slots go only to callers who hold none."""
        self._free = slots
        self._per_caller = per_caller or slots
        self._reserved = reserved
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, deque[asyncio.Future[Exception | None]]] = {}  # the caller served last comes last

    @property
    def waiting(self) -> int:
        return sum(map(len, self._waiting.values()))

    @property
    def all_taken(self) -> bool:
        return not self._free

    @asynccontextmanager
    async def hold(self, caller: str) -> AsyncIterator[None]:
        await self.acquire(caller)
        try:
            yield
        finally:
            self.release(caller)

    async def acquire(self, caller: str) -> None:
        waiter: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(caller, deque()).append(waiter)
        self._hand_out()
        try:
            refusal = await asyncio.shield(waiter)
        except asyncio.CancelledError:
            if not waiter.done():
                self._stop_waiting(caller, waiter)
            elif waiter.result() is None:
                self.release(caller)
            raise
        if refusal:
            raise refusal

    def release(self, caller: str) -> None:
        self._free += 1
        self._held[caller] -= 1
        if not self._held[caller]:
            del self._held[caller]
        self._hand_out()

    def displace(self, newcomer: str, refusal: Exception) -> bool:
        """Fail the newest request of the caller with most waiting, unless the newcomer would then have more."""
        caller = max(self._waiting, key=lambda name: len(self._waiting[name]), default=newcomer)
        waiters = self._waiting.get(caller, deque())
        if len(waiters) <= len(self._waiting.get(newcomer, ())) + 1:
            return False
        waiters.pop().set_result(refusal)
        return True

    def _hand_out(self) -> None:
        while self._free and self._waiting:
            caller = min(self._waiting, key=self._held.__getitem__)
            held = self._held[caller]
            if held >= self._per_caller or (held and self._free <= self._reserved):
                return
            waiters = self._waiting.pop(caller)
            waiters.popleft().set_result(None)
            if waiters:
                self._waiting[caller] = waiters
            self._free -= 1
            self._held[caller] += 1

    def _stop_waiting(self, caller: str, waiter: asyncio.Future[Exception | None]) -> None:
        self._waiting[caller].remove(waiter)
        if not self._waiting[caller]:
            del self._waiting[caller]
