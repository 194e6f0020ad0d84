"""One database, with the policy, catalog and notes that are in force now."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from cachetools import LRUCache

from assistant.config import DatabaseSettings
from assistant.databases import open_database
from assistant.databases.engines import CONNECTIONS
from assistant.errors import RolesqlError, Unavailable
from assistant.service.clearances import Clearances
from assistant.service.policies import policy_file
from assistant.service.scheduling import Turns
from assistant.state import State
from policy import Catalog, Clearance, Guard, Policy, PolicyError, Verdict

if TYPE_CHECKING:
    from assistant.harness import Notes


_KEPT = 2048
_LONGEST = 10_000  # characters of the statement and its rewriting together

log = logging.getLogger(__name__)

# No decision rests on knowledge of the store that is older than this, which leaves a margin within two seconds.
_TRUST_SECONDS = 1.5
_PATIENCE_SECONDS = 3


class Verdicts:
    """Of one guard, and dropped with it. For use on the event loop only."""

    def __init__(self) -> None:
        self._kept: LRUCache[tuple[str, str], Verdict] = LRUCache(_KEPT)

    def get(self, clearance: Clearance, sql: str) -> Verdict | None:
        return self._kept.get((clearance.fingerprint, sql))

    def put(self, clearance: Clearance, sql: str, verdict: Verdict) -> None:
        if len(sql) + len(verdict.sql or verdict.query) <= _LONGEST:
            self._kept[clearance.fingerprint, sql] = verdict


@dataclass(frozen=True)
class ActivePolicy:
    """Replaced whole, so that a reply always names the revision that decided it."""

    guard: Guard
    revision: int  # 0 for a policy file that is not recorded
    clearances: Clearances = field(default_factory=Clearances)
    verdicts: Verdicts = field(default_factory=Verdicts)


class LiveDatabase:
    def __init__(self, name: str, settings: DatabaseSettings) -> None:
        self.name = name
        self.settings = settings
        self.database = open_database(settings.url, time_zone=settings.time_zone)
        self.connections = Turns(CONNECTIONS, reserved=CONNECTIONS // 4)
        self.in_force: ActivePolicy | None = None
        self._rebuilding = asyncio.Lock()
        self._notes: Notes | None = None
        self._notes_stamp: object = None

    async def enforce(self, policy: Policy, revision: int, catalog: Catalog | None = None) -> ActivePolicy:
        """Without `catalog` the last one read is kept, so a revocation never waits for the database."""
        async with self._rebuilding:
            if catalog is None:
                known = self.in_force
                catalog = known.guard.catalog if known else await asyncio.to_thread(self.database.catalog)
            self.in_force = ActivePolicy(await asyncio.to_thread(Guard, catalog, policy), revision)
            return self.in_force

    async def reread_schema(self) -> Catalog:
        catalog = await asyncio.to_thread(self.database.catalog)
        async with self._rebuilding:
            known = self.in_force
            if known and catalog is not known.guard.catalog:
                self.in_force = ActivePolicy(
                    await asyncio.to_thread(Guard, catalog, known.guard.policy), known.revision
                )
                log.info("schema changed", extra={"fields": {"database": self.name}})
        return catalog

    def notes(self) -> "Notes":
        """The notes file as it stands. Once it has loaded, a broken edit leaves the last good version in use."""
        from assistant.harness import Notes

        path = self.settings.notes
        try:
            stamp = path and ((status := path.stat()).st_mtime_ns, status.st_size)
        except OSError:
            stamp = None
        if self._notes is None or stamp != self._notes_stamp:
            self._notes_stamp = stamp
            try:
                self._notes = Notes.load(path)
            except (RolesqlError, PolicyError) as error:
                if self._notes is None:
                    raise
                log.error("notes not reloaded", extra={"fields": {"database": self.name, "error": str(error)}})
        return self._notes


class Guards(Protocol):
    async def in_force(self, live: LiveDatabase) -> ActivePolicy:
        """Raises Unavailable rather than return a policy that may have been replaced."""


class CommandGuards:
    def __init__(self, state: State) -> None:
        self._state = state
        self._reading: dict[str, asyncio.Task[ActivePolicy]] = {}

    async def in_force(self, live: LiveDatabase) -> ActivePolicy:
        if live.name not in self._reading:
            self._reading[live.name] = asyncio.create_task(self._read(live))
        return await asyncio.shield(self._reading[live.name])

    async def _read(self, live: LiveDatabase) -> ActivePolicy:
        path = live.settings.policy
        text, revision = await asyncio.to_thread(
            policy_file.in_force, self._state, live.name, path, live.database.catalog
        )
        return await live.enforce(Policy.from_yaml(text, source=str(path)), revision)


class ReplicaGuards:
    def __init__(self, state: State, databases: Mapping[str, LiveDatabase]) -> None:
        self._state = state
        self._databases = databases
        self._confirmed = dict.fromkeys(databases, -math.inf)
        self._refreshing = asyncio.Lock()
        # Its own thread, so that a revocation never queues behind other work.
        self._thread = ThreadPoolExecutor(1, "policies")

    async def start(self) -> None:
        """Record each policy file that has changed, and enforce the newest revisions."""
        for name, live in self._databases.items():
            catalog = await asyncio.to_thread(live.database.catalog)
            newest = await asyncio.to_thread(policy_file.reconcile, self._state, name, live.settings.policy, catalog)
            await live.enforce(Policy.from_yaml(newest.text), newest.number, catalog)

    async def in_force(self, live: LiveDatabase) -> ActivePolicy:
        oldest = time.monotonic() - _TRUST_SECONDS
        if self._confirmed[live.name] < oldest:
            # A busy replica may only be late with its poll, so ask the store before refusing.
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS), self._refreshing:
                    if self._confirmed[live.name] < oldest:
                        await self._refresh()
        if self._confirmed[live.name] < oldest or not live.in_force:
            raise Unavailable(
                "The state store cannot confirm the newest policy, so nothing is decided. Try again soon."
            )
        return live.in_force

    async def refresh(self) -> None:
        async with self._refreshing:
            await self._refresh()

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _refresh(self) -> None:
        loop = asyncio.get_running_loop()
        asked = time.monotonic()
        heads = await loop.run_in_executor(self._thread, self._state.revisions.heads)
        unusable = []
        for name, live in self._databases.items():
            if name not in heads:
                unusable.append(f"{name} has no policy in the state store; start the server again to record its file")
                continue
            if not live.in_force or live.in_force.revision != heads[name]:
                try:
                    newest = await loop.run_in_executor(self._thread, self._state.revisions.get, name, heads[name])
                    policy = await loop.run_in_executor(self._thread, Policy.from_yaml, newest.text)
                    await live.enforce(policy, newest.number)
                except PolicyError as error:
                    unusable.append(f"the newest policy of {name} cannot be used: {error}")
                    continue
                log.info("policy in force", extra={"fields": {"database": name, "revision": newest.number}})
            self._confirmed[name] = asked
        if unusable:
            raise Unavailable("; ".join(unusable))
