"""Works on many questions at once, so that every model server's batches are full."""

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


class _Closable(Protocol):
    def close(self) -> None: ...


Context = TypeVar("Context", bound=_Closable)


class CaseRunner:
    def __init__(self, settings: ModelSettings, advance: Callable[[], None], *, embedded: int = IN_FLIGHT) -> None:
        """A server gets no more than it works on at once, since a request's time-out runs while it queues there."""
        if settings.backend == "embedded":
            self._max_running = max(embedded, settings.batch_size or 0)
        else:
            self._max_running = IN_FLIGHT * max(1, len(settings.url))
        self._advance = advance
        self._working = asyncio.Semaphore(_WORKING)

    def wrap(self, model: Model) -> Model:
        """The model to give to the questions: one that waits for it makes room for another."""
        return _ReleasesSlot(model, self._working)

    async def run(
        self,
        cases: Iterable[Case],
        open_context: Callable[[str], Context],
        ask: Callable[[Context, Case], Awaitable[None]],
    ) -> None:
        """`open_context` makes what a database's questions share, which is closed when they are done.

        A question starts as soon as another ends, be it the next database's.
        """
        running: dict[asyncio.Task[None], Context] = {}
        contexts: set[Context] = set()

        async def work(context: Context, case: Case) -> None:
            async with self._working:
                await ask(context, case)
            self._advance()

        async def drain(until: int, current: Context | None) -> None:
            while len(running) > until:
                for task in (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]:
                    del running[task]
                    task.result()
            for idle in contexts.difference([current], running.values()):
                contexts.remove(idle)
                idle.close()

        try:
            for name, group in groupby(cases, lambda case: case.database):
                contexts.add(context := await asyncio.to_thread(open_context, name))
                for case in group:
                    await drain(self._max_running - 1, context)
                    running[asyncio.create_task(work(context, case))] = context
            await drain(0, None)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
            for context in contexts:
                context.close()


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
