"""Replies and records on a terminal, in a file or as JSON. What users, models and databases wrote stays text."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from assistant.errors import SetupError
from assistant.messages import Reply
from assistant.text import cell_text, confidence_text, counted, printable, reply_object

if TYPE_CHECKING:
    from google.protobuf.message import Message
    from google.protobuf.timestamp_pb2 import Timestamp


def as_json(reply: Reply) -> str:
    return json.dumps(reply_object(reply))


def show(reply: Reply) -> None:
    if reply.query:
        print(printable(reply.query, keep="\n"))
    if reply.explanation:
        print(f"-- {printable(reply.explanation)}")
    if not reply.ok:
        print(f"{reply.outcome}: {printable(reply.message or reply.reason or '', keep=chr(10))}")
    elif reply.message:
        print(f"-- {printable(reply.message)}")
    # An older server sends no explanations.
    for number, (reading, words) in enumerate(zip_longest(reply.readings, reply.reading_explanations), 1):
        print(f"  {number}. {printable(reading)}")
        if words:
            print(f"     -- {printable(words)}")
    for option in reply.options:
        print(f"  Did you mean: {printable(option)}")
    for assumption in reply.assumptions:
        print(f"-- The model assumed: {printable(assumption)}")
    if confidence := confidence_text(reply):
        print(f"-- Confidence: {confidence}")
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


def say(text: str) -> None:
    print(printable(text, keep="\n"))


def when(time: "Timestamp") -> str:
    """Empty for a field that is not set."""
    return f"{time.ToDatetime():%Y-%m-%d %H:%M:%S}" if time.seconds else ""


def message_object(message: "Message") -> dict[str, Any]:
    """For JSON. Unlike protobuf's own, this keeps ids as numbers and unpacks the fields that hold JSON."""
    values = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.name.endswith("_json"):
            values[field.name.removesuffix("_json")] = json.loads(value)
        else:
            values[field.name] = None if field.has_presence and not message.HasField(field.name) else _json_value(value)
    return values


def _json_value(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    if hasattr(value, "DESCRIPTOR"):
        return value.ToJsonString() if value.DESCRIPTOR.name == "Timestamp" else message_object(value)
    return dict(sorted(value.items())) if hasattr(value, "items") else [_json_value(item) for item in value]


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """One line a row and nothing cut, so that grep works on it."""
    from rich.cells import cell_len

    lines = [headings, *([printable(str(cell)) for cell in row] for row in rows)]
    if len(lines) == 1:
        say(empty)
        return
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        )


@contextmanager
def writing(path: Path | None, *, private: bool = False) -> Iterator[TextIO]:
    """Standard output, or a file that takes the old one's place only once it is whole.

    It keeps the old one's permissions. A new `private` file is for its owner alone.
    """
    if path is None:
        yield sys.stdout
        return
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise SetupError(f"{path} is not a regular file. Name one, or leave --out off for standard output.")
    draft = path.with_name(f".{path.name}.partial")
    try:
        try:
            draft.touch(path.stat().st_mode if path.exists() else 0o600 if private else 0o666)
            with draft.open("w", encoding="utf-8", newline="") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None
