"""Requests."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any

from google.protobuf.struct_pb2 import ListValue, Value

from assistant.errors import BadRequest
from assistant.messages import Ask, Feedback, Scope, Statement
from assistant.v1 import assistant_pb2 as pb

_EXACT_IN_A_DOUBLE = 2**53
_Scoped = pb.AskRequest | pb.StreamAskRequest | pb.CheckRequest | pb.ExecuteRequest | pb.DescribeSchemaRequest


def scope_fields(scope: Scope) -> dict[str, Any]:
    if isinstance(scope.roles, str):  # it would travel as one role a letter
        raise BadRequest(f"`roles` is a list: write [{scope.roles!r}].")
    attributes = {name: _write_attribute(name, value) for name, value in scope.attributes.items()}
    return {"database": scope.database, "roles": scope.roles, "attributes": attributes}


def read_scope(message: _Scoped) -> Scope:
    attributes = {name: _read_attribute(name, value) for name, value in message.attributes.items()}
    return Scope(database=message.database or None, roles=tuple(message.roles), attributes=attributes)


def ask_fields(ask: Ask) -> dict[str, Any]:
    if not isinstance(ask.now, datetime | None):
        raise BadRequest("`now` must be a datetime, such as datetime.fromisoformat('2026-01-31T09:00+09:00').")
    return scope_fields(ask) | {
        "question": ask.question,
        "execute": ask.execute,
        "max_rows": row_limit(ask.max_rows),
        "turns": [_write_turn(turn) for turn in ask.turns],
        "now": ask.now and ask.now.astimezone(UTC),
        "time_zone": ask.time_zone,
    }


def row_limit(max_rows: int | None) -> int:
    if max_rows and max_rows < 0:
        raise BadRequest("`max_rows` cannot be negative. Leave it out for as many rows as the server allows.")
    return min(max_rows or 0, 2**32 - 1)


def read_ask(message: pb.AskRequest | pb.StreamAskRequest) -> Ask:
    try:
        now = message.now.ToDatetime(UTC) if message.HasField("now") else None
    except (ValueError, OverflowError):
        raise BadRequest("`now` is out of range. It counts seconds since 1970, not milliseconds.") from None
    return Ask(
        message.question,
        execute=message.execute,
        max_rows=message.max_rows or None,
        turns=tuple((turn.question, turn.query) for turn in message.turns),
        now=now,
        time_zone=message.time_zone or None,
        **vars(read_scope(message)),
    )


def read_feedback(message: pb.SendFeedbackRequest) -> Feedback:
    return Feedback(message.request_id, message.helpful, message.comment, message.corrected_sql or None)


def read_statement(message: pb.CheckRequest | pb.ExecuteRequest) -> Statement:
    max_rows = message.max_rows if isinstance(message, pb.ExecuteRequest) else 0
    return Statement(message.sql, max_rows or None, **vars(read_scope(message)))


def _write_turn(turn: tuple[str, str] | Mapping[str, str]) -> pb.Turn:
    match turn:
        case (str(question), str(query)) | {"question": str(question), "query": str(query)}:
            return pb.Turn(question=question, query=query)
    raise BadRequest("Each of `turns` is a pair: an earlier question, and the `query` of its answer.")


def _write_attribute(name: str, value: Any) -> Value:
    match value:
        case str() | date():  # the guard writes a date as this text too
            return Value(string_value=str(value))
        case bool():
            return Value(bool_value=value)
        case int() | float():
            return Value(number_value=_exact(name, value))
        case list() | tuple():
            return Value(list_value=ListValue(values=[_write_attribute(name, item) for item in value]))
    raise _not_an_attribute(name)


def _read_attribute(name: str, value: Value) -> Any:
    match value.WhichOneof("kind"):
        case "string_value":
            return value.string_value
        case "bool_value":
            return value.bool_value
        case "number_value":
            number = _exact(name, value.number_value)
            return int(number) if number.is_integer() else number
        case "list_value":
            return [_read_attribute(name, item) for item in value.list_value.values]
    raise _not_an_attribute(name)


def _exact(name: str, number: float) -> float:
    # A rounded tenant id would be another tenant's.
    if not abs(number) < _EXACT_IN_A_DOUBLE:
        raise BadRequest(f"The attribute {name!r} holds a number that cannot travel exactly. Send it as a string.")
    return number


def _not_an_attribute(name: str) -> BadRequest:
    return BadRequest(f"The attribute {name!r} must be a string, a number, a boolean, or a list of them.")
