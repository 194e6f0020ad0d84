"""What callers say about their answers. Nothing here is used until an admin accepts it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, bindparam, func, select, update

from assistant.errors import BadRequest, Conflict, NotFound
from assistant.state import tables
from assistant.state.audit import AuditLog, AuditRecord, write_records
from assistant.state.audit_filter import AuditFilter
from assistant.state.store import Store, changes
from assistant.text import wording

FeedbackStatus = Literal["pending", "accepted", "rejected"]

_table = tables.feedback
# Whatever changes an accepted entry moves the time, and one that is undone lowers the count. Every question runs it.
_STAMP = select(func.count(_table.c.id), func.max(_table.c.changed_at)).filter_by(
    database=bindparam("database"), status="accepted"
)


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
    outcome: str
    """Of the answer. Unless that is `answered`, `query` is a draft that the sender never saw."""
    reviewed_at: datetime | None
    changed_at: datetime | None
    """By an admin: a review, its undoing, or a pass."""
    sent_correction: str
    """The sender's own. A review may replace `correction`, and its undoing restores this."""

    @property
    def questions(self) -> list[str]:
        """Those of the turns, and then the one that it is about."""
        return [*(turn["question"] for turn in self.turns), self.question]

    @property
    def asked_at(self) -> datetime | None:
        return datetime.fromisoformat(self.now) if self.now else None

    @property
    def right_sql(self) -> str:
        """What it says that the answer should be. Empty when it only rates a wrong answer, or a refusal."""
        return self.correction or (self.query if self.helpful and self.outcome == "answered" else "")

    @property
    def topic(self) -> tuple[str, ...]:
        """The conversation, and as whom it was held. Of several entries with the same one, `counting` picks."""
        context = json.dumps([self.turns, self.attributes], sort_keys=True)
        return wording(self.question), context, *self.roles

    def withdraws(self, other: "FeedbackRecord") -> bool:
        """Whether it says that the other's SQL was a wrong answer, and has none to put in its place."""
        return not (self.helpful or self.correction) and self.query == other.right_sql != ""


def counting(accepted: Iterable[FeedbackRecord]) -> dict[tuple[str, ...], FeedbackRecord]:
    """For each topic, its last correction or the complaint that withdrew it. Both are in the order of acceptance."""
    found: dict[tuple[str, ...], FeedbackRecord] = {}
    for feedback in accepted:
        earlier = found.get(topic := feedback.topic)
        stands = earlier and earlier.right_sql and not feedback.withdraws(earlier)
        if feedback.right_sql or not (feedback.helpful or stands):
            found.pop(topic, None)
            found[topic] = feedback
    return found


