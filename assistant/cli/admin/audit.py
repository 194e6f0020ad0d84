"""`rolesql audit`."""

import json
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from assistant.cli.admin.connect import connect_admin
from assistant.cli.options import DEFAULT_CONFIG, ConfigOption, JsonOption, ServerOption, TokenOption
from assistant.cli.output import message_object, print_table, when, writing
from assistant.errors import BadRequest
from assistant.text import counted, utc_time

if TYPE_CHECKING:
    from assistant.v1.admin_pb2 import AuditRecord

_AGO = re.compile(r"([0-9]+)([mhd])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_SHOWN_CHARACTERS = 100
_TEXT_FILTERS = (
    "caller",
    "role",
    "column",
    "withheld",
    "outcome",
    "result",
    "action",
    "database",
    "request_id",
    "text",
)

app = typer.Typer(help="Search and export the audit log.", no_args_is_help=True)


class ExportFormat(StrEnum):
    jsonl = "jsonl"
    csv = "csv"


CallerFilter = Annotated[str, typer.Option(help="Such as user:ada or key:dashboard.")]
RoleFilter = Annotated[str, typer.Option(help="A role that the request acted as.")]
ColumnFilter = Annotated[str, typer.Option(help="Refused or read: table.column, a table or a column.")]
WithheldFilter = Annotated[str, typer.Option(help="Refused, and not merely read: a whole name such as table.column.")]
ResultFilter = Annotated[
    str, typer.Option(help="Of a question: answered, wrong, refused, unsure, unanswered or failed.")
]
OutcomeFilter = Annotated[str, typer.Option(help="Such as answered, allowed or denied.")]
ActionFilter = Annotated[str, typer.Option(help="Such as ask, check or policy.update.")]
DatabaseFilter = Annotated[str, typer.Option(metavar="NAME", help="By default, all.")]
RequestIdFilter = Annotated[str, typer.Option(help="As in the reply.")]
TextFilter = Annotated[str, typer.Option(help="A part of the question or the query.")]
TimeFilter = Annotated[
    str, typer.Option(metavar="TIME", help="2026-01-31, 2026-01-31T09:00+09:00, or ago: 30m, 12h, 7d.")
]


@app.command("list")
def list_records(
    context: typer.Context,
    caller: CallerFilter = "",
    role: RoleFilter = "",
    column: ColumnFilter = "",
    withheld: WithheldFilter = "",
    outcome: OutcomeFilter = "",
    result: ResultFilter = "",
    action: ActionFilter = "",
    database: DatabaseFilter = "",
    request_id: RequestIdFilter = "",
    text: TextFilter = "",
    since: TimeFilter = "",
    until: TimeFilter = "",
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="At most this many.")] = 50,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the newest records that match every option."""
    wanted = _filter_fields(context.params)
    with connect_admin(config, server, token) as client:
        records = list(client.audit_records(limit, **wanted))
    if as_json:
        print(json.dumps([message_object(record) for record in records]))
        return
    rows = (
        (when(record.time), record.caller, ",".join(record.roles), record.action, record.outcome, _subject(record))
        for record in records
    )
    print_table(("time (UTC)", "caller", "roles", "action", "outcome", "about"), rows, "No record matches.")


@app.command()
def export(
    context: typer.Context,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, standard output.")] = None,
    file_format: Annotated[
        ExportFormat | None, typer.Option("--format", help="By default csv for a FILE.csv, and otherwise jsonl.")
    ] = None,
    caller: CallerFilter = "",
    role: RoleFilter = "",
    column: ColumnFilter = "",
    withheld: WithheldFilter = "",
    outcome: OutcomeFilter = "",
    result: ResultFilter = "",
    action: ActionFilter = "",
    database: DatabaseFilter = "",
    request_id: RequestIdFilter = "",
    text: TextFilter = "",
    since: TimeFilter = "",
    until: TimeFilter = "",
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
) -> None:
    """Write every record that matches, newest first, as JSON Lines or CSV."""
    from assistant.state.audit_export import write_csv, write_json_lines

    wanted = _filter_fields(context.params)
    as_csv = file_format is ExportFormat.csv if file_format else out is not None and out.suffix.lower() == ".csv"
    with connect_admin(config, server, token) as client, writing(out, private=True) as file:
        write = write_csv if as_csv else write_json_lines
        write(_with_progress(client.audit_records(None, **wanted)), file)


def _filter_fields(options: dict[str, Any]) -> dict[str, Any]:
    if options["outcome"]:
        _check_outcome(options["outcome"].lower())
    return {name: options[name] for name in _TEXT_FILTERS} | {name: _time(options[name]) for name in ("since", "until")}


def _check_outcome(outcome: str) -> None:
    """A typo would find no record, which reads as if nobody had been refused."""
    from assistant.state.audit import OUTCOMES
    from policy.nearest import suggestion

    if outcome not in OUTCOMES:
        known = ", ".join(OUTCOMES)
        raise BadRequest(f"There is no outcome {outcome!r}. The outcomes are: {known}.{suggestion(outcome, OUTCOMES)}")


def _time(text: str) -> datetime | None:
    if not text:
        return None
    try:
        if ago := _AGO.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        return utc_time(text)
    except (ValueError, OverflowError):
        raise BadRequest(f"{text!r} is not a time. Write 2026-01-31, 2026-01-31T09:00+09:00, 12h or 7d.") from None


def _subject(record: "AuditRecord") -> str:
    subject = record.question or record.query or record.release or record.reason
    subject = " ".join((subject or (f"revision {record.revision}" if record.revision else "")).split())
    if len(subject) > _SHOWN_CHARACTERS:
        subject = subject[:_SHOWN_CHARACTERS] + "..."
    if record.withheld:
        return f"{subject} [withheld: {', '.join(record.withheld)}]"
    return (
        f"{subject} [{' '.join(record.reason.split())}]"
        if record.reason and (record.question or record.query)
        else subject
    )


def _with_progress(records: Iterator["AuditRecord"]) -> Iterator[dict[str, Any]]:
    count = 0
    for count, record in enumerate(records, 1):
        if count % 50_000 == 0:
            print(f"{count:,} records so far, back to {when(record.time)}", file=sys.stderr)
        yield message_object(record)
    print(f"Exported {counted(count, 'record')}.", file=sys.stderr)
