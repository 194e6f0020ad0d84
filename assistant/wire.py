"""Plain data to gRPC and back. The server and the client share it, so the two directions stand side by side."""

import json
import os
import re
import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from ipaddress import ip_address
from typing import Any, NamedTuple, Self

from google.protobuf.struct_pb2 import NULL_VALUE, ListValue, Value
from grpc import StatusCode

from assistant import errors
from assistant.databases import QueryError, QueryTimeout, json_cell
from assistant.errors import BadRequest, SetupError
from assistant.messages import Ask, ColumnListing, Feedback, Reply, RequestScope, Schema, Statement, TableListing
from assistant.v1 import assistant_pb2 as pb
from policy import PolicyError

# The first that fits is taken, in both directions.
_STATUSES: list[tuple[type[Exception], StatusCode]] = [
    (errors.BadRequest, StatusCode.INVALID_ARGUMENT),
    (errors.NotFound, StatusCode.NOT_FOUND),
    (errors.Unauthenticated, StatusCode.UNAUTHENTICATED),
    (errors.Forbidden, StatusCode.PERMISSION_DENIED),
    (errors.Conflict, StatusCode.ABORTED),
    (errors.Overloaded, StatusCode.RESOURCE_EXHAUSTED),
    (errors.Unavailable, StatusCode.UNAVAILABLE),
    (errors.SetupError, StatusCode.FAILED_PRECONDITION),
    (QueryTimeout, StatusCode.DEADLINE_EXCEEDED),
    (QueryError, StatusCode.INVALID_ARGUMENT),
    (PolicyError, StatusCode.INVALID_ARGUMENT),
]

_READERS: dict[str, Callable[[Any], Any]] = {
    "null_value": lambda _: None,
    "big_int_value": int,
    "decimal_value": Decimal,
    "date_value": date.fromisoformat,
    "time_value": time.fromisoformat,
    "timestamp_value": datetime.fromisoformat,
    "json_value": json.loads,
}

_EXACT_IN_A_DOUBLE = 2**53
_Scoped = pb.AskRequest | pb.StreamAskRequest | pb.CheckRequest | pb.ExecuteRequest | pb.DescribeSchemaRequest


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        host, _, port = text.rpartition(":")
        if not (host and "/" not in host and "@" not in host and port.isdecimal() and int(port[:6]) < 2**16):
            raise SetupError("An address is written HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051.")
        return cls(host.removeprefix("[").removesuffix("]"), int(port))

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def listen(self, option: str) -> socket.socket:
        """A socket that listens here. `option` is the one that would choose another address."""
        try:
            family, *_, place = socket.getaddrinfo(*self, type=socket.SOCK_STREAM)[0]
            return socket.create_server(place, family=family)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
            raise SetupError(f"Cannot listen on {self}: {cause}. Choose another address with {option}.") from None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def status_of(error: Exception) -> StatusCode | None:
    """None for an error whose text was not written for callers."""
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), None)


def error_of(status: StatusCode, message: str) -> Exception:
    """For a status from a servicer, or from gRPC itself, whose few words name neither the cause nor the fix."""
    if status == StatusCode.CANCELLED:
        return errors.Unavailable("The server dropped the call, because it is stopping or far behind. Try again.")
    if status == StatusCode.RESOURCE_EXHAUSTED and re.search("message larger than max|metadata size exceeds", message):
        return errors.BadRequest(f"The request or its token is too large. Shorten it. ({message})")
    if status == StatusCode.DEADLINE_EXCEEDED and "deadline exceeded" in message.lower():
        return QueryTimeout("No reply came within the call's deadline. Try again, or raise the client's `timeout`.")
    return next((kind for kind, known in _STATUSES if known == status), errors.RolesqlError)(message)


def write_rows(rows: Iterable[Sequence[Any]]) -> list[pb.Row]:
    return [pb.Row(cells=map(_write_cell, row)) for row in rows]


def read_rows(rows: Iterable[pb.Row]) -> list[tuple[Any, ...]]:
    return [tuple(map(_read_cell, row.cells)) for row in rows]


