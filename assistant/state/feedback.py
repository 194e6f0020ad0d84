"""What callers say about their answers. Nothing here is used until an admin accepts it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, func, literal, select, update

from assistant.errors import BadRequest, Conflict, NotFound
from assistant.state import tables
from assistant.state.audit import AuditFilter, AuditLog, AuditRecord, write_records
from assistant.state.store import Store, changes

FeedbackStatus = Literal["pending", "accepted", "rejected"]

_table = tables.feedback


@dataclass(frozen=True)
class FeedbackRecord:
    """It holds a copy of what it is about, and so outlasts the audit log's retention."""

    id: int
    time: datetime
    request_id: str
    caller: str
    database: str
    roles: Sequence[str]
    attributes: Mapping[str, Any]
    question: str
    query: str
    helpful: bool
    comment: str
    correction: str
    status: FeedbackStatus
    reviewer: str
    turns: Sequence[Mapping[str, str]]
    """The earlier turns, oldest first, each with its `question` and `query`."""
    now: str
    """The asker's own time, in ISO form with its offset. Empty where an earlier rolesql did not record it."""
    revision: int
    """Of the policy that the question was asked under."""
    wording: Sequence[str]
    """Each of `questions` in the words that an admin has passed for every role. Empty until one has."""
    passed_by: str

    @property
    def questions(self) -> list[str]:
        """Those of the turns, and then the one that it is about."""
        return [*(turn["question"] for turn in self.turns), self.question]

    @property
    def asked_at(self) -> datetime | None:
        return datetime.fromisoformat(self.now) if self.now else None

    @property
    def right_sql(self) -> str:
        """What it says that the answer should be. Empty when it says only that the answer was wrong."""
        return self.correction or (self.query if self.helpful else "")

    @property
    def topic(self) -> tuple[str, ...]:
        """Of several with the same one, the newest that is accepted counts."""
        return self.question.lower(), tables.to_json([self.turns, self.attributes]), *self.roles


class FeedbackQueue:
    def __init__(self, store: Store, audit: AuditLog) -> None:
        self._store = store
        self._audit = audit

    def asked_question(self, request_id: str, caller: str) -> AuditRecord:
        """The question that this caller asked under this id. Another caller's looks the same as none."""
        if not request_id:
            raise BadRequest("Feedback needs the `request_id` of the answer that it is about.")
        if found := self._audit.search(AuditFilter(request_id=request_id, caller=caller, action="ask"), limit=1):
            return found[0]
        raise NotFound("You asked no question with this `request_id`, or its record has passed the retention period.")

    def add(self, asked: AuditRecord, *, helpful: bool, comment: str = "", correction: str = "") -> FeedbackRecord:
        """Replaces earlier feedback on the same answer, unless that has been reviewed."""
        copied = ("request_id", "caller", "database", "roles", "attributes", "question", "query", "revision")
        values = {name: getattr(asked, name) for name in copied}
        values |= {"helpful": helpful, "comment": comment, "correction": correction}
        values |= {"turns": asked.detail.get("turns", []), "now": asked.detail.get("now", "")}
        waiting = (_table.c.request_id == asked.request_id) & (_table.c.status == "pending")
        new = self._store.upsert(_table).values(**values, time=datetime.now(UTC), status="pending", reviewer="")
        with self._store.write() as connection:
            # The replacement gets a new id, so that an admin never accepts a text other than the one they read.
            connection.execute(_table.delete().where(waiting))
            if not changes(connection, new.on_conflict_do_nothing()):
                raise Conflict("This answer already has feedback that can no longer be replaced.")
            feedback = _select_one(connection, waiting)
            write_records(connection, _audit_record("feedback.send", feedback.caller, feedback))
        return feedback

    def get(self, feedback_id: int) -> FeedbackRecord:
        with self._store.read() as connection:
            row = connection.execute(select(_table).where(_has_id(feedback_id))).mappings().first()
        if row is None:
            raise NotFound(f"There is no feedback {feedback_id}; its sender may have replaced it. List them again.")
        return FeedbackRecord(**row)

    def search(
        self, *, database: str = "", status: str = "", limit: int = 100, before: int = 0
    ) -> list[FeedbackRecord]:
        """Newest first. For the next page, pass the last one's id as `before`."""
        query = select(_table).order_by(_table.c.id.desc()).limit(limit)
        if database:
            query = query.where(_table.c.database == database)
        if status:
            query = query.where(_table.c.status == status)
        if before:
            query = query.where(_table.c.id < before)
        with self._store.read() as connection:
            return [FeedbackRecord(**row) for row in connection.execute(query).mappings()]

    def verified(
        self,
        database: str,
        question: str,
        roles: Sequence[str],
        attributes: Mapping[str, Any],
        turns: Sequence[Mapping[str, str]] = (),
    ) -> FeedbackRecord | None:
        """The newest accepted feedback on this question, after these turns.

        Only for those who act as its sender did, since it may hold values that others cannot read.
        """
        query = select(_table).filter_by(database=database, status="accepted", roles=roles, attributes=attributes)
        query = query.filter_by(turns=turns)
        same = func.lower(_table.c.question) == func.lower(literal(question, tables.AnyText))
        with self._store.read() as connection:
            row = connection.execute(query.where(same).order_by(_table.c.id.desc()).limit(1)).mappings().first()
        return FeedbackRecord(**row) if row else None

    def review(self, feedback_id: int, reviewer: str, *, accept: bool, correction: str = "") -> FeedbackRecord:
        """`correction` takes the place of the sender's."""
        change = update(_table).where(_has_id(feedback_id), _table.c.status == "pending")
        change = change.values(status="accepted" if accept else "rejected", reviewer=reviewer)
        if correction:
            change = change.values(correction=correction)
        with self._store.write() as connection:
            if changes(connection, change):
                feedback = _select_one(connection, _has_id(feedback_id))
                write_records(
                    connection, _audit_record("feedback.accept" if accept else "feedback.reject", reviewer, feedback)
                )
                return feedback
        earlier = self.get(feedback_id)
        raise Conflict(f"Feedback {feedback_id} was already {earlier.status} by {earlier.reviewer}.")

    def pass_wording(self, feedback_id: int, admin: str, wording: Sequence[str]) -> FeedbackRecord:
        """Lets accepted feedback enter a release in these words. Passing again replaces them."""
        change = update(_table).where(_has_id(feedback_id), _table.c.status == "accepted")
        with self._store.write() as connection:
            if changes(connection, change.values(wording=wording, passed_by=admin)):
                feedback = _select_one(connection, _has_id(feedback_id))
                write_records(connection, _audit_record("feedback.pass", admin, feedback, wording=wording))
                return feedback
        status = self.get(feedback_id).status
        raise Conflict(f"Feedback {feedback_id} is {status}. Only accepted feedback can have its wording passed.")


def _select_one(connection: Connection, condition: ColumnElement[bool]) -> FeedbackRecord:
    return FeedbackRecord(**connection.execute(select(_table).where(condition)).mappings().one())


def _has_id(feedback_id: int) -> ColumnElement[bool]:
    return _table.c.id == min(feedback_id, 2**63 - 1)  # The drivers fail on a larger number.


def _audit_record(action: str, caller: str, feedback: FeedbackRecord, **more: object) -> AuditRecord:
    detail = {"feedback": feedback.id, "about": feedback.request_id, "helpful": feedback.helpful, **more}
    return AuditRecord(action, caller, database=feedback.database, query=feedback.correction, detail=detail)
