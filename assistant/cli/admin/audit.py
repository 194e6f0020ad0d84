"""`rolesql audit`."""

import json
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from assistant.cli.admin.client import Record, open_admin_client
from assistant.cli.options import DEFAULT_CONFIG, ConfigOption, JsonOption, ServerOption, TokenOption
from assistant.cli.output import print_table, when, writing
from assistant.errors import BadRequest
from assistant.text import counted, utc_time

_AGO = re.compile(r"([0-9]+)([mhd])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_SHOWN_CHARACTERS = 100

app = typer.Typer(help="Search and export the audit log.", no_args_is_help=True)


class Format(StrEnum):
    jsonl = "jsonl"
    csv = "csv"


Caller = Annotated[str, typer.Option(help="Such as user:ada or key:dashboard.")]
Role = Annotated[str, typer.Option(help="A role that the request acted as.")]
Column = Annotated[str, typer.Option(help="Read or withheld: table.column, or a table.")]
Outcome = Annotated[str, typer.Option(help="Such as answered, allowed or denied.")]
Action = Annotated[str, typer.Option(help="Such as ask, check or policy.update.")]
Database = Annotated[str, typer.Option(metavar="NAME", help="By default, all.")]
RequestId = Annotated[str, typer.Option(help="As in the reply.")]
Text = Annotated[str, typer.Option(help="A part of the question or the query.")]
Time = Annotated[str, typer.Option(metavar="TIME", help="2026-01-31, 2026-01-31T09:00+09:00, or ago: 30m, 12h, 7d.")]


@app.command("list")
def list_records(
    caller: Caller = "",
    role: Role = "",
    column: Column = "",
    outcome: Outcome = "",
    action: Action = "",
    database: Database = "",
    request_id: RequestId = "",
    text: Text = "",
    since: Time = "",
    until: Time = "",
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="At most this many.")] = 50,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the newest records that match every option."""
    wanted = _wanted(caller, role, column, outcome, action, database, request_id, text, since, until)
    with open_admin_client(config, server, token) as client:
        records = list(client.listing("ListAuditRecords", "records", limit, **wanted))
    if as_json:
        print(json.dumps(records))
        return
    rows = (
        (when(each["time"]), each["caller"], ",".join(each["roles"]), each["action"], each["outcome"], _gist(each))
        for each in records
    )
    print_table(("time (UTC)", "caller", "roles", "action", "outcome", "about"), rows, "No record matches.")


@app.command()
def export(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, standard output.")] = None,
    file_format: Annotated[
        Format | None, typer.Option("--format", help="By default csv for a FILE.csv, and otherwise jsonl.")
    ] = None,
    caller: Caller = "",
    role: Role = "",
    column: Column = "",
    outcome: Outcome = "",
    action: Action = "",
    database: Database = "",
    request_id: RequestId = "",
    text: Text = "",
    since: Time = "",
    until: Time = "",
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
) -> None:
    """Write every record that matches, newest first, as JSON Lines or CSV."""
    from assistant.state.audit import write_csv, write_json_lines

    wanted = _wanted(caller, role, column, outcome, action, database, request_id, text, since, until)
    as_csv = file_format is Format.csv if file_format else out is not None and out.suffix.lower() == ".csv"
    with open_admin_client(config, server, token) as client, writing(out, private=True) as file:
        write = write_csv if as_csv else write_json_lines
        write(_counted(client.listing("ListAuditRecords", "records", None, **wanted)), file)


def _wanted(*options: str) -> Record:
    *texts, since, until = options
    names = ("caller", "role", "column", "outcome", "action", "database", "request_id", "text")
    wanted = dict(zip(names, texts, strict=True))
    if wanted["outcome"]:
        _check_outcome(wanted["outcome"])
    return wanted | {"since": _time(since), "until": _time(until)}


def _check_outcome(outcome: str) -> None:
    """A slip would find no record, which reads as if nobody had been refused."""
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


def _gist(record: Record) -> str:
    subject = record["question"] or record["query"] or record["release"] or record["reason"]
    subject = " ".join((subject or (f"revision {record['revision']}" if record["revision"] else "")).split())
    if len(subject) > _SHOWN_CHARACTERS:
        subject = subject[:_SHOWN_CHARACTERS] + "..."
    return f"{subject} [withheld: {', '.join(record['withheld'])}]" if record["withheld"] else subject


def _counted(records: Iterator[Record]) -> Iterator[Record]:
    count = 0
    for count, record in enumerate(records, 1):
        if count % 50_000 == 0:
            print(f"{count:,} records so far, back to {when(record['time'])}", file=sys.stderr)
        yield record
    print(f"Exported {counted(count, 'record')}.", file=sys.stderr)
