"""A join, and what a profile keeps to infer joins from."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from policy.catalog import Catalog, TableKey

Side = tuple[TableKey, tuple[str, ...]]
"""One side of a join: a table and its columns."""


@dataclass(frozen=True)
class Join:
    """`columns` of `table` point at `references` of `target`."""

    table: TableKey
    columns: tuple[str, ...]
    target: TableKey
    references: tuple[str, ...]
    source: Literal["names", "values", "view", "notes", "declared"]
    repeats: bool | None = None
    """Whether several rows of `table` point at one row of `target`. None when that is unknown."""

    @property
    def ends(self) -> frozenset[frozenset[tuple[TableKey, str]]]:
        """Equal for one join, whichever way round and in whatever order it is written."""
        pairs = zip(self.columns, self.references, strict=False)
        return frozenset(frozenset({(self.table, near), (self.target, far)}) for near, far in pairs)

    def is_in(self, catalog: Catalog) -> bool:
        return all(
            (table := catalog.table(name, schema)) and all(map(table.column, columns))
            for (schema, name), columns in ((self.table, self.columns), (self.target, self.references))
        )


def declared_joins(catalog: Catalog) -> list[Join]:
    return [
        Join(table.key, key.columns, (key.schema, key.table), key.references, "declared")
        for table in catalog.tables
        for key in table.foreign_keys
    ]


@dataclass(frozen=True, slots=True)
class Overlap:
    """What a sample of one side has in common with a key. It follows from the cells of these two sides alone."""

    side: Side
    key: Side
    sampled: int
    """How many different values of `side` were looked for."""
    found: int
    repeats: bool | None
    key_size: int
    key_repeats: bool
    is_distinctive: bool
    """Whether so many are unlikely to be found by chance, as small numbers are in any key that counts from 1."""


class JoinEvidence(BaseModel):
    """It holds no stored value."""

    model_config = ConfigDict(frozen=True)

    overlaps: tuple[Overlap, ...] = ()
    views: tuple[tuple[TableKey, Join], ...] = ()
    """The joins in each view's query."""

    def __hash__(self) -> int:
        """Quick, since it is part of a cache's key at every question."""
        return hash((self.overlaps[:3], len(self.overlaps)))
