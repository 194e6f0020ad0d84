"""A result: its values, cut to its caps and into batches."""

import base64
import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any

Row = tuple[Any, ...]

_BATCH_ROWS = 1000
_BATCH_BYTES = 1 << 20


@dataclass(frozen=True)
class Rows:
    """`columns` may hold a name twice. `truncated` says that a cap left rows out."""

    columns: list[str]
    rows: list[Row]
    truncated: bool = False


def cut(columns: list[str], rows: Iterable[Row], max_rows: int, max_bytes: int, send: Callable[[Rows], None]) -> Rows:
    """Pass each full batch to `send`, and return the last one. At most one row past a cap is read."""
    batch: list[Row] = []
    batch_bytes = total_bytes = 0
    for number, row in enumerate(rows):
        size = 8 + sum(map(cell_size, row))
        total_bytes += size
        if number >= max_rows or total_bytes > max_bytes:
            return Rows(columns, batch, truncated=True)
        if batch and (len(batch) == _BATCH_ROWS or batch_bytes + size > _BATCH_BYTES):
            send(Rows(columns, batch))
            batch, batch_bytes = [], 0
        batch.append(row)
        batch_bytes += size
    return Rows(columns, batch)


def json_cell(value: Any) -> Any:
    """A cell as strict JSON with nothing rounded: integers exact, decimals as strings, bytes in base64."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else str(Decimal(value))
        case Decimal():
            return format(value, "f")
        case bytes() | bytearray() | memoryview():
            return base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case list() | tuple():
            return [json_cell(item) for item in value]
        case dict():
            return {str(json_cell(key)): json_cell(item) for key, item in value.items()}
    return str(value)


def cell_size(value: Any) -> int:
    """About how many bytes a cell takes in a gRPC reply, where most types travel as text."""
    match value:
        case str():
            return 8 + (len(value) if value.isascii() else len(value.encode(errors="replace")))
        case None | int() | float():
            return 12
        case bytes():
            return 8 + len(value)
        case list() | tuple() | dict():
            return 8 + len(json.dumps(json_cell(value)))
    return cell_size(json_cell(value))
