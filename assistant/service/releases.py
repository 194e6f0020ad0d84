"""The release that answers for each database, and switching it under running questions."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from assistant.checkpoint import Checkpoint
from assistant.errors import RolesqlError, SetupError, Unavailable
from assistant.models import Model, ModelSettings
from assistant.state import State

if TYPE_CHECKING:
    from assistant.harness.release import Release

log = logging.getLogger(__name__)

_RETRY_SECONDS = 60
# A model that was tried stays open this long, for the switch that is about to be recorded.
_KEEP_SECONDS = 30

ModelOpener = Callable[[ModelSettings, Checkpoint], Awaitable[Model]]


@dataclass(frozen=True)
class LoadedRelease:
    """A release with its model open."""

    release: "Release"
    model: Model
    chosen: str | None  # the store's choice that it meets; None for the configured release


@dataclass(frozen=True)
class LoadFailure:
    chosen: str | None
    error: str
    at: float


class LiveReleases:
    def __init__(self, state: State, settings: ModelSettings, open_model: ModelOpener) -> None:
        self._state = state
        self._settings = settings
        self._open_model = open_model
        self.serving: dict[str, LoadedRelease] = {}
        self.failures: dict[str, LoadFailure] = {}
        self._starting: dict[str, asyncio.Task[None]] = {}
        self._start_again: dict[str, float] = {}  # when, after a start that failed
        self._models: dict[str, Model] = {}  # by checkpoint, which releases and databases share
        self._questions: Counter[str] = Counter()  # under way, by checkpoint
        self._keep_until: dict[str, float] = {}  # by checkpoint
        self._loading = asyncio.Lock()
        self._following = asyncio.Lock()

    async def start(self, database: str) -> None:
        """Load the store's choice. If that fails, the one before it, and last the configured one.

        Once that has worked, this returns at once. After an error, a later call tries again.
        """
        if database not in self._starting or self._start_again.get(database, math.inf) <= time.monotonic():
            self._start_again.pop(database, None)
            self._starting[database] = asyncio.create_task(self._start(database))
        await asyncio.shield(self._starting[database])

    @contextmanager
    def borrow(self, database: str) -> Iterator[LoadedRelease]:
        """The serving release. Its model stays open until it is given back, whatever is switched meanwhile."""
        loaded = self.serving[database]
        self._questions[loaded.release.checkpoint.id] += 1
        try:
            yield loaded
        finally:
            self._questions[loaded.release.checkpoint.id] -= 1

    async def try_out(self, chosen: str | None) -> None:
        """Load a release without serving it, and raise if that fails."""
        async with self._loading:
            loaded = await self._load(chosen)
            self._keep_until[loaded.release.checkpoint.id] = time.monotonic() + _KEEP_SECONDS
        self.failures = {name: failure for name, failure in self.failures.items() if failure.chosen != chosen}

    async def follow(self) -> None:
        """Switch to the store's choices."""
        async with self._following:
            choices = await asyncio.to_thread(self._state.releases.chosen)
            for database, loaded in list(self.serving.items()):
                chosen, failure = choices.get(database), self.failures.get(database)
                if chosen == loaded.chosen:
                    self.failures.pop(database, None)
                elif not (failure and failure.chosen == chosen and time.monotonic() < failure.at + _RETRY_SECONDS):
                    if failure := await self._attempt(database, chosen):
                        self.failures[database] = failure
                    else:
                        self.failures.pop(database, None)

    async def close_unused(self) -> None:
        async with self._loading:
            used = {loaded.release.checkpoint.id for loaded in self.serving.values()} | set(+self._questions)
            used |= {checkpoint for checkpoint, until in self._keep_until.items() if time.monotonic() < until}
            for checkpoint in self._models.keys() - used:
                await self._models.pop(checkpoint).close()

    async def close(self) -> None:
        for task in self._starting.values():
            task.cancel()
        await asyncio.gather(*self._starting.values(), return_exceptions=True)
        while self._models:
            await self._models.popitem()[1].close()

    async def _start(self, database: str) -> None:
        try:
            await self._switch_to_newest_that_loads(database)
        except Exception as error:
            # Asking a server again costs little. Loading broken weights again does not.
            self._start_again[database] = time.monotonic() + (0 if isinstance(error, Unavailable) else _RETRY_SECONDS)
            raise

    async def _switch_to_newest_that_loads(self, database: str) -> None:
        *stored, configured = await asyncio.to_thread(self._state.releases.fallbacks, database)
        for chosen in stored:
            try:
                return await self._switch(database, chosen)
            except Unavailable:
                # A model server that is down is no reason to serve an older release. This raises if it still is.
                with suppress(SetupError):
                    await self.try_out(configured)
                if not (failure := await self._attempt(database, chosen)):
                    return None
            except Exception as error:
                failure = _logged_failure(database, chosen, error)
            self.failures.setdefault(database, failure)
        return await self._switch(database, configured)

    async def _attempt(self, database: str, chosen: str | None) -> LoadFailure | None:
        try:
            await self._switch(database, chosen)
        except Exception as error:  # whatever is wrong with the new release, the old one goes on serving
            return _logged_failure(database, chosen, error)
        return None

    async def _switch(self, database: str, chosen: str | None) -> None:
        async with self._loading:
            self.serving[database] = loaded = await self._load(chosen)
            self._keep_until.pop(loaded.release.checkpoint.id, None)
        log.info("release serving", extra={"fields": {"database": database, "release": loaded.release.id}})

    async def _load(self, chosen: str | None) -> LoadedRelease:
        release = await asyncio.to_thread(self._read, chosen)
        checkpoint = release.checkpoint
        if checkpoint.id not in self._models:
            self._models[checkpoint.id] = await self._open_model(self._settings, checkpoint)
        return LoadedRelease(release, self._models[checkpoint.id], chosen)

    def _read(self, chosen: str | None) -> "Release":
        from assistant.harness.release import configured_release

        release = self._state.releases.load(chosen) if chosen else configured_release(self._settings)
        _ = release.id  # hashes the weights, which must not happen on the event loop
        release.harness.require_sandbox()
        return release


def _logged_failure(database: str, chosen: str | None, error: Exception) -> LoadFailure:
    known = isinstance(error, RolesqlError)
    cause = str(error) if known else f"{type(error).__name__}; the server's log has more"
    log.error("release %s of %s did not load: %s", chosen, database, cause, exc_info=None if known else error)
    return LoadFailure(chosen, cause, time.monotonic())
