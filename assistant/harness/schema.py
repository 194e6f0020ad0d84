"""The names that a caller may know, with their keys and descriptions, arranged for search."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from threading import Lock

from cachetools import LRUCache, cached

from assistant.harness.notes import Notes
from assistant.harness.retrieval.bm25 import Index
from assistant.profile.joins import Join, JoinEvidence, declared_joins, infer_joins
from policy import Catalog, Clearance, Table, Verdict
from policy.catalog import TableKey, fold

_LONGEST_PATH = 3
_MOST_DOTS = 16  # in a schema's and a table's name together
_TEXT_TYPE = re.compile(r"char|text|string|enum|^$", re.IGNORECASE)
_STAGING_TABLE = re.compile(r"(raw|stg|staging|int)_", re.IGNORECASE)
_STAGING_SCHEMA = re.compile(r"(^|[_.])(raw|stg|staging|intermediate)($|[_.])", re.IGNORECASE)
_NUMBER_TYPE = re.compile(r"int(eger)?\d*\b(?<!point)|numeric|decimal|real|float|double", re.IGNORECASE)


@dataclass(frozen=True)
class Name:
    """A table, or a column of it."""

    table: Table
    column: str | None = None

    @property
    def is_text(self) -> bool:
        return self._has_type(_TEXT_TYPE)

    @property
    def is_number(self) -> bool:
        return self._has_type(_NUMBER_TYPE)

    @property
    def labels(self) -> tuple[str, ...]:
        column = self.table.column(self.column or "")
        return column.labels if column else ()

    def _has_type(self, pattern: re.Pattern[str]) -> bool:
        column = self.table.column(self.column or "")
        return column is not None and bool(pattern.search(column.stored_type))


@dataclass(frozen=True, slots=True)
class JoinKey:
    """A foreign key, declared or not, seen from either end. Each pair is a column of `near` and its match in `far`."""

    near: Table
    far: Table
    pairs: tuple[tuple[str, str], ...]


class SchemaIndex:
    """`joins` count as foreign keys beside the declared ones, and `rejected` ones of either kind do not."""

    def __init__(
        self,
        catalog: Catalog,
        descriptions: Mapping[str, str],
        joins: Iterable[Join] = (),
        rejected: Iterable[Join] = (),
        ungranted: frozenset[TableKey] = frozenset(),
    ) -> None:
        self.catalog = catalog
        self.ungranted = ungranted
        """The tables that no role may read."""
        self.usual_tables = tuple(table for table in catalog.tables if not self.is_staging(table))
        """What every question is shown, if there is room."""
        self._descriptions = {fold(label): text for label, text in descriptions.items()}
        self._keys: defaultdict[Table, list[JoinKey]] = defaultdict(list)
        self._outgoing: defaultdict[TableKey, list[JoinKey]] = defaultdict(list)
        seen = {join.ends for join in rejected}
        for join in (*declared_joins(catalog), *joins):
            table, target = (catalog.table(name, schema) for schema, name in (join.table, join.target))
            if table and target and join.ends not in seen:
                seen.add(join.ends)
                self._outgoing[table.key].append(key := JoinKey(table, target, _pairs(join.columns, join.references)))
                self._keys[table].append(key)
                self._keys[target].append(JoinKey(target, table, _pairs(join.references, join.columns)))

    def label(self, name: Name) -> str:
        return self.catalog.label(name.table, name.column)

    def named(self, label: str) -> Name | None:
        """The table or column that a verdict, a note or a model calls `label`."""
        names = {self.label(name): name for name in self._candidates(label) if fold(self.label(name)) == fold(label)}
        return names.get(label) or names.get(fold(label)) or next(reversed(names.values()), None)

    def read_by(self, verdict: Verdict) -> list[Name]:
        return [name for label in verdict.reads if (name := self.named(label))]

    def describe(self, name: Name) -> str:
        described = name.table.column(name.column) if name.column else name.table
        return self._descriptions.get(fold(self.label(name))) or (described.comment if described else "")

    def is_staging(self, table: Table) -> bool:
        """Whether no role may read it, and it is named as the source of other tables, as dbt's `stg_orders` is."""
        return table.key in self.ungranted and bool(
            _STAGING_TABLE.match(table.name) or _STAGING_SCHEMA.search(table.schema)
        )

    def keys(self, table: Table) -> list[JoinKey]:
        return self._keys.get(table, [])

    def foreign_keys(self, table: Table) -> list[JoinKey]:
        """Those of its keys by which it points at a table."""
        return self._outgoing.get(table.key, [])

    def key_columns(self, table: Table) -> set[str]:
        return {*table.primary_key, *(near for key in self.keys(table) for near, _ in key.pairs)}

    def neighbours(self, table: Table) -> list[Table]:
        return list(dict.fromkeys(key.far for key in self.keys(table)))

    def path(self, starts: Iterable[Table], target: Table) -> list[JoinKey] | None:
        """The fewest keys that lead from one of `starts` to `target`."""
        paths: dict[Table, list[JoinKey]] = {table: [] for table in starts}
        frontier = list(paths)
        for _ in range(_LONGEST_PATH):
            keys, frontier = [key for table in frontier for key in self.keys(table)], []
            for key in keys:
                if key.far not in paths:
                    paths[key.far] = [*paths[key.near], key]
                    frontier.append(key.far)
            if target in paths:
                return paths[target]
        return None

    @cached_property
    def index(self) -> Index[Table]:
        def body(table: Table) -> str:
            return " ".join(f"{name.column or ''} {self.describe(name)}" for name in names_in(table))

        return Index((table, table.name, body(table)) for table in self.catalog.tables)

    def _candidates(self, label: str) -> Iterator[Name]:
        """A name may itself hold dots, so a label is tried with each of them as a separator."""
        parts = label.split(".", _MOST_DOTS)
        for start, end in combinations(range(len(parts) + 1), 2):
            for table in self.catalog.tables_like(".".join(parts[start:end]), ".".join(parts[:start]) or None):
                yield Name(table)
                yield from (Name(table, column.name) for column in table.columns_like(".".join(parts[end:])))


