"""The state store's tables. A change here needs a migration."""

import json
import re
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

_UNSTORABLE = re.compile("[\\\\\0\ud800-\udfff]")
_ESCAPED = re.compile(r"\\u([0-9a-f]{4})")


def escape(text: str) -> str:
    return _UNSTORABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


to_json = json.JSONEncoder(default=str).encode


class AnyText(TypeDecorator[str]):
    """Any string, exactly. PostgreSQL refuses NUL and UTF-8 has no lone surrogates, so these are escaped."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and escape(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value)


class Json(TypeDecorator[Any]):
    """JSON as ASCII text, since PostgreSQL's own JSON types refuse some strings."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return to_json(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return value and json.loads(value)


class Instant(TypeDecorator[datetime]):
    """A time, kept in UTC, since SQLite drops the zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


metadata = MetaData()
_Serial = BigInteger().with_variant(Integer, "sqlite")


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


# The primary key settles a race: of two admins who both write number n + 1, one fails.
revisions = Table(
    "policy_revisions",
    metadata,
    Column("database", AnyText, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("time", Instant, nullable=False),
    *_required(AnyText, "author", "comment", "text"),
    Column("restores", Integer, nullable=False),
    Column("summary", Json, nullable=False, server_default="[]"),
)

drafts = Table(
    "policy_drafts",
    metadata,
    Column("id", AnyText, primary_key=True),
    Column("time", Instant, nullable=False),
    *_required(AnyText, "database", "author", "text", "comment"),
    Column("unmet", Json, nullable=False),
    *_required(Integer, "base", "restores"),
)

sessions = Table(
    "console_sessions",
    metadata,
    Column("digest", AnyText, primary_key=True),
    Column("expires", Instant, nullable=False),
    *_required(AnyText, "peer", "key_digest"),
    Column("claims", Json, nullable=False),
)

# The policy file as it last agreed with the store. Against this, each of the two can be seen to have changed.
policy_files = Table(
    "policy_files",
    metadata,
    Column("database", AnyText, primary_key=True),
    *_required(AnyText, "text", "place"),
)

audit = Table(
    "audit_records",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("time", Instant, nullable=False, index=True),
    Column("request_id", AnyText, nullable=False, index=True),
    *_required(AnyText, "action", "caller", "database", "outcome", "reason", "question", "query", "release"),
    Column("revision", Integer, nullable=False),
    *_required(Json, "roles", "attributes", "reads", "withheld", "rules", "detail"),
    sqlite_autoincrement=True,  # Ids are never used again, even after retention has emptied the table.
)

feedback = Table(
    "feedback",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("time", Instant, nullable=False),
    Column("request_id", AnyText, nullable=False, unique=True),
    *_required(AnyText, "caller", "database", "question", "query", "comment", "correction", "status", "reviewer"),
    *_required(Json, "roles", "attributes"),
    Column("helpful", Boolean, nullable=False),
    Column("turns", Json, nullable=False, server_default="[]"),
    Column("now", AnyText, nullable=False, server_default=""),  # ISO text, which keeps the asker's offset
    Column("revision", Integer, nullable=False, server_default="0"),
    Column("wording", Json, nullable=False, server_default="[]"),
    Column("passed_by", AnyText, nullable=False, server_default=""),
    Column("outcome", AnyText, nullable=False, server_default="answered"),
    Column("reviewed_at", Instant),
    Column("changed_at", Instant),
    Column("sent_correction", AnyText, nullable=False, server_default=""),
    sqlite_autoincrement=True,
)

releases = Table(
    "releases",
    metadata,
    Column("id", AnyText, primary_key=True),
    Column("manifest", Json, nullable=False),
)

# In pieces, since an adapter can be larger than a row should be. Releases with the same checkpoint share them.
adapter_chunks = Table(
    "adapter_chunks",
    metadata,
    Column("checkpoint", AnyText, primary_key=True),
    Column("file", AnyText, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("content", LargeBinary, nullable=False),
)

offers = Table(
    "release_offers",
    metadata,
    Column("database", AnyText, primary_key=True),
    Column("release", AnyText, ForeignKey("releases.id"), primary_key=True),
    Column("time", Instant, nullable=False),
    *_required(AnyText, "author", "comment", "approver"),
    Column("decliner", AnyText, nullable=False, server_default=""),
    Column("comparison", Json, nullable=False, server_default="null"),
)

# A database's newest row is in force. No release means the one in rolesql.yaml.
switches = Table(
    "release_switches",
    metadata,
    Column("database", AnyText, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("release", AnyText, ForeignKey("releases.id")),
    Column("rolls_back_to", Integer, nullable=False),
)

replicas = Table(
    "replicas",
    metadata,
    Column("name", AnyText, primary_key=True),
    Column("database", AnyText, primary_key=True),
    Column("time", Instant, nullable=False),
    *_required(AnyText, "serving", "failed", "error"),
)

evolution_reports = Table(
    "evolution_reports",
    metadata,
    Column("database", AnyText, primary_key=True),
    Column("run", AnyText, primary_key=True),
    Column("time", Instant, nullable=False),
    *_required(AnyText, "summary", "release", "html"),
)

corrections = Table(
    "corrections",
    metadata,
    *(Column(name, AnyText, primary_key=True) for name in ("database", "kind", "subject")),
    Column("text", AnyText, nullable=False),
)

review_questions = Table(
    "review_questions",
    metadata,
    *(Column(name, AnyText, primary_key=True) for name in ("database", "id")),
    Column("version", Integer, nullable=False),
    Column("changed_at", Instant),
    *_required(AnyText, "source", "question", "now", "gate"),
    *_required(Json, "turns", "roles", "attributes", "answers", "marks"),
)

review_targets = Table(
    "review_targets",
    metadata,
    Column("database", AnyText, primary_key=True),
    Column("questions", Integer, nullable=False),
)

note_proposals = Table(
    "note_proposals",
    metadata,
    *(Column(name, AnyText, primary_key=True) for name in ("database", "kind", "subject")),
    *_required(AnyText, "text", "reason", "status", "reviewer", "replaced"),
)
