"""One database, with its policy, catalog and notes as they are now."""

import asyncio
import logging
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from assistant.config import DatabaseSettings
from assistant.databases import open_database
from assistant.databases.engines import CONNECTIONS
from assistant.errors import RolesqlError
from assistant.service.live.clearances import Clearances
from assistant.service.live.verdicts import Verdicts
from assistant.service.turns import Turns
from policy import Catalog, Guard, Policy, PolicyError

if TYPE_CHECKING:
    from assistant.harness import Notes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InForce:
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
        self.in_force: InForce | None = None
        self._rebuilding = asyncio.Lock()
        self._notes: Notes | None = None
        self._notes_stamp: object = None

    async def enforce(self, policy: Policy, revision: int, catalog: Catalog | None = None) -> InForce:
        """Without `catalog` the last one read is kept, so a revocation never waits for the database."""
        async with self._rebuilding:
            if catalog is None:
                known = self.in_force
                catalog = known.guard.catalog if known else await asyncio.to_thread(self.database.catalog)
            self.in_force = InForce(await asyncio.to_thread(Guard, catalog, policy), revision)
            return self.in_force

    async def reread_schema(self) -> Catalog:
        catalog = await asyncio.to_thread(self.database.catalog)
        async with self._rebuilding:
            known = self.in_force
            if known and catalog is not known.guard.catalog:
                self.in_force = InForce(await asyncio.to_thread(Guard, catalog, known.guard.policy), known.revision)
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
