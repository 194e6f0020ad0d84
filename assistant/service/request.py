"""What the service knows of one request: its context on the way in, and its decision on the way out."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from assistant.errors import Forbidden, RolesqlError
from assistant.identity import Caller
from assistant.messages import Ask, Reply, RequestScope, Statement
from assistant.service.active_policy import ActivePolicy
from assistant.service.database import LiveDatabase
from assistant.state import AuditRecord
from policy import Clearance, Verdict
from policy.verdict import Reference

if TYPE_CHECKING:
    from assistant.harness import Answer, Question


_AUDITED_CHARS = 100_000
_AUDITED_ROLES, _AUDITED_ROLE_CHARS = 100, 1000

Action = Literal["ask", "check", "execute", "describe", "try"]
Outcome = Literal["answered", "unclear", "unanswerable", "allowed", "invalid", "denied", "failed", "cancelled"]


@dataclass(frozen=True)
class RequestContext:
    """Who asks for what, with their clearance under one revision of the policy."""

    caller: Caller
    action: Action
    scope: RequestScope
    live: LiveDatabase
    active_policy: ActivePolicy
    clearance: Clearance


@dataclass(frozen=True)
class Decision:
    """How a request ended. Its audit record and its reply are both made from this, so they cannot disagree."""

    context: RequestContext
    outcome: Outcome
    reason: str | None = None
    message: str = ""
    verdict: Verdict | None = None
    statement: str = ""  # as the caller sent it, or as the model drafted it
    question: "Question | None" = None
    release: str | None = None
    answer: "Answer | None" = None  # what the harness proposed, which the guard may have overruled
    request_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def allowed(self) -> Verdict | None:
        """The verdict, if its SQL may be shown and run."""
        is_ok = self.outcome in ("answered", "allowed")
        return self.verdict if is_ok and self.verdict and self.verdict.allowed else None

    def interrupted(self, error: BaseException) -> "Decision":
        """For the record only, which admins alone read: its reason is the cause that the caller may not be told."""
        if not isinstance(error, Exception):
            return replace(self, outcome="cancelled", reason="The caller left, or its deadline passed.")
        cause = error.__cause__ if isinstance(error.__cause__, RolesqlError) else error
        if isinstance(cause, RolesqlError):
            return replace(self, outcome="failed", reason=cause.audit_reason)
        return replace(self, outcome="failed", reason=f"{type(cause).__name__}; the server's log has more")

    def record(self, detail: Mapping[str, object]) -> AuditRecord:
        context, verdict = self.context, self.verdict or Verdict("invalid")
        return AuditRecord(
            request_id=self.request_id,
            action=context.action,
            caller=context.caller.name,
            database=context.live.name,
            roles=tuple(context.clearance.roles),
            attributes=dict(context.clearance.attributes),
            question=self.question.text if self.question else "",
            query=self.statement[:_AUDITED_CHARS],
            outcome=self.outcome,
            reason=self.reason or "",
            reads=tuple(verdict.reads),
            withheld=tuple(verdict.withheld),
            rules=tuple(verdict.rules),
            revision=context.active_policy.revision,
            release=self.release or "",
            detail={**detail, **self._question_detail()},
        )

    def reply(self) -> Reply:
        allowed, answer = self.allowed, self._upheld
        # Filters and masks are the policy's own text, which only those who run SQL themselves need to see.
        shows_sql = allowed and (self.context.caller.runs_sql or not (allowed.filtered or allowed.masked))
        reply = Reply(
            outcome=self.outcome,
            reason=self.reason,
            message=self.message,
            query=allowed.query if allowed else None,
            sql=allowed.sql if allowed and shows_sql else None,
            dialect=self.context.live.database.dialect,
            withheld=self.verdict.withheld if self.verdict else [],
            filtered=allowed.filtered if allowed else [],
            masked=allowed.masked if allowed else [],
            request_id=self.request_id,
            policy_revision=self.context.active_policy.revision or None,
            release=self.release,
        )
        return self._explained(reply, answer) if answer else reply

    @property
    def _upheld(self) -> "Answer | None":
        """The answer, unless the guard has overruled it."""
        answer = self.answer
        return answer if answer and (answer.outcome, answer.reason) == (self.outcome, self.reason) else None

    def _explained(self, reply: Reply, answer: "Answer") -> Reply:
        from assistant.explanation import explain_query  # here, so that `rolesql check` starts without it

        catalog = self.context.clearance.catalog
        readings = answer.readings if self.outcome == "unclear" else ()
        return replace(
            reply,
            verified=answer.verified,
            explanation=explain_query(reply.query, catalog) if reply.query else None,
            readings=readings,
            reading_explanations=tuple(explain_query(query, catalog) for query in readings),
            **self._caveats(answer),
        )

    def _caveats(self, answer: "Answer") -> dict[str, Any]:
        """Those that suit the outcome, as fields of the reply. A refusal has none."""
        caveats: dict[str, Any] = {}
        if self.outcome == "answered" and answer.assumptions:
            caveats["assumptions"] = answer.assumptions
        if self.outcome == "unclear" and answer.options:
            caveats["options"] = answer.options
        if self.outcome in ("answered", "unanswerable") and answer.confidence is not None:
            caveats["confidence"] = answer.confidence
            # It was fitted on drafts that were run, and none is for a caller who reads no data.
            caveats["calibrated"] = answer.calibrated and self.context.caller.reads_data
        return caveats

    def _question_detail(self) -> dict[str, object]:
        """Its cost, its caveats, and what its meaning depends on besides its words, which feedback copies."""
        detail: dict[str, object] = {}
        if self.answer:
            detail["usage"] = asdict(self.answer.usage)
        if upheld := self._upheld:
            detail |= self._caveats(upheld)
        if self.question:
            detail["now"] = self.question.now.isoformat()
            if self.question.turns:
                detail["turns"] = list(map(asdict, self.question.turns))
        if self.answer and (skills := [step.detail for step in self.answer.trace if step.stage == "skill"]):
            detail["skills"] = skills
        return detail


def forbidden_record(
    caller: Caller, action: Action, scope: RequestScope, database: str, error: Forbidden
) -> AuditRecord:
    """With the roles and attributes that were asked for, and not given."""
    return AuditRecord(
        action,
        caller.name,
        "forbidden",
        database=database,
        roles=[role[:_AUDITED_ROLE_CHARS] for role in scope.roles[:_AUDITED_ROLES]],
        attributes=scope.attributes,
        question=scope.question[:_AUDITED_CHARS] if isinstance(scope, Ask) else "",
        query=scope.sql[:_AUDITED_CHARS] if isinstance(scope, Statement) else "",
        reason=str(error)[:_AUDITED_CHARS],
    )


@dataclass(frozen=True)
class Trial:
    """An admin's try of a request as some role, with the work behind the reply."""

    decision: Decision
    reply: Reply
    references: Sequence[Reference]  # to what is withheld, in `decision.statement`
