"""Questions whose answers admins judge, for the gate to test on. No prompt and no training reads them."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, select, update

from assistant.errors import Conflict
from assistant.state import tables
from assistant.state.audit import AuditRecord, write_records
from assistant.state.store import Store, changes
from assistant.text import wording

FEWEST, MOST = 60, 100
"""The questions that the gate waits for, when only synthetic ones have shown a gain. It asks for no more or fewer."""

MarkKind = Literal["right", "wrong", "corrected", "unanswerable", "skipped"]
GateUse = Literal["", "spent", "unusable"]

_table, _targets = tables.review_questions, tables.review_targets


@dataclass(frozen=True)
class ReviewAnswer:
    sql: str
    """Empty where the release gave no answer."""
    releases: tuple[str, ...] = ()
    """Those that are known to give these rows."""


@dataclass(frozen=True)
class Mark:
    kind: MarkKind
    reviewer: str
    sql: str = ""
    """The right one, if this mark says which that is."""
    time: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True, kw_only=True)
class ReviewQuestion:
    """It holds a copy of what was asked, and so outlasts the audit log's retention."""

    database: str
    source: Literal["audit", "typed", "generated"]
    question: str
    turns: tuple[Mapping[str, str], ...] = ()
    now: str
    """The asker's own time, in ISO form with its offset."""
    roles: tuple[str, ...]
    attributes: Mapping[str, Any]
    answers: tuple[ReviewAnswer, ...]
    """No two give the same rows. Evolution adds all but the first."""
    marks: tuple[Mark, ...] = ()
    """One for each of `judgeable` in turn, for as long as they are wrong."""
    gate: GateUse = ""
    """Whether a test has used it, or the gate cannot. Evolution sets it."""
    changed_at: datetime | None = None
    """When an admin last marked it, or undid that."""
    version: int = 0
    """0 until it is stored."""

    @property
    def id(self) -> str:
        """Equal for one conversation in the same words, whoever holds it."""
        return conversation_id([*(turn["question"] for turn in self.turns), self.question])

    @property
    def judgeable(self) -> tuple[ReviewAnswer, ...]:
        """Once the first is wrong, the question has an answer, so giving none is wrong too."""
        return self.answers[0], *(answer for answer in self.answers[1:] if answer.sql)

    @property
    def verdict(self) -> MarkKind | None:
        return self.marks[-1].kind if self.marks else None

    @property
    def unjudged(self) -> tuple[ReviewAnswer, ...]:
        return self.judgeable[len(self.marks) :] if self.verdict in (None, "wrong") and not self.gate else ()

    @property
    def is_settled(self) -> bool:
        """Its right answer is known, so any release can be scored on it."""
        return self.verdict in ("right", "corrected", "unanswerable")

    @property
    def is_open(self) -> bool:
        """A real question to which only wrong answers are known."""
        return self.verdict == "wrong" and self.source != "generated" and not self.gate


_QUESTION = TypeAdapter(ReviewQuestion)


def conversation_id(questions: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(list(map(wording, questions))).encode()).hexdigest()[:16]


def counted_for_gate(questions: Iterable[ReviewQuestion]) -> int:
    """Generated ones count only up to the number of real ones, so that they never decide alone."""
    usable = [question for question in questions if question.is_open or (question.is_settled and not question.gate)]
    real = sum(question.source != "generated" for question in usable)
    return min(len(usable), 2 * real)


class ReviewStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def of(self, database: str) -> list[ReviewQuestion]:
        """By id, which is no order of time, caller or result."""
        with self._store.read() as connection:
            rows = connection.execute(select(_table).filter_by(database=database).order_by(_table.c.id))
            return [_QUESTION.validate_python(dict(row)) for row in rows.mappings()]

    def offer(self, question: ReviewQuestion) -> bool:
        """Stores a new question, or more answers to one that was read. False if it has changed since."""
        with self._store.write() as connection:
            return self._write(connection, question)

    def mark(self, question: ReviewQuestion, mark: Mark) -> None:
        marked = replace(question, marks=(*question.marks, mark))
        self._change(marked, "review.mark", mark.reviewer, mark.kind, mark.sql or question.unjudged[0].sql)

    def undo(self, question: ReviewQuestion, admin: str) -> None:
        """Takes its last mark back."""
        unmarked = replace(question, marks=question.marks[:-1], gate="")
        self._change(unmarked, "review.undo", admin, question.marks[-1].kind, question.marks[-1].sql)

    def withdraw(self, database: str, ids: Collection[str]) -> None:
        """Deletes those of them that nobody has marked."""
        with self._store.write() as connection:
            connection.execute(delete(_table).filter_by(database=database, marks=[]).where(_table.c.id.in_(ids)))

    def set_use(self, database: str, ids: Collection[str], use: GateUse) -> None:
        change = update(_table).filter_by(database=database).where(_table.c.id.in_(ids))
        with self._store.write() as connection:
            connection.execute(change.values(gate=use, version=_table.c.version + 1))

    def target(self, database: str) -> int:
        """How many reviewed questions the gate's next test wants."""
        with self._store.read() as connection:
            questions = connection.scalar(select(_targets.c.questions).filter_by(database=database))
        return FEWEST if questions is None else int(questions)

    def set_target(self, database: str, questions: int) -> None:
        row = self._store.upsert(_targets).values(database=database, questions=questions)
        with self._store.write() as connection:
            connection.execute(row.on_conflict_do_update(index_elements=["database"], set_={"questions": questions}))

    def _change(self, question: ReviewQuestion, action: str, admin: str, kind: MarkKind, sql: str) -> None:
        record = AuditRecord(
            action,
            admin,
            database=question.database,
            roles=question.roles,
            question=question.question,
            query=sql,
            detail={"mark": kind, "source": question.source},
        )
        with self._store.write() as connection:
            if not self._write(connection, replace(question, changed_at=datetime.now(UTC))):
                raise Conflict("That question changed while you read it, so nothing was saved.")
            write_records(connection, record)

    def _write(self, connection: Connection, question: ReviewQuestion) -> bool:
        values = asdict(question) | {"id": question.id, "version": question.version + 1}
        if not question.version:
            return changes(connection, self._store.upsert(_table).values(values).on_conflict_do_nothing())
        as_read = update(_table).filter_by(database=question.database, id=question.id, version=question.version)
        return changes(connection, as_read.values(values))
