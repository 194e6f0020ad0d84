"""One request's record: who asks, under which policy, and what the guard said. Replies and audit both read it."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from assistant.identity import Caller
from assistant.messages import ColumnListing, Reply, RequestScope, TableListing
from assistant.service.database import ActivePolicy, LiveDatabase
from assistant.state import AuditRecord
from policy import Clearance, Verdict
from policy.catalog import fold
from policy.verdict import Reference

if TYPE_CHECKING:
    from assistant.harness import Answer


_AUDITED_CHARS = 100_000
_GOOD = ("answered", "allowed")


@dataclass(frozen=True)
class RequestContext:
    """A caller's clearance under one revision of the policy."""

    caller: Caller
    scope: RequestScope
    live: LiveDatabase
    in_force: ActivePolicy
    clearance: Clearance


@dataclass(frozen=True)
class Decision:
    cleared: RequestContext
    action: str
    outcome: str
    reason: str | None = None
    message: str = ""
    verdict: Verdict | None = None
    statement: str = ""  # as the caller sent it, or as the model drafted it
    question: str = ""
    release: str | None = None
    readings: tuple[str, ...] = ()
    verified: str | None = None
    detail: Mapping[str, Any] = field(default_factory=dict)
    drafted: "Answer | None" = None  # what the harness proposed
    request_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def on_statement(cls, cleared: RequestContext, action: str, statement: str, verdict: Verdict) -> "Decision":
        return cls(cleared, action, verdict.outcome, verdict.reason, verdict.message, verdict, statement)

    @property
    def allowed(self) -> Verdict | None:
        """The verdict, if its SQL may be shown and run."""
        return self.verdict if self.verdict and self.verdict.allowed and self.outcome in _GOOD else None

    def record(self) -> AuditRecord:
        cleared, verdict = self.cleared, self.verdict or Verdict("invalid")
        return AuditRecord(
            request_id=self.request_id,
            action=self.action,
            caller=cleared.caller.name,
            database=cleared.live.name,
            roles=tuple(cleared.clearance.roles),
            attributes=dict(cleared.clearance.attributes),
            question=self.question,
            query=self.statement[:_AUDITED_CHARS],
            outcome=self.outcome,
            reason=self.reason or "",
            reads=tuple(verdict.reads),
            withheld=tuple(verdict.withheld),
            rules=tuple(verdict.rules),
            revision=cleared.in_force.revision,
            release=self.release or "",
            detail=dict(self.detail),
        )

    def reply(self) -> Reply:
        allowed = self.allowed
        # Filters and masks are the policy's own text, which only those who run SQL themselves need to see.
        shows_sql = allowed and (self.cleared.caller.runs_sql or not (allowed.filtered or allowed.masked))
        return Reply(
            outcome=self.outcome,
            reason=self.reason,
            message=self.message,
            query=allowed.query if allowed else None,
            sql=allowed.sql if allowed and shows_sql else None,
            dialect=self.cleared.live.database.dialect,
            withheld=self.verdict.withheld if self.verdict else [],
            filtered=allowed.filtered if allowed else [],
            masked=allowed.masked if allowed else [],
            request_id=self.request_id,
            policy_revision=self.cleared.in_force.revision or None,
            release=self.release,
            readings=self.readings,
            verified=self.verified,
        )


@dataclass(frozen=True)
class Trial:
    """A request with the work behind it, for an admin."""

    decision: Decision
    reply: Reply
    references: Sequence[Reference]  # to what is withheld, in `decision.statement`


def list_tables(clearance: Clearance, descriptions: Mapping[str, str]) -> list[TableListing]:
    """`descriptions`, from the notes, take precedence over the database's comments."""
    catalog = clearance.catalog
    described = {fold(name): text for name, text in descriptions.items() if not clearance.conceals(text)}
    listings = []
    for table in filter(clearance.can_read, catalog.tables):
        access = clearance.access(table)
        columns = [
            ColumnListing(
                column.name,
                column.type,
                described.get(fold(catalog.label(table, column.name)), column.comment),
                access.is_masked(column.name),
            )
            for column in table.columns
            if clearance.can_read(table, column.name)
        ]
        label = catalog.label(table)
        filtered = access.is_filtered(column.name for column in columns)
        listings.append(TableListing(label, described.get(fold(label), table.comment), columns, filtered))
    return listings
