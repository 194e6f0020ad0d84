"""A serving replica. It holds no state of its own, and follows the state store, the databases and the models."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial

from assistant.config import Config
from assistant.errors import RolesqlError, Unavailable
from assistant.models import open_model
from assistant.service.active_policy import ActivePolicy
from assistant.service.database import LiveDatabase
from assistant.service.policy_sources import CommandPolicies, ReplicaPolicies
from assistant.service.releases import LiveReleases, ModelOpener
from assistant.service.service import Service
from assistant.state import State
from policy import Catalog

log = logging.getLogger(__name__)

_PROBE_SECONDS = 5
_HEARTBEAT_SECONDS = 60
_POLL_SECONDS = 0.5
_MODEL_RETRY_SECONDS = 1
_SCHEMA_SECONDS = 2
_PROFILE_SECONDS = 2


class Replica:
    def __init__(
        self,
        config: Config,
        state: State,
        databases: Mapping[str, LiveDatabase],
        policies: ReplicaPolicies,
        releases: LiveReleases,
        service: Service,
    ) -> None:
        self.service = service
        self.databases = databases
        self.releases = releases
        self.config = config
        self.state = state
        self._policies = policies
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._reported: dict[str, tuple[object, float]] = {}

    async def catalog(self, database: str) -> Catalog:
        """As it is now. While the database is down, the last one known, so that rights can still be revoked."""
        live = self.databases[database]
        try:
            return await live.reread_schema()
        except Unavailable:
            if live.active_policy is None:
                raise
            return live.active_policy.guard.catalog

    async def serving(self, database: str) -> tuple[LiveDatabase, ActivePolicy]:
        live = self.databases[database]
        return live, await self._policies.active(live)

    async def try_release(self, release_id: str | None) -> None:
        await self.releases.try_out(release_id)

    async def refresh(self) -> None:
        await self._policies.refresh()

    async def follow_releases(self) -> None:
        """Switch to the store's choices, and report how that went."""
        await self.releases.follow()
        for database, loaded in list(self.releases.serving.items()):
            failure = self.releases.failures.get(database)
            status, now = (loaded.release.id, failure), time.monotonic()
            last_status, last_time = self._reported.get(database, (None, now))
            if status != last_status or now - last_time > _HEARTBEAT_SECONDS:
                await asyncio.to_thread(
                    self.state.releases.report,
                    self._name,
                    database,
                    serving=loaded.release.id,
                    failed=failure.chosen if failure else None,
                    error=failure.error if failure else "",
                )
                self._reported[database] = status, now

    async def follow(self, *, refresh_profiles: bool) -> None:
        """Runs until cancelled. Each job has its own loop, so that none waits for a slow or broken other."""
        async with asyncio.TaskGroup() as jobs:
            jobs.create_task(_repeat("reading policies", self._policies.refresh, _POLL_SECONDS))
            jobs.create_task(_repeat("following releases", self.follow_releases, _POLL_SECONDS))
            jobs.create_task(_repeat("closing unused models", self.releases.close_unused, _POLL_SECONDS))
            jobs.create_task(_repeat("pruning the audit trail", self._prune, 3600))
            if refresh_profiles:
                jobs.create_task(_repeat("refreshing profiles", self._refresh_profiles, _PROFILE_SECONDS, rest_ratio=1))
            for name, live in self.databases.items():
                load = partial(self.releases.start, name)
                jobs.create_task(_repeat(f"loading the model of {name}", load, _MODEL_RETRY_SECONDS))
                # A large catalog is slow to read, so it is read less often: a twentieth of the time at most.
                jobs.create_task(
                    _repeat(f"reading the schema of {name}", live.reread_schema, _SCHEMA_SECONDS, rest_ratio=19)
                )

    async def retire(self) -> None:
        """Leave the list of running servers. If the store is down, silence says the same a little later."""
        with suppress(Unavailable):
            await asyncio.to_thread(self.state.releases.retire, self._name)

    async def health(self) -> dict[str, bool]:
        """By part: "state", "model" and "database/NAME"."""
        probes: dict[str, Callable[[], Awaitable[None]]] = {"state": self._probe_state, "model": self._probe_models}
        probes |= {f"database/{name}": live.database.ping for name, live in self.databases.items()}
        results = await asyncio.gather(*map(_with_timeout, probes.values()), return_exceptions=True)
        return {part: result is None for part, result in zip(probes, results, strict=True)}

    async def _probe_state(self) -> None:
        for live in self.databases.values():
            await self._policies.active(live)

    async def _probe_models(self) -> None:
        for loaded in map(self.releases.serving.get, self.databases):
            if not (loaded and await loaded.model.healthy()):
                raise Unavailable

    async def _refresh_profiles(self) -> None:
        """One after another, so that many databases cost no more memory than one."""
        for name, live in self.databases.items():
            if live.active_policy:
                await self.service.profiles[name].refresh(live.active_policy.guard)

    async def _prune(self) -> None:
        await asyncio.to_thread(self.state.audit.prune, self.config.audit.retention_days)


async def _with_timeout(probe: Callable[[], Awaitable[None]]) -> None:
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


@asynccontextmanager
async def local_service(config: Config) -> AsyncIterator[Service]:
    """For a single command. It reads a database, a policy or a model only when a request needs it."""
    async with _open_resources(config, open_model) as (state, databases, releases):
        with closing(Service(config, state, databases, CommandPolicies(state), releases)) as service:
            yield service


@asynccontextmanager
async def running_replica(
    config: Config, opener: ModelOpener = open_model, *, wait_for_model: bool = True, refresh_profiles: bool = False
) -> AsyncIterator[Replica]:
    """Loads everything first, the slow model last, so that an error in the set-up shows before the first call.

    A model that is not waited for, or whose server is down, is loaded in the background. Only questions need it.
    """
    async with _open_resources(config, opener) as (state, databases, releases):
        with (
            closing(ReplicaPolicies(state, databases)) as policies,
            closing(Service(config, state, databases, policies, releases)) as service,
        ):
            for live in databases.values():
                live.notes()
            await policies.start()
            if wait_for_model:
                with suppress(Unavailable):
                    for name in databases:
                        await releases.start(name)
            replica = Replica(config, state, databases, policies, releases, service)
            following = asyncio.create_task(replica.follow(refresh_profiles=refresh_profiles))
            try:
                yield replica
            finally:
                following.cancel()
                await asyncio.wait([following])
                await replica.retire()


@asynccontextmanager
async def _open_resources(
    config: Config, opener: ModelOpener
) -> AsyncIterator[tuple[State, dict[str, LiveDatabase], LiveReleases]]:
    async with AsyncExitStack() as stack:
        state = stack.enter_context(await asyncio.to_thread(State, config.state))
        databases = {}
        for name, settings in config.databases.items():
            databases[name] = LiveDatabase(name, settings)
            stack.callback(databases[name].database.close)
        releases = LiveReleases(state, config.model, opener)
        stack.push_async_callback(releases.close)
        yield state, databases, releases
