"""The audit log: every decision and every admin action, and never a result row."""

import asyncio
import csv
import json
import re
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, TextIO

from sqlalchemy import ColumnElement, Connection, Text, delete, func, insert, literal, or_, select

from assistant.state import tables
from assistant.state.store import Store

PRUNE_BATCH = 5000

_table = tables.audit

OUTCOMES = (
    *("answered", "allowed", "denied", "forbidden", "invalid", "unclear", "unanswerable", "cancelled"),
    *("done", "rejected", "unchanged", "valid", "failed"),
)

COLUMNS = (
    *("id", "time", "request_id", "action", "caller", "database", "roles", "attributes", "question", "query"),
    *("outcome", "reason", "reads", "withheld", "rules", "revision", "release", "detail"),
)

# A spreadsheet may read anything else as a formula, a number, a date or a truth value.
_PLAINLY_TEXT = re.compile(
    r"""
      (?!(?i:true|false)\s*\Z) [^\W\d_]   # a word
    | [\[{] | \Z                          # JSON, or nothing
    | \d{4}-\d\d-\d\dT                    # an ISO time
    | (?=[0-9a-f]{12,}\Z) [0-9e]*[a-df]   # an id that is no number
    """,
    re.VERBOSE,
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


@dataclass(frozen=True)
class AuditFilter:
    """A record must match every field that is set."""

    caller: str = ""
    role: str = ""
    column: str = ""
    """Read or withheld: `table.column`, or a table for any of its columns."""
    outcome: str = ""
    action: str = ""
    """One, or several with commas between."""
    database: str = ""
    request_id: str = ""
    text: str = ""
    """A part of the question or the query."""
    since: datetime | None = None
    until: datetime | None = None


def write_records(connection: Connection, *records: AuditRecord) -> None:
    """Writes in the caller's transaction, so that a change and its record stand or fall together."""
    rows = [vars(record).copy() for record in records]
    for row in rows:
        del row["id"]
    connection.execute(insert(_table), rows)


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
        query = select(_table).where(*self._conditions(wanted)).order_by(_table.c.id.desc()).limit(limit)
        if before:
            query = query.where(_table.c.id < before)
        with self._store.read() as connection:
            return [AuditRecord(**row) for row in connection.execute(query).mappings()]

    def withheld(self, wanted: AuditFilter, *, records: int) -> Counter[str]:
        """How often each name was withheld, in the newest refusals that match. An admin's trials do not count."""
        refusals = (_table.c.withheld != [], _table.c.action != "try", *self._conditions(wanted))
        query = select(_table.c.withheld).where(*refusals).order_by(_table.c.id.desc()).limit(records)
        with self._store.read() as connection:
            return Counter(name for names in connection.scalars(query) for name in names)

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

    def _conditions(self, wanted: AuditFilter) -> list[ColumnElement[bool]]:
        columns = _table.c
        position = func.instr if self._store.is_sqlite else func.strpos

        def lists(column: ColumnElement[Any], json: str) -> ColumnElement[bool]:
            return position(column, literal(json, Text)) > 0

        exact = ("caller", "outcome", "database", "request_id")
        conditions = [columns[name] == value for name in exact if (value := getattr(wanted, name))]
        if wanted.action:
            conditions.append(columns.action.in_(wanted.action.split(",")))
        if wanted.role:
            conditions.append(lists(columns.roles, tables.to_json(wanted.role)))
        if wanted.column:
            itself = tables.to_json(wanted.column)
            forms = (itself, itself.removesuffix('"') + ".")
            conditions.append(or_(*(lists(columns[name], form) for name in ("reads", "withheld") for form in forms)))
        if wanted.text:
            part = func.lower(literal(wanted.text, tables.AnyText))
            conditions.append(or_(*(position(func.lower(columns[name]), part) > 0 for name in ("question", "query"))))
        if wanted.since:
            conditions.append(columns.time >= wanted.since)
        if wanted.until:
            conditions.append(columns.time < wanted.until)
        return conditions


def write_json_lines(records: Iterable[Mapping[str, Any]], out: TextIO) -> None:
    out.writelines(json.dumps({column: record[column] for column in COLUMNS}, default=str) + "\n" for record in records)


def write_csv(records: Iterable[Mapping[str, Any]], out: TextIO) -> None:
    out.write("\ufeff")  # Without it, Excel does not read UTF-8.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    writer.writerows([_cell(record[column]) for column in COLUMNS] for record in records)


def _cell(value: Any) -> str | int:
    if isinstance(value, int):
        return value
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    text = "".join(c if c.isprintable() or c.isspace() else c.encode("unicode_escape").decode() for c in text)
    return text if _PLAINLY_TEXT.match(text) else f"'{text}"
