"""One database, with the policy, catalog and notes that are in force now."""

import asyncio
import logging
from typing import TYPE_CHECKING

from assistant.config import DatabaseSettings
from assistant.databases import open_database
from assistant.databases.engines import CONNECTIONS
from assistant.errors import RolesqlError
from assistant.service.active_policy import ActivePolicy
from assistant.service.semaphore import PerCallerSemaphore
from policy import Catalog, Guard, Policy, PolicyError

if TYPE_CHECKING:
    from assistant.harness import Notes


log = logging.getLogger(__name__)


class LiveDatabase:
    def __init__(self, name: str, settings: DatabaseSettings) -> None:
        self.name = name
        self.settings = settings
        self.database = open_database(settings.url, time_zone=settings.time_zone)
        self.connections = PerCallerSemaphore(CONNECTIONS, reserved=CONNECTIONS // 4)
        self.active_policy: ActivePolicy | None = None
        self._rebuilding = asyncio.Lock()
        self._notes: Notes | None = None
        self._notes_stamp: object = None

    async def enforce(self, policy: Policy, revision: int, catalog: Catalog | None = None) -> ActivePolicy:
        """Without `catalog` the last one read is kept, so a revocation never waits for the database."""
        async with self._rebuilding:
            if catalog is None:
                known = self.active_policy
                catalog = known.guard.catalog if known else await asyncio.to_thread(self.database.catalog)
            self.active_policy = ActivePolicy(await asyncio.to_thread(Guard, catalog, policy), revision)
            return self.active_policy

    async def reread_schema(self) -> Catalog:
        catalog = await asyncio.to_thread(self.database.catalog)
        async with self._rebuilding:
            known = self.active_policy
            if known and catalog is not known.guard.catalog:
                guard = await asyncio.to_thread(Guard, catalog, known.guard.policy)
                self.active_policy = ActivePolicy(guard, known.revision)
                log.info("schema changed", extra={"fields": {"database": self.name}})
        return catalog

    def notes(self) -> "Notes":
        """The notes file as it stands. Once it has loaded, a broken edit leaves the last good version in use."""
        from assistant.harness import Notes  # here, so that `rolesql check` starts without the harness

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