def _write_cell(value: Any) -> pb.Cell:
    match value:
        case None:
            return pb.Cell(null_value=NULL_VALUE)
        case str():
            return pb.Cell(string_value=value)
        case bool():
            return pb.Cell(bool_value=value)
        case int():
            return pb.Cell(int_value=value) if -(2**63) <= value < 2**63 else pb.Cell(big_int_value=str(value))
        case float():
            return pb.Cell(float_value=value)
        case Decimal():
            return pb.Cell(decimal_value=format(value, "f"))
        case bytes() | bytearray() | memoryview():
            return pb.Cell(bytes_value=bytes(value))
        case datetime():
            return pb.Cell(timestamp_value=value.isoformat())
        case date():
            return pb.Cell(date_value=value.isoformat())
        case time():
            return pb.Cell(time_value=value.isoformat())
    plain = json_cell(value)
    return pb.Cell(string_value=plain) if isinstance(plain, str) else pb.Cell(json_value=json.dumps(plain))


def _read_cell(cell: pb.Cell) -> Any:
    kind = cell.WhichOneof("kind")
    if kind is None:
        raise ValueError("The server sent a kind of value that this client does not know. Upgrade rolesql.")
    value = getattr(cell, kind)
    return _READERS[kind](value) if kind in _READERS else value


def scope_fields(scope: RequestScope) -> dict[str, Any]:
    if isinstance(scope.roles, str):  # it would travel as one role a letter
        raise BadRequest(f"`roles` is a list: write [{scope.roles!r}].")
    attributes = {name: _write_attribute(name, value) for name, value in scope.attributes.items()}
    return {"database": scope.database, "roles": scope.roles, "attributes": attributes}


def read_scope(message: _Scoped) -> RequestScope:
    attributes = {name: _read_attribute(name, value) for name, value in message.attributes.items()}
    return RequestScope(database=message.database or None, roles=tuple(message.roles), attributes=attributes)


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


def write_verdict(reply: Reply) -> pb.CheckResponse:
    return pb.CheckResponse(**_verdict_fields(reply))


def read_verdict(message: pb.CheckResponse | pb.AskResponse) -> Reply:
    return Reply(
        outcome=pb.Outcome.Name(message.outcome).removeprefix("OUTCOME_").lower(),
        reason=message.reason or None,
        message=message.message,
        query=message.query or None,
        sql=message.sql or None,
        dialect=message.dialect,
        withheld=list(message.withheld),
        filtered=list(message.filtered),
        masked=list(message.masked),
        request_id=message.request_id,
        policy_revision=message.policy_revision or None,
    )


def write_answer(reply: Reply) -> pb.AskResponse:
    return pb.AskResponse(
        **_verdict_fields(reply),
        columns=reply.columns,
        rows=write_rows(reply.rows),
        truncated=reply.truncated,
        release=reply.release or "",
        readings=reply.readings,
        verified=reply.verified or "",
        explanation=reply.explanation or "",
        reading_explanations=reply.reading_explanations,
        options=reply.options,
        assumptions=reply.assumptions,
        confidence=reply.confidence,
        calibrated=reply.calibrated,
    )


def read_answer(message: pb.AskResponse) -> Reply:
    reply = replace(
        read_verdict(message),
        release=message.release or None,
        readings=list(message.readings),
        verified=message.verified or None,
        explanation=message.explanation or None,
        reading_explanations=list(message.reading_explanations),
        options=list(message.options),
        assumptions=list(message.assumptions),
        confidence=message.confidence if message.HasField("confidence") else None,
        calibrated=message.calibrated,
    )
    return read_batch(reply, message)


def write_batch(reply: Reply) -> pb.ExecuteResponse:
    return pb.ExecuteResponse(columns=reply.columns, rows=write_rows(reply.rows), truncated=reply.truncated)


def read_batch(verdict: Reply, message: pb.ExecuteResponse | pb.AskResponse) -> Reply:
    return replace(verdict, columns=list(message.columns), rows=read_rows(message.rows), truncated=message.truncated)


def write_schema(schema: Schema) -> pb.DescribeSchemaResponse:
    return pb.DescribeSchemaResponse(**asdict(schema))


def read_schema(message: pb.DescribeSchemaResponse) -> Schema:
    tables = [
        TableListing(
            table.name,
            table.description,
            [ColumnListing(column.name, column.type, column.description, column.masked) for column in table.columns],
            table.filtered,
        )
        for table in message.tables
    ]
    return Schema(message.dialect, tables, message.request_id, message.policy_revision or None)


def _verdict_fields(reply: Reply) -> dict[str, Any]:
    return {
        "outcome": f"OUTCOME_{reply.outcome.upper()}",
        "reason": reply.reason,
        "message": reply.message,
        "query": reply.query,
        "sql": reply.sql,
        "dialect": reply.dialect,
        "withheld": reply.withheld,
        "filtered": reply.filtered,
        "masked": reply.masked,
        "request_id": reply.request_id,
        "policy_revision": reply.policy_revision,
    }
