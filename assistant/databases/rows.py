"""A result, cut to its caps and into batches."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from assistant.databases.cells import cell_size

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
