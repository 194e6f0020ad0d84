"""The audit log: every decision and every admin action, and never a result row."""

import asyncio
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Date, delete, func, insert, select

from assistant.state import tables
from assistant.state.audit_filter import AuditFilter, conditions, result
from assistant.state.store import Store

PRUNE_BATCH = 5000

_table = tables.audit
_INSERT = insert(_table)  # built once, so that no commit works out its cache key again

OUTCOMES = (
    *("answered", "allowed", "denied", "forbidden", "invalid", "unclear", "unanswerable", "cancelled"),
    *("done", "rejected", "unchanged", "valid", "failed"),
)


@dataclass(frozen=True)
class AuditRecord:
    action: str
    caller: str
    outcome: str = "done"
    request_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    database: str = ""
    roles: Sequence[str] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    question: str = ""
    query: str = ""
    reason: str = ""
    reads: Sequence[str] = ()
    withheld: Sequence[str] = ()
    rules: Sequence[str] = ()
    revision: int = 0
    """Of the policy; 0 is a policy file that the store has not recorded."""
    release: str = ""
    detail: Mapping[str, Any] = field(default_factory=dict)
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    id: int = 0
    """Given by the store."""


def write_records(connection: Connection, *records: AuditRecord) -> None:
    """Writes in the caller's transaction, so that a change and its record stand or fall together."""
    rows = [vars(record).copy() for record in records]
    for row in rows:
        del row["id"]
    connection.execute(_INSERT, rows)


class AuditLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[AuditRecord] = []
        self._next_commit: asyncio.Task[None] | None = None
        self._committing = asyncio.Lock()
        # Its own thread: slow queries that fill the default pool must not hold up every reply.
        self._thread = ThreadPoolExecutor(1, "audit")

    async def append(self, entry: AuditRecord) -> None:
        """Returns once the record is durable. Records that arrive during one commit share the next."""
        self._waiting.append(entry)
        self._next_commit = self._next_commit or asyncio.create_task(self._commit_waiting())
        await asyncio.shield(self._next_commit)  # A client that has gone still leaves its record.

    def write(self, *entries: AuditRecord) -> None:
        with self._store.write() as connection:
            write_records(connection, *entries)

    def search(self, wanted: AuditFilter, *, limit: int = 100, before: int = 0) -> list[AuditRecord]:
        """Newest first. For the next page, pass the last record's id as `before`."""
        # By time, so that one index serves the order, `since` and `until`.
        query = select(_table).where(*self._conditions(wanted)).order_by(_table.c.time.desc(), _table.c.id.desc())
        if before:
            time = select(_table.c.time).where(_table.c.id == before).correlate(None).scalar_subquery()
            query = query.where(_table.c.time <= time, (_table.c.time < time) | (_table.c.id < before))
        with self._store.read() as connection:
            return [AuditRecord(**row) for row in connection.execute(query.limit(limit)).mappings()]

    def withheld(self, wanted: AuditFilter) -> Counter[str]:
        """In how many of the matching records each name was refused."""
        counts: Counter[str] = Counter()
        for names, times in self._count(wanted, _table.c.withheld):
            counts.update(dict.fromkeys(names, times))
        return counts

    def questions(self, wanted: AuditFilter) -> Counter[str]:
        """How often each question was asked, in its commonest letter case."""
        counts: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        for question, times in self._count(wanted, _table.c.question):
            counts[spellings.setdefault(question.lower(), question)] += times
        return counts

    def results_by_day(self, wanted: AuditFilter) -> Counter[tuple[date, str]]:
        """The number of matching questions, by their day in UTC and their result."""
        in_utc = _table.c.time if self._store.is_sqlite else func.timezone("UTC", _table.c.time)
        rows = self._count(wanted, func.date(in_utc, type_=Date), result(wanted.since))
        return Counter({(day, name): times for day, name, times in rows})

    def prune(self, retention_days: int | None) -> int:
        """Deletes older records, in short transactions that let replies through, and records having done so."""
        if retention_days is None:
            return 0
        cutoff = datetime.now(UTC) - timedelta(days=retention_days)
        oldest = select(_table.c.id).where(_table.c.time < cutoff).limit(PRUNE_BATCH)
        total = 0
        while True:
            with self._store.write() as connection:
                deleted = connection.execute(delete(_table).where(_table.c.id.in_(oldest))).rowcount
                if not deleted:
                    return total
                detail = {"deleted": deleted, "before": cutoff.isoformat()}
                write_records(connection, AuditRecord("audit.prune", "rolesql", detail=detail))
            total += deleted

    def close(self) -> None:
        self._thread.shutdown()

    async def _commit_waiting(self) -> None:
        async with self._committing:
            batch, self._waiting, self._next_commit = self._waiting, [], None
            await asyncio.get_running_loop().run_in_executor(self._thread, self.write, *batch)

    def _count(self, wanted: AuditFilter, *keys: ColumnElement[Any]) -> Sequence[Sequence[Any]]:
        """Each value of the keys with its number of records, the commonest first."""
        rows = select(*(key.label(None) for key in keys)).where(*self._conditions(wanted)).subquery()
        query = select(rows, func.count()).group_by(*rows.c).order_by(func.count().desc(), *rows.c)
        with self._store.read() as connection:
            return connection.execute(query).all()

    def _conditions(self, wanted: AuditFilter) -> list[ColumnElement[bool]]:
        return conditions(wanted, is_sqlite=self._store.is_sqlite)
