"""Keeps many questions in flight, so that every model server's batches are full."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from itertools import groupby
from typing import Protocol, TypeVar

from assistant.models import Model, ModelResponse, ModelSettings, Request
from assistant.models.protocol import ModelWrapper
from evolve.datasets import Case

IN_FLIGHT = 60
# The others wait for the model. If all worked at once, probes would run out of time on a busy event loop.
_WORKING = 4


class _Closes(Protocol):
    def close(self) -> None: ...


Opened = TypeVar("Opened", bound=_Closes)


class CaseRunner:
    def __init__(self, settings: ModelSettings, advance: Callable[[], None], *, embedded: int = IN_FLIGHT) -> None:
        """A server gets no more than it works on at once, since a request's time-out runs while it queues there."""
        if settings.backend == "embedded":
            self._most = max(embedded, settings.batch_size or 0)
        else:
            self._most = IN_FLIGHT * max(1, len(settings.url))
        self._advance = advance
        self._working = asyncio.Semaphore(_WORKING)

    def aboard(self, model: Model) -> Model:
        """The model as the questions must call it."""
        return _ReleasesSlot(model, self._working)

    async def fly(
        self, cases: Iterable[Case], open_: Callable[[str], Opened], ask: Callable[[Opened, Case], Awaitable[None]]
    ) -> None:
        """`open_` makes what a database's questions share, which is closed when they are done.

        A question starts as soon as another ends, be it the next database's.
        """
        flying: dict[asyncio.Task[None], Opened] = {}
        opened: set[Opened] = set()

        async def work(shared: Opened, case: Case) -> None:
            async with self._working:
                await ask(shared, case)
            self._advance()

        async def land(until: int, current: Opened | None) -> None:
            while len(flying) > until:
                for task in (await asyncio.wait(flying, return_when=asyncio.FIRST_COMPLETED))[0]:
                    del flying[task]
                    task.result()
            for idle in opened.difference([current], flying.values()):
                opened.remove(idle)
                idle.close()

        try:
            for name, group in groupby(cases, lambda case: case.database):
                opened.add(shared := await asyncio.to_thread(open_, name))
                for case in group:
                    await land(self._most - 1, shared)
                    flying[asyncio.create_task(work(shared, case))] = shared
            await land(0, None)
        finally:
            for task in flying:
                task.cancel()
            await asyncio.gather(*flying, return_exceptions=True)
            for shared in opened:
                shared.close()


class _ReleasesSlot(ModelWrapper):
    """A Model whose caller gives up its place among the working questions while it waits."""

    def __init__(self, model: Model, working: asyncio.Semaphore) -> None:
        super().__init__(model)
        self._working = working

    async def complete(self, request: Request) -> ModelResponse:
        self._working.release()
        try:
            return await self._model.complete(request)
        finally:
            await asyncio.shield(self._working.acquire())  # a time-out here must not leave a place too many
