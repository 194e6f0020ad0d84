"""What a profile knows of columns and tables."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Literal

from policy.catalog import Table, TableKey

ColumnKey = tuple[TableKey, str]
Scalar = str | int | float | bool

LARGE_ROWS = 1_000_000


@dataclass(frozen=True, slots=True)
class ColumnProfile:
    """Every field follows from this column's cells alone: all of them if `complete`, else those of a sample."""

    kind: Literal["empty", "text", "number", "time", "boolean", "json", "array", "other"]
    complete: bool = True
    null_share: float = 0.0
    distinct: int = 0
    unique: bool = False
    """No value was seen twice."""
    values: tuple[Scalar, ...] = ()
    """All that were seen, the most frequent first, when they are few: up to 300 short texts, or 20 numbers."""
    examples: tuple[str, ...] = ()
    """The three most frequent short texts, where there are too many for `values`."""
    range: tuple[Scalar, Scalar] | None = None
    """Of numbers, and of times as ISO 8601 text."""
    format: str = ""
    """What nearly all of its texts look like: "YYYY-MM-DD", "email", or a shape such as "AA-9999"."""
    json_keys: tuple[str, ...] = ()
    """The most frequent first, nested ones as "address.city"."""
    elements: tuple[str, ...] = ()
    """The texts in its arrays, when they are few."""
    digest: str = ""
    """Equal for two complete columns that hold the same cells."""


@dataclass(frozen=True, slots=True)
class TableProfile:
    """Counting stops at LARGE_ROWS, and in a view just past a sample's size. `complete` if every row was read."""

    rows: int
    complete: bool = True

    @property
    def is_empty(self) -> bool:
        return self.rows == 0

    @property
    def is_large(self) -> bool:
        return self.rows >= LARGE_ROWS


@dataclass(frozen=True, slots=True)
class Alias:
    """Of a view that only repeats columns of one table: that table, and its column for each of the view's."""

    table: TableKey
    columns: dict[str, str]


def definition_of(table: Table) -> str:
    """Changes when a name comes to stand for other rows, as when a view gains a condition."""
    return sha256(ascii(table.view_sql).encode()).hexdigest()[:16] if table.is_view else ""
