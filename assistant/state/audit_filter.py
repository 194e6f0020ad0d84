"""Which audit records are wanted, as SQL. Lists and counts use the same conditions, so they agree."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Text, case, func, literal, or_, select, type_coerce

from assistant.errors import BadRequest
from assistant.state import tables

RESULTS = ("answered", "wrong", "refused", "unsure", "unanswered", "failed")
"""What became of a question in the end, which later feedback or a failed run of its SQL can change."""

_audit, _feedback, _runs = tables.audit.c, tables.feedback.c, tables.audit.alias("runs").c


@dataclass(frozen=True)
class AuditFilter:
    """A record must match every field that is set. Letter case is ignored."""

    caller: str = ""
    role: str = ""
    column: str = ""
    """Refused, or read by a statement that was allowed: a column, a table, or `table.column`."""
    withheld: str = ""
    """Refused, under this whole name."""
    outcome: str = ""
    action: str = ""
    """One, or several with commas between."""
    result: str = ""
    """Likewise, of RESULTS."""
    database: str = ""
    request_id: str = ""
    text: str = ""
    """A part of the question or the query."""
    question: str = ""
    """The whole question."""
    since: datetime | None = None
    until: datetime | None = None


def result(since: datetime | None) -> ColumnElement[str]:
    """Which of RESULTS a record from `since` on has. It is empty unless the record is of a question."""
    marked_wrong = select(_feedback.request_id).where(~_feedback.helpful, _feedback.status != "rejected")
    failed = select(_runs.request_id).where(_runs.outcome == "failed", *([_runs.time >= since] if since else []))
    return case(
        (_audit.action != "ask", ""),
        (_audit.request_id.in_(marked_wrong), "wrong"),
        (_audit.outcome.in_(("denied", "forbidden")), "refused"),
        (_audit.reason == "unsure", "unsure"),
        (_audit.outcome.in_(("unclear", "unanswerable")), "unanswered"),
        ((_audit.outcome != "answered") | _audit.request_id.in_(failed), "failed"),
        else_="answered",
    )


def conditions(wanted: AuditFilter, *, is_sqlite: bool) -> list[ColumnElement[bool]]:
    position = func.instr if is_sqlite else func.strpos

    def contains(
        column: ColumnElement[Any], text: str, stored: Callable[[str], str] = tables.escape, edge: str = ""
    ) -> ColumnElement[bool]:
        """`stored` gives a text as the column holds it, and `edge` must stand on both sides of it."""
        column = type_coerce(column, Text)
        if all(char.isascii() or char.lower() == char.upper() for char in text):
            return position(func.lower(column), func.lower(literal(edge + stored(text) + edge, Text))) > 0
        # Far slower, but SQL's lower() knows other letters neither on SQLite nor in escaped JSON.
        letters = ("|".join(re.escape(stored(form)) for form in {char, char.lower(), char.upper()}) for char in text)
        return column.regexp_match(re.escape(edge) + "".join(f"(?:{forms})" for forms in letters) + re.escape(edge))

    def equals(column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
        return (func.length(column) == len(tables.escape(text))) & contains(column, text)

    def has_name_part(column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
        """With its quotes as dots, a list has a dot on both sides of each part of each name."""
        dotted = func.replace(type_coerce(column, Text), '"', ".")
        return contains(dotted, text, lambda part: _in_json(part).replace('"', "."), ".")

    whole = ("caller", "outcome", "database", "question")
    found = [equals(_audit[name], value) for name in whole if (value := getattr(wanted, name))]
    if wanted.request_id:
        found.append(_audit.request_id.in_((wanted.request_id, wanted.request_id.lower())))  # by its index
    if wanted.action:
        found.append(_audit.action.in_(wanted.action.lower().split(",")))
    if wanted.result:
        if not set(results := wanted.result.lower().split(",")) <= set(RESULTS):
            raise BadRequest(f"There is no result {wanted.result[:80]!r}. The results are: {', '.join(RESULTS)}.")
        found.append(result(wanted.since).in_(results))
    if wanted.role:
        found.append(contains(_audit.roles, wanted.role, _in_json, '"'))
    if wanted.withheld:
        found.append(contains(_audit.withheld, wanted.withheld, _in_json, '"'))
    if wanted.column:
        # A refused statement's `reads` also has the columns that its caller holds.
        was_allowed = _audit.outcome.not_in(("denied", "invalid", "unanswerable"))
        was_read = was_allowed & has_name_part(_audit.reads, wanted.column)
        found.append(has_name_part(_audit.withheld, wanted.column) | was_read)
    if wanted.text:
        found.append(or_(contains(_audit.question, wanted.text), contains(_audit.query, wanted.text)))
    if wanted.since:
        found.append(_audit.time >= wanted.since)
    if wanted.until:
        found.append(_audit.time < wanted.until)
    return found


def _in_json(text: str) -> str:
    return tables.to_json(text)[1:-1]