class FeedbackQueue:
    def __init__(self, store: Store, audit: AuditLog) -> None:
        self._store = store
        self._audit = audit
        self._in_force: dict[str, tuple[object, list[FeedbackRecord]]] = {}

    def asked_question(self, request_id: str, caller: str) -> AuditRecord:
        """The question that this caller asked under this id. Another caller's looks the same as none."""
        if not request_id:
            raise BadRequest("Feedback needs the `request_id` of the answer that it is about.")
        found = self._audit.search(AuditFilter(request_id=request_id, action="ask"), limit=1)
        if found and found[0].caller == caller:  # not by the filter, which ignores letter case
            return found[0]
        raise NotFound("You asked no question with this `request_id`, or its record has passed the retention period.")

    def add(self, asked: AuditRecord, *, helpful: bool, comment: str = "", correction: str = "") -> FeedbackRecord:
        """Replaces earlier feedback on the same answer, unless that has been reviewed."""
        copied = ("request_id", "caller", "database", "roles", "attributes", "question", "query", "revision", "outcome")
        values = {name: getattr(asked, name) for name in copied}
        values |= {"helpful": helpful, "comment": comment, "correction": correction, "sent_correction": correction}
        values |= {"turns": asked.detail.get("turns", []), "now": asked.detail.get("now", "")}
        waiting = (_table.c.request_id == asked.request_id) & (_table.c.status == "pending")
        new = self._store.upsert(_table).values(**values, time=_now(), status="pending", reviewer="")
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

    def accepted(self, database: str) -> list[FeedbackRecord]:
        """In the order of acceptance."""
        query = select(_table).filter_by(database=database, status="accepted")
        with self._store.read() as connection:
            rows = connection.execute(query.order_by(_table.c.reviewed_at, _table.c.id))
            return [FeedbackRecord(**row) for row in rows.mappings()]

    def in_force(self, database: str) -> list[FeedbackRecord]:
        """The entry that counts for each topic, the last accepted first. It is the same list until one changes."""
        with self._store.read() as connection:
            stamp = connection.execute(_STAMP, {"database": database}).one()
        if self._in_force.get(database, (None,))[0] != stamp:
            self._in_force[database] = stamp, list(counting(self.accepted(database)).values())[::-1]
        return self._in_force[database][1]

    def review(self, feedback_id: int, reviewer: str, *, accept: bool, correction: str = "") -> FeedbackRecord:
        """`correction` takes the place of the sender's. An admin who repeats their own review changes nothing."""
        status = "accepted" if accept else "rejected"
        values = {"status": status, "reviewer": reviewer} | ({"correction": correction} if correction else {})
        action = "feedback.accept" if accept else "feedback.reject"
        if feedback := self._change(feedback_id, ["pending"], action, reviewer, **values, reviewed_at=_now()):
            return feedback
        earlier = self.get(feedback_id)
        if values.items() <= {name: getattr(earlier, name) for name in values}.items():
            return earlier
        raise Conflict(f"Feedback {feedback_id} was already {earlier.status} by {earlier.reviewer}. Undo that first.")

    def undo(self, feedback_id: int, admin: str) -> FeedbackRecord:
        """Makes it pending again, as it was sent: with the sender's SQL, and with no wording passed."""
        unreviewed: dict[str, object] = {"status": "pending", "reviewer": "", "reviewed_at": None}
        unreviewed |= {"wording": [], "passed_by": "", "correction": _table.c.sent_correction}
        undone = self._change(feedback_id, ["accepted", "rejected"], "feedback.undo", admin, **unreviewed)
        return undone or self.get(feedback_id)

    def pass_wording(self, feedback_id: int, admin: str, wording: Sequence[str]) -> FeedbackRecord:
        """Lets accepted feedback enter a release in these words. Passing again replaces them."""
        if feedback := self._change(
            feedback_id, ["accepted"], "feedback.pass", admin, wording=wording, passed_by=admin
        ):
            return feedback
        status = self.get(feedback_id).status
        raise Conflict(f"Feedback {feedback_id} is {status}. Only accepted feedback can have its wording passed.")

    def _change(
        self, feedback_id: int, statuses: Sequence[str], action: str, admin: str, **values: object
    ) -> FeedbackRecord | None:
        """On the record. None, and no change, unless the feedback has one of these statuses."""
        change = update(_table).where(_has_id(feedback_id), _table.c.status.in_(statuses))
        with self._store.write() as connection:
            if not changes(connection, change.values(**values, changed_at=_now())):
                return None
            feedback = _select_one(connection, _has_id(feedback_id))
            write_records(connection, _audit_record(action, admin, feedback))
        return feedback


def _now() -> datetime:
    return datetime.now(UTC)


def _select_one(connection: Connection, condition: ColumnElement[bool]) -> FeedbackRecord:
    return FeedbackRecord(**connection.execute(select(_table).where(condition)).mappings().one())


def _has_id(feedback_id: int) -> ColumnElement[bool]:
    return _table.c.id == min(feedback_id, 2**63 - 1)  # The drivers fail on a larger number.


def _audit_record(action: str, caller: str, feedback: FeedbackRecord) -> AuditRecord:
    detail = {"feedback": feedback.id, "about": feedback.request_id, "helpful": feedback.helpful}
    return AuditRecord(
        action,
        caller,
        database=feedback.database,
        question=feedback.question,
        query=feedback.right_sql,
        detail=detail | ({"wording": feedback.wording} if feedback.wording else {}),
    )
