"""A serving replica. It holds no state of its own, and follows the state store, the databases and the models."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from typing import NamedTuple

from assistant.config import Config
from assistant.errors import RolesqlError, Unavailable
from assistant.models import open_model
from assistant.service.database import CommandGuards, LiveDatabase, ReplicaGuards
from assistant.service.limits import GuardThreads
from assistant.service.releases import LiveReleases, ModelOpener
from assistant.service.service import Service
from assistant.state import State
from policy import Catalog

log = logging.getLogger(__name__)

_PROBE_SECONDS = 5
_HEARTBEAT_SECONDS = 60


class Replica:
    def __init__(
        self,
        config: Config,
        state: State,
        databases: Mapping[str, LiveDatabase],
        guards: ReplicaGuards,
        releases: LiveReleases,
        service: Service,
    ) -> None:
        self.service = service
        self.databases = databases
        self.releases = releases
        self.config = config
        self.state = state
        self._guards = guards
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._reported: dict[str, tuple[object, float]] = {}

    async def catalog(self, database: str) -> Catalog:
        """As it is now. While the database is down, the last one known, so that rights can still be revoked."""
        live = self.databases[database]
        try:
            return await live.reread_schema()
        except Unavailable:
            if live.in_force is None:
                raise
            return live.in_force.guard.catalog

    async def try_release(self, release_id: str | None) -> None:
        """Raises if this stored release, or with None the configured one, does not load here."""
        await self.releases.try_out(release_id)

    async def refresh(self) -> None:
        """Enforce the store's policies now, not at the next poll."""
        await self._guards.refresh()

    async def follow_releases(self) -> None:
        """Switch to the store's choices, and report how that went."""
        await self.releases.follow()
        for database, loaded in list(self.releases.serving.items()):
            failure = self.releases.failures.get(database)
            news, now = (loaded.release.id, failure), time.monotonic()
            last_news, last_time = self._reported.get(database, (None, now))
            if news != last_news or now - last_time > _HEARTBEAT_SECONDS:
                await asyncio.to_thread(
                    self.state.releases.report,
                    self._name,
                    database,
                    serving=loaded.release.id,
                    failed=failure.chosen if failure else None,
                    error=failure.error if failure else "",
                )
                self._reported[database] = news, now

    async def follow(self) -> None:
        """Runs until cancelled. Each job has its own loop, so that none waits for a slow or broken other."""
        async with asyncio.TaskGroup() as jobs:
            jobs.create_task(_repeat("reading policies", self._guards.refresh, 0.5))
            jobs.create_task(_repeat("following releases", self.follow_releases, 0.5))
            jobs.create_task(_repeat("closing unused models", self.releases.close_unused, 0.5))
            jobs.create_task(_repeat("pruning the audit trail", self._prune, 3600))
            for name, live in self.databases.items():
                jobs.create_task(_repeat(f"loading the model of {name}", partial(self.releases.start, name), 1))
                # A large catalog is slow to read, so it is read less often: a twentieth of the time at most.
                jobs.create_task(_repeat(f"reading the schema of {name}", live.reread_schema, 2, rest_ratio=19))

    async def retire(self) -> None:
        """Leave the list of running servers. If the store is down, silence says the same a little later."""
        with suppress(Unavailable):
            await asyncio.to_thread(self.state.releases.retire, self._name)

    async def health(self) -> dict[str, bool]:
        """By part: "state", "model" and "database/NAME"."""
        probes: dict[str, Callable[[], Awaitable[None]]] = {"state": self._state_answers, "model": self._models_answer}
        probes |= {f"database/{name}": live.database.ping for name, live in self.databases.items()}
        results = await asyncio.gather(*map(_in_time, probes.values()), return_exceptions=True)
        return {part: result is None for part, result in zip(probes, results, strict=True)}

    async def _state_answers(self) -> None:
        for live in self.databases.values():
            await self._guards.in_force(live)

    async def _models_answer(self) -> None:
        for loaded in map(self.releases.serving.get, self.databases):
            if not (loaded and await loaded.model.healthy()):
                raise Unavailable

    async def _prune(self) -> None:
        await asyncio.to_thread(self.state.audit.prune, self.config.audit.retention_days)


async def _in_time(probe: Callable[[], Awaitable[None]]) -> None:
    async with asyncio.timeout(_PROBE_SECONDS):
        await probe()


async def _repeat(job: str, work: Callable[[], Awaitable[object]], seconds: float, rest_ratio: float = 0) -> None:
    """Logs when the job starts to fail and when it works again, not each time."""
    failing = False
    while True:
        started, pause = time.monotonic(), seconds
        try:
            await work()
        except Exception as error:
            if not failing:
                log.error("%s failed: %s", job, error, exc_info=not isinstance(error, RolesqlError))
            failing = True
        else:
            if failing:
                log.info("%s works again", job)
            failing, pause = False, max(seconds, min(rest_ratio * (time.monotonic() - started), 60))
        await asyncio.sleep(pause)


class _Parts(NamedTuple):
    state: State
    databases: dict[str, LiveDatabase]
    releases: LiveReleases
    threads: GuardThreads
    indexers: Executor


@asynccontextmanager
async def local_service(config: Config) -> AsyncIterator[Service]:
    """Reads a database, a policy or a model only when a request needs it."""
    async with _parts(config, open_model) as (state, databases, releases, threads, indexers):
        yield Service(config, state, databases, CommandGuards(state), releases, threads, indexers)


@asynccontextmanager
async def running_replica(
    config: Config, opener: ModelOpener = open_model, *, wait_for_model: bool = True
) -> AsyncIterator["Replica"]:
    """Loads everything first, the slow model last, so that an error in the set-up shows before the first call.

    A model that is not waited for, or whose server is down, is loaded in the background. Only questions need it.
    """
    async with _parts(config, opener) as (state, databases, releases, threads, indexers):
        with closing(ReplicaGuards(state, databases)) as guards:
            for live in databases.values():
                live.notes()
            await guards.start()
            if wait_for_model:
                with suppress(Unavailable):
                    for name in databases:
                        await releases.start(name)
            service = Service(config, state, databases, guards, releases, threads, indexers)
            replica = Replica(config, state, databases, guards, releases, service)
            following = asyncio.create_task(replica.follow())
            try:
                yield replica
            finally:
                following.cancel()
                await asyncio.wait([following])
                await replica.retire()


@asynccontextmanager
async def _parts(config: Config, opener: ModelOpener) -> AsyncIterator[_Parts]:
    async with AsyncExitStack() as stack:
        state = stack.enter_context(closing(await asyncio.to_thread(State, config.state)))
        databases = {}
        for name, settings in config.databases.items():
            databases[name] = LiveDatabase(name, settings)
            stack.callback(databases[name].database.close)
        releases = LiveReleases(state, config.model, opener)
        stack.push_async_callback(releases.close)
        threads = stack.enter_context(closing(GuardThreads()))
        # One for each question, so that those which wait for an index hold up nothing else.
        indexers = stack.enter_context(ThreadPoolExecutor(config.limits.concurrent_questions, "index"))
        yield _Parts(state, databases, releases, threads, indexers)
