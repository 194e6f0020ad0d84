"""Every revision of every database's policy. The newest is in force."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, exc, func, insert, select, update

from assistant.errors import Conflict, NotFound
from assistant.state import tables
from assistant.state.audit import AuditRecord, write_records
from assistant.state.store import Store

_table, _files = tables.revisions, tables.policy_files


@dataclass(frozen=True)
class Revision:
    database: str
    number: int
    text: str
    author: str
    comment: str = ""
    restores: int = 0
    """For a rollback, the revision whose text this is."""
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    summary: list[str] = field(default_factory=list)
    """What it changed, in a few lines. Empty for a revision that 0.1.0 saved."""

    @property
    def etag(self) -> str:
        return f"{self.number}-{hashlib.sha256(self.text.encode(errors='replace')).hexdigest()[:12]}"


@dataclass(frozen=True)
class SyncedFile:
    """The policy file when it last agreed with the store."""

    text: str
    place: str
    """The machine and path of the copy that was last seen to hold this text."""


class RevisionStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def heads(self) -> dict[str, int]:
        """Each database's newest number. Cheap enough to poll."""
        query = select(_table.c.database, func.max(_table.c.number)).group_by(_table.c.database)
        with self._store.read() as connection:
            return dict(connection.execute(query).all())

    def latest(self, database: str) -> Revision | None:
        return next(iter(self._newest(database, 1)), None)

    def get(self, database: str, number: int) -> Revision:
        if 0 < number < 2**31 and (found := self._newest(database, 1, _table.c.number == number)):
            return found[0]
        raise NotFound(f"The policy of {database} has no revision {number}. `rolesql policy history` lists them.")

    def with_text(self, database: str, text: str) -> Revision | None:
        return next(iter(self._newest(database, 1, _table.c.text == text)), None)

    def history(self, database: str, *, limit: int = 100, before: int = 0) -> list[Revision]:
        """Newest first. For the next page, pass the last revision's number as `before`."""
        return self._newest(database, limit, *([_table.c.number < before] if 0 < before < 2**31 else []))

    def with_etag(self, database: str, etag: str) -> Revision | None:
        number = re.match(r"[0-9]{1,9}(?=-)", etag)
        found = self._newest(database, 1, _table.c.number == int(number[0])) if number else []
        return next((revision for revision in found if revision.etag == etag), None)

    def replaced(self, current: Revision, since: int = 1) -> Iterator[Revision]:
        """Those before `current`, back to number `since`."""
        before = current.number
        while page := self._newest(current.database, 20, _table.c.number.between(since, before - 1)):
            yield from page
            before = page[-1].number

    def add(self, revision: Revision) -> Revision:
        """Raises Conflict when its number, the one after the revision that it was based on, is taken."""
        entry = AuditRecord(
            "policy.rollback" if revision.restores else "policy.update",
            revision.author,
            database=revision.database,
            revision=revision.number,
            detail={"comment": revision.comment},
        )
        try:
            with self._store.write() as connection:
                connection.execute(insert(_table), vars(revision))
                write_records(connection, entry)
        except exc.IntegrityError:
            raise Conflict(
                f"Somebody else has just saved revision {revision.number} of {revision.database}'s policy. "
                "Get the policy again, and redo your edit on it."
            ) from None
        return revision

    def synced_file(self, database: str) -> SyncedFile | None:
        with self._store.read() as connection:
            row = connection.execute(select(_files).where(_files.c.database == database)).first()
        return SyncedFile(row.text, row.place) if row else None

    def mark_synced(self, database: str, file: SyncedFile) -> None:
        row = self._store.upsert(_files).values(database=database, **vars(file))
        with self._store.write() as connection:
            connection.execute(row.on_conflict_do_update(index_elements=["database"], set_=vars(file)))

    def move_synced_file(self, database: str, file: SyncedFile) -> None:
        """Names another copy of the synced text. It does nothing if another text has been synced meanwhile."""
        with self._store.write() as connection:
            connection.execute(update(_files).filter_by(database=database, text=file.text).values(place=file.place))

    def _newest(self, database: str, limit: int, *conditions: ColumnElement[bool]) -> list[Revision]:
        query = select(_table).where(_table.c.database == database, *conditions)
        with self._store.read() as connection:
            rows = connection.execute(query.order_by(_table.c.number.desc()).limit(limit))
            return [Revision(**row) for row in rows.mappings()]
