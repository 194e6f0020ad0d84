"""Turns what a caller sent into what the harness takes: a checked question, and the notes that apply to it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from assistant.config import Limits
from assistant.errors import BadRequest
from assistant.harness import Notes, Question, Turn
from assistant.harness.dates import validity_period
from assistant.harness.notes import AcceptedExample
from assistant.messages import Ask
from assistant.service.corrections import notes_in_force
from assistant.service.request import RequestContext
from assistant.state import FeedbackRecord, State
from assistant.text import wording

_QUERY_CHARS = 20_000

_validity_period = lru_cache(16384)(validity_period)


def read_question(ask: Ask, limits: Limits, default_zone: str) -> Question:
    if not ask.question.strip():
        raise BadRequest('The question is empty. Ask something, such as "How many customers do we have?"')
    if len(ask.turns) > limits.turns:
        raise BadRequest(f"There are {len(ask.turns)} earlier turns. Send only the last {limits.turns}.")
    _check_text("The question", ask.question, limits.question_chars)
    for question, query in ask.turns:
        _check_text("An earlier question", question, limits.question_chars)
        _check_text("An earlier query", query, _QUERY_CHARS)
    turns = tuple(Turn(question, query) for question, query in ask.turns)
    return Question(ask.question.strip(), _local_time(ask.now, ask.time_zone or default_zone), turns)


def notes_for(question: Question, context: RequestContext, state: State) -> Notes:
    """The database's notes, with the accepted feedback that may answer this question or be an example. This blocks."""
    notes = notes_in_force(context.live, state)
    accepted = list(_accepted(question, context, state.feedback.in_force(context.live.name)))
    return notes.with_accepted(accepted) if accepted else notes


def _accepted(question: Question, context: RequestContext, in_force: list[FeedbackRecord]) -> Iterator[AcceptedExample]:
    """Feedback sent with the asker's own roles and attributes comes first, and then the newest."""
    clearance, turns = context.clearance, list(map(asdict, question.turns))
    asked, roles, attributes = wording(question.text), set(clearance.roles), clearance.attributes

    def is_own(feedback: FeedbackRecord) -> bool:
        return set(feedback.roles) == roles and feedback.attributes == attributes

    complaints: defaultdict[str, list[FeedbackRecord]] = defaultdict(list)
    own: set[str] = set()
    for feedback in sorted(in_force, key=lambda feedback: not is_own(feedback)):
        sent, passed = wording(feedback.question), feedback.wording[-1] if feedback.wording else ""
        is_asked = asked in (sent, wording(passed)) and list(feedback.turns) == turns
        if sent in own or (feedback.turns and not is_asked):  # a follow-up means nothing on its own
            continue
        if not feedback.right_sql:
            complaints[sent].append(feedback)
            continue
        if is_own(feedback) and list(feedback.turns) == turns:
            own.add(sent)
        elif any(complaint.withdraws(feedback) for complaint in complaints[sent]):
            continue
        if _holds_at(question.now, feedback, clearance.catalog.dialect):
            has_rights = (
                feedback.caller == context.caller.name or 0 < feedback.revision == context.active_policy.revision
            )
            yield AcceptedExample(
                question=feedback.question,
                sql=feedback.right_sql,
                is_asked=is_asked,
                has_same_roles=set(feedback.roles) == roles,
                other_attributes={n: value for n, value in feedback.attributes.items() if attributes.get(n) != value},
                is_own=is_own(feedback),
                is_cleared=is_own(feedback) and has_rights,
                passed_question=passed,
            )


def _holds_at(now: datetime, feedback: FeedbackRecord, dialect: str) -> bool:
    then = feedback.asked_at
    lasts = _validity_period("\n".join(feedback.questions), feedback.right_sql, dialect, then or feedback.time)
    if lasts == "lasting" or then is None:
        return lasts == "lasting"
    return then.utcoffset() == now.utcoffset() and (then.date() == now.date() if lasts == "day" else then == now)


def _check_text(what: str, text: str, most: int) -> None:
    if len(text) > most:
        raise BadRequest(f"{what} has {len(text):,} characters, and the limit is {most:,}. Shorten it.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadRequest(f"{what} is not valid Unicode. Send it as UTF-8.") from None


def _local_time(now: datetime | None, zone_name: str) -> datetime:
    try:
        zone = ZoneInfo(zone_name)
    except (KeyError, ValueError, OSError):
        raise BadRequest(f"{zone_name[:80]!r} is not a time zone. Use an IANA name such as Asia/Seoul.") from None
    if now and not 1000 <= now.year <= 9000:
        raise BadRequest(f"`now` is in the year {now.year}. Leave it out to use the server's clock.")
    return (now or datetime.now(UTC)).astimezone(zone)
