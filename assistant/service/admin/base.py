"""What all of an admin's calls share: where they act, the check of the caller's rights, and the audit record."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Protocol

from assistant.config import Config
from assistant.errors import BadRequest, Forbidden, RolesqlError, Unavailable
from assistant.identity import Caller
from assistant.state import AuditRecord, State
from policy import PolicyError

# The harness and the SQL parser are imported where they are used, so that most admin commands start without them.
if TYPE_CHECKING:
    from assistant.service.active_policy import ActivePolicy
    from assistant.service.database import LiveDatabase
    from policy import Catalog

MAX_COMMENT = 2000


class AdminBackend(Protocol):
    """What an admin's calls act on: a running replica, or a command that works on the store directly."""

    @property
    def config(self) -> Config: ...

    @property
    def state(self) -> State: ...

    async def catalog(self, database: str) -> "Catalog": ...

    async def serving(self, database: str) -> "tuple[LiveDatabase, ActivePolicy]":
        """The database, with the policy that servers enforce on it."""

    async def try_release(self, release_id: str | None) -> None:
        """Raises RolesqlError unless the release loads. None is the configured one."""

    async def refresh(self) -> None:
        """Enforce the store's policies now, and not at the next poll."""

    async def follow_releases(self) -> None:
        """Likewise for releases. This waits for any that is loading."""


class AdminBase:
    def __init__(self, backend: AdminBackend, caller: Caller) -> None:
        self._backend = backend
        self._state = backend.state
        self._caller = caller

    @asynccontextmanager
    async def _audit_failure(self, action: str, database: str | None) -> AsyncIterator[str]:
        """Gives the database's name, and records a refusal or a failure. None is for an action on no one database.

        A change is recorded by the store, in the change's own transaction.
        """
        if not self._caller.admin:
            await self._record(action, "", "denied", "not_admin")
            raise Forbidden(f"{self._caller.name} is not an admin. This needs `admin: true` under `identity`.")
        name = ""
        try:
            if database is not None:
                name, _ = self._backend.config.database(database)
            yield name
        except (RolesqlError, PolicyError) as error:
            reason = error.audit_reason if isinstance(error, RolesqlError) else str(error)
            with suppress(Unavailable):  # The first error says more, and may well be the same.
                await self._record(action, name, "failed", reason)
            raise

    @asynccontextmanager
    async def _audit_read(self, action: str, database: str | None, **detail: object) -> AsyncIterator[str]:
        async with self._audit_failure(action, database) as name:
            yield name
        await self._state.audit.append(AuditRecord(action, self._caller.name, database=name, detail=detail))

    async def _record(self, action: str, database: str, outcome: str, reason: str = "") -> None:
        entry = AuditRecord(action, self._caller.name, outcome, database=database, reason=reason[:MAX_COMMENT])
        await self._state.audit.append(entry)


def checked_comment(comment: str) -> str:
    if len(comment) > MAX_COMMENT:
        raise BadRequest(f"A comment may have {MAX_COMMENT:,} characters. Shorten it.")
    return comment
