"""Replies on a terminal, and as JSON. Whatever a user, a model or a database wrote is printed as plain text."""

import json
from decimal import Decimal

from assistant.messages import Reply
from assistant.plain import cell_text, counted, printable, reply_object


def as_json(reply: Reply) -> str:
    return json.dumps(reply_object(reply))


def show(reply: Reply) -> None:
    if reply.query:
        print(printable(reply.query, keep="\n"))
    if not reply.ok:
        print(f"{reply.outcome}: {printable(reply.message or reply.reason or '', keep=chr(10))}")
    elif reply.message:
        print(f"-- {printable(reply.message)}")
    for number, reading in enumerate(reply.readings, 1):
        print(f"  {number}. {printable(reading)}")
    if reply.verified:
        print(f"-- A verified query, for: {printable(reply.verified)}")
    if reply.filtered:
        print(f"-- Only some rows of: {printable(', '.join(reply.filtered))}")
    if reply.masked:
        print(f"-- Masked: {printable(', '.join(reply.masked))}")
    if reply.columns:
        _show_rows(reply)


def _show_rows(reply: Reply) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD)
    for index, name in enumerate(reply.columns):
        numeric = all(isinstance(row[index], int | float | Decimal | None) for row in reply.rows)
        table.add_column(Text(printable(name)), justify="right" if numeric else "left", overflow="fold")
    for row in reply.rows:
        table.add_row(*(Text("NULL", "dim") if cell is None else Text(printable(cell_text(cell))) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # a pipe has no edge to fold at
    console.print(table)
    count = counted(len(reply.rows), "row")
    print(f"({count}; more were cut off by --max-rows or the configured limits)" if reply.truncated else f"({count})")
