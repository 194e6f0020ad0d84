"""Which questions wait for an admin's review, and in which order."""

from collections.abc import Collection, Iterator
from typing import Literal

from assistant.harness import Notes
from assistant.state import AuditFilter, AuditRecord, State
from assistant.state.review import ReviewAnswer, ReviewQuestion, conversation_id

_RECENT_RECORDS = 2000
# Not `denied`: a refusal that is right has no rows to compare, and could only ever count against a challenger.
_OUTCOMES = ("answered", "unclear", "unanswerable")


def review_questions(state: State, database: str, notes: Notes, roles: Collection[str]) -> list[ReviewQuestion]:
    """The stored ones, and those asked lately, in the order of review. `roles` are the policy's. It blocks."""
    found = {question.id: question for question in state.review.of(database)}
    known = set(_already_cases(state, database, notes))
    for record in state.audit.search(AuditFilter(database=database, action="ask"), limit=_RECENT_RECORDS):
        if record.outcome in _OUTCOMES and (question := question_of(record, "audit")).id not in known:
            found.setdefault(question.id, question)
    return sorted((question for question in found.values() if set(question.roles) <= set(roles)), key=_place)


def question_of(record: AuditRecord, source: Literal["audit", "typed"]) -> ReviewQuestion:
    sql = record.query if record.outcome == "answered" else ""
    return ReviewQuestion(
        database=record.database,
        source=source,
        question=record.question,
        turns=tuple(record.detail.get("turns", ())),
        now=record.detail.get("now") or record.time.isoformat(),
        roles=tuple(record.roles),
        attributes=record.attributes,
        answers=(ReviewAnswer(sql, (record.release,)),),
    )


def _already_cases(state: State, database: str, notes: Notes) -> Iterator[str]:
    """Evolution has these with their answers, and may have learned them."""
    yield from (conversation_id([wording]) for verified in notes.verified for wording in verified.wordings)
    for feedback in state.feedback.in_force(database):
        if feedback.right_sql:
            yield from map(conversation_id, (feedback.questions, feedback.wording))


def _place(question: ReviewQuestion) -> tuple[bool, bool, bool, bool, str]:
    """Last by id, a hash, so that any beginning of the rest is a fair sample."""
    is_generated, is_disputed = question.source == "generated", len(question.answers) > 1
    return question.source != "typed", not question.marks, is_generated, not is_disputed, question.id
