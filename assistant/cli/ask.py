"""`rolesql ask` and `rolesql check`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from assistant.cli.connect import connect
from assistant.cli.options import (
    DEFAULT_CONFIG,
    AttributesOption,
    ConfigOption,
    DatabaseOption,
    JsonOption,
    RolesOption,
    ServerOption,
    TokenOption,
    parse_attributes,
)
from assistant.cli.output import as_json, show
from assistant.errors import BadRequest
from assistant.messages import Ask, Reply, Statement

ExecuteOption = Annotated[bool, typer.Option("--execute", help="Run the SQL and print its rows.")]
MaxRowsOption = Annotated[
    int | None, typer.Option("--max-rows", metavar="N", min=1, max=2**32 - 1, help="Return at most this many rows.")
]

_QUIET_SECONDS = 30


def register(app: typer.Typer) -> None:
    app.command()(ask)
    app.command()(check)


def ask(
    question: Annotated[str | None, typer.Argument(metavar="QUESTION", help="In plain words.")] = None,
    role: RolesOption = None,
    attribute: AttributesOption = None,
    execute: ExecuteOption = False,
    max_rows: MaxRowsOption = None,
    batch: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="JSON lines of question, roles, database and attributes; - reads stdin."),
    ] = None,
    database: DatabaseOption = None,
    json: JsonOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
) -> None:
    """Answer a question with SQL that the roles may run, or refuse and say why."""
    import asyncio

    if (question is None) == (batch is None):
        raise BadRequest(
            'Give either a question, as in `rolesql ask "How many orders?" --role sales`, or --batch FILE.'
        )
    request = Ask(
        question or "", execute, max_rows, database=database, roles=role or (), attributes=parse_attributes(attribute)
    )

    async def ask_question() -> Reply:
        reporting = asyncio.create_task(_report_waiting())
        try:
            async with connect(config, server, token) as client:
                return await client.ask(request)
        finally:
            reporting.cancel()

    async def ask_batch(path: Path) -> int:
        from assistant.cli.batch import ask_all, read_lines

        lines = read_lines(path)
        async with connect(config, server, token) as client:
            return await ask_all(client, lines, request)

    if batch is None:
        _finish(asyncio.run(ask_question()), json)
    elif asyncio.run(ask_batch(batch)):
        raise typer.Exit(2)


def check(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One statement in the database's dialect.")],
    role: RolesOption = None,
    attribute: AttributesOption = None,
    execute: ExecuteOption = False,
    max_rows: MaxRowsOption = None,
    database: DatabaseOption = None,
    json: JsonOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
) -> None:
    """Decide whether the roles may run a statement. No model is involved."""
    import asyncio

    statement = Statement(sql, max_rows, database=database, roles=role or (), attributes=parse_attributes(attribute))

    async def run() -> Reply:
        async with connect(config, server, token) as client:
            return await (client.execute if execute else client.check)(statement)

    _finish(asyncio.run(run()), json)


async def _report_waiting() -> None:
    """On a CPU, a model of billions of weights takes minutes, which would look like a hang."""
    import asyncio
    from itertools import count

    for seconds in count(_QUIET_SECONDS, _QUIET_SECONDS):
        await asyncio.sleep(_QUIET_SECONDS)
        print(f"Still working after {seconds} s.", file=sys.stderr)


def _finish(reply: Reply, json: bool) -> None:
    if json:
        print(as_json(reply))
    else:
        show(reply)
    raise typer.Exit(0 if reply.ok else 1)
