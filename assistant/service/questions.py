"""Turns what a caller sent into what the harness takes: a checked question, and the notes that apply to it."""

from asyncio import to_thread
from dataclasses import asdict
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from assistant.config import Limits
from assistant.errors import BadRequest
from assistant.harness import Notes, Question, Turn
from assistant.harness.dates import validity_period
from assistant.harness.notes import AcceptedExample
from assistant.messages import Ask
from assistant.service.request import RequestContext
from assistant.state import FeedbackRecord, State

_QUERY_CHARS = 20_000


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


async def notes_for(question: Question, context: RequestContext, state: State) -> Notes:
    """The database's notes. Where accepted feedback answers this very conversation, that is the verified query."""
    notes, clearance = context.live.notes(), context.clearance
    asked = context.live.name, question.text, clearance.roles, dict(clearance.attributes)
    feedback = await to_thread(state.feedback.verified, *asked, list(map(asdict, question.turns)))
    if not (feedback and feedback.right_sql and _holds_at(question.now, feedback, clearance.catalog.dialect)):
        return notes
    is_cleared = feedback.caller == context.caller.name or 0 < feedback.revision == context.active_policy.revision
    accepted = AcceptedExample(question=question.text, sql=feedback.right_sql, is_cleared=is_cleared)
    return Notes(descriptions=notes.descriptions, glossary=notes.glossary, verified=(accepted,))


def _holds_at(now: datetime, feedback: FeedbackRecord, dialect: str) -> bool:
    then = feedback.asked_at
    lasts = validity_period("\n".join(feedback.questions), feedback.right_sql, dialect, then or feedback.time)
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