def names_in(table: Table) -> list[Name]:
    return [Name(table), *(Name(table, column) for column in table.column_names)]


def schema_of(catalog: Catalog, notes: Notes) -> SchemaIndex:
    return _schema(catalog, tuple(notes.descriptions.items()), *_noted_joins(catalog, notes))


@cached(
    LRUCache(256),
    key=lambda clearance, notes, evidence=None: (clearance.fingerprint, notes.fingerprint, evidence),
    lock=Lock(),
)
def schema_for(clearance: Clearance, notes: Notes, evidence: JoinEvidence | None = None) -> SchemaIndex:
    """Without descriptions that mention a hidden name, or a question with that name in it would find their tables."""
    descriptions = tuple(entry for entry in notes.descriptions.items() if not clearance.conceals(entry[1]))
    catalog = clearance.catalog
    joins, rejected = _noted_joins(catalog, notes)
    if evidence is not None:
        inferred = infer_joins(catalog, evidence, lambda table, column: clearance.access(table).is_whole(column))
        settled = {(join.table, join.columns) for join in joins}
        joins += tuple(join for join in inferred if (join.table, join.columns) not in settled)
    return _schema(catalog, descriptions, joins, rejected, clearance.ungranted)


def _noted_joins(catalog: Catalog, notes: Notes) -> tuple[tuple[Join, ...], tuple[Join, ...]]:
    return tuple(notes.added_joins(catalog)), tuple(notes.dropped_joins(catalog))


@cached(LRUCache(256), lock=Lock())
def _schema(
    catalog: Catalog,
    descriptions: tuple[tuple[str, str], ...],
    joins: tuple[Join, ...],
    rejected: tuple[Join, ...],
    ungranted: frozenset[TableKey] = frozenset(),
) -> SchemaIndex:
    return SchemaIndex(catalog, dict(descriptions), joins, rejected, ungranted)


@lru_cache(4096)
def _pairs(near: tuple[str, ...], far: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    """Cached to keep one copy for all roles."""
    return tuple(zip(near, far, strict=False))
