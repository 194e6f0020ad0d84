"""What callers send and get, as plain data. The service, its fronts and the client all speak in these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any


@dataclass(frozen=True, kw_only=True)
class RequestScope:
    """Which database a request is about, and as whom."""

    database: str | None = None
    roles: Sequence[str] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Ask(RequestScope):
    question: str
    execute: bool = False
    max_rows: int | None = None
    turns: Sequence[tuple[str, str]] = ()  # earlier questions with their queries, oldest first
    now: datetime | None = None
    time_zone: str | None = None


@dataclass(frozen=True)
class Statement(RequestScope):
    sql: str
    max_rows: int | None = None


@dataclass(frozen=True)
class Feedback:
    request_id: str
    helpful: bool
    comment: str = ""
    corrected_sql: str | None = None


@dataclass(frozen=True, kw_only=True)
class Reply:
    """How a question or a check ended. assistant.proto describes each field."""

    outcome: str
    reason: str | None = None
    message: str = ""
    query: str | None = None
    sql: str | None = None
    dialect: str
    withheld: Sequence[str] = ()
    filtered: Sequence[str] = ()
    masked: Sequence[str] = ()
    columns: Sequence[str] = ()
    rows: Sequence[tuple[Any, ...]] = ()
    truncated: bool = False
    request_id: str
    policy_revision: int | None = None  # None when a local command read the policy file
    release: str | None = None
    readings: Sequence[str] = ()
    verified: str | None = None
    explanation: str | None = None
    reading_explanations: Sequence[str] = ()
    options: Sequence[str] = ()
    assumptions: Sequence[str] = ()
    confidence: float | None = None
    calibrated: bool = False

    @property
    def ok(self) -> bool:
        return self.outcome in ("answered", "allowed")


def joined(batches: Sequence[Reply]) -> Reply:
    """The streamed replies to one statement, as one."""
    return replace(batches[-1], rows=[row for batch in batches for row in batch.rows])


@dataclass(frozen=True)
class ColumnListing:
    name: str
    type: str
    description: str
    masked: bool


@dataclass(frozen=True)
class TableListing:
    name: str
    description: str
    columns: Sequence[ColumnListing]
    filtered: bool


@dataclass(frozen=True)
class Schema:
    """What one caller may read."""

    dialect: str
    tables: Sequence[TableListing]
    request_id: str
    policy_revision: int | None
