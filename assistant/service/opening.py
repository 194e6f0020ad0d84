"""Puts the service together, for one command or for a server, and takes it apart again."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from typing import TYPE_CHECKING, NamedTuple

from assistant.config import Config
from assistant.errors import Unavailable
from assistant.models import open_model
from assistant.service.admission import GuardThreads
from assistant.service.core import Service
from assistant.service.live.database import LiveDatabase
from assistant.service.live.guards import CommandGuards, ReplicaGuards
from assistant.service.live.releases import LiveReleases, ModelOpener
from assistant.state import State

if TYPE_CHECKING:
    from assistant.service.replica import Replica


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
    from assistant.service.replica import Replica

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
