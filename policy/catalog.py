"""The tables and columns of one database, in their true spelling."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from policy.dialects import Dialect, dialect_named
from policy.errors import PolicyError

TableKey = tuple[str, str]

_TEXT_TYPE = re.compile(
    r"(n?(var)?char(acter)?2?|bpchar|(tiny|medium|long|ci|n)?text|string|clob)\b[^\[]*", re.IGNORECASE
)
_NUMBER_TYPE = re.compile(
    r"(u?(tiny|small|medium|big|huge)?(int|integer|serial)\d*|decimal|numeric|number|real|double|float\d*)\b[^\[]*",
    re.IGNORECASE,
)

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def fold(name: str) -> str:
    """Equal for names that differ only in letter case or in how their accents are composed."""
    return unicodedata.normalize("NFC", name).casefold()


@dataclass(frozen=True)
class Column:
    """`computed_from` names the columns of its table that a generated column's expression reads.

    `base_type` is what a domain stands for. `labels` are an enum's, in their order, also in an array or a domain.
    `collation` is its own, where it has one. Of the live engines only PostgreSQL and SQLite are asked.
    """

    name: str
    type: str = ""
    comment: str = ""
    computed_from: tuple[str, ...] = ()
    base_type: str = ""
    labels: tuple[str, ...] = ()
    collation: str = ""

    @property
    def stored_type(self) -> str:
        return self.base_type or self.type

    @property
    def type_name(self) -> str:
        """`type`, less the labels that it may spell out."""
        return re.sub(r"\(.*\)", "", self.type, flags=re.DOTALL) if self.labels else self.type

    @property
    def holds_text(self) -> bool:
        return _TEXT_TYPE.fullmatch(self.stored_type) is not None

    @property
    def holds_numbers(self) -> bool:
        return _NUMBER_TYPE.fullmatch(self.stored_type) is not None


@dataclass(frozen=True)
class ForeignKey:
    """`columns` of the table that holds it point at `references` of `schema`.`table`."""

    columns: tuple[str, ...]
    schema: str
    table: str
    references: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """A table or a view. `view_sql` is a view's query, where it is known. `parents` are the tables that it inherits.

    `unique_keys` are the other sets of columns that no two rows share, by a constraint or an index over all rows.
    `is_foreign` says that another server holds its rows, or those of a partition or descendant.
    """

    schema: str
    name: str
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    comment: str = ""
    view_sql: str | None = None
    is_view: bool = False
    parents: tuple[TableKey, ...] = ()
    unique_keys: tuple[tuple[str, ...], ...] = ()
    is_foreign: bool = False

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def key(self) -> TableKey:
        return self.schema, self.name

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def column(self, name: str) -> Column | None:
        """The column of exactly this spelling."""
        return next((column for column in self.columns_like(name) if column.name == name), None)

    def columns_like(self, name: str) -> tuple[Column, ...]:
        """The columns of this name in any letter case. Each dialect narrows them by its own rule."""
        return self._folded.get(fold(name), ())

    def is_unique(self, columns: Collection[str]) -> bool:
        """Whether these columns hold a declared key."""
        return any(key and set(key).issubset(columns) for key in (self.primary_key, *self.unique_keys))

    def spelled(self, names: Iterable[str]) -> tuple[str, ...]:
        """These columns in their true spelling, or none if one of them is not there."""
        found = [self.column(name) or next(iter(self.columns_like(name)), None) for name in names]
        return tuple(column.name for column in found if column) if all(found) else ()

    @cached_property
    def sources(self) -> dict[str, frozenset[str]]:
        """Each generated column, with all that it is computed from, through other generated columns too."""
        direct = {column.name: column.computed_from for column in self.columns if column.computed_from}
        return {name: frozenset(reachable([name], direct.get)[1:]) for name in direct}

    @cached_property
    def _folded(self) -> dict[str, tuple[Column, ...]]:
        return _grouped(self.columns, lambda column: fold(column.name))


class Catalog:
    """What a database holds. It never changes, and no look-up slows with its size.

    `schema` is where an unqualified table is looked for; it is "" for a MySQL dump that names no database.
    `name` is the database's own name, where known.
    `overloads` has the built-in functions that a PostgreSQL extension overloads, each with whether only extensions do.
    It is None where unknown.
    `search_path` has the schemas in which a query's unqualified table is looked for, in order. It starts with `schema`.
    `flavor` says which server it is, where several speak the dialect: "mysql" or "mariadb". It is None where unknown.
    """

    def __init__(
        self,
        dialect: str,
        tables: Iterable[Table],
        schema: str | None = None,
        name: str | None = None,
        overloads: Mapping[str, bool] | None = None,
        search_path: Iterable[str] = (),
        flavor: str | None = None,
    ):
        usual = dialect_named(dialect)
        if flavor is not None and flavor not in usual.flavors:
            raise PolicyError(
                f"unknown flavor {flavor!r}. Those of {dialect} are: {', '.join(usual.flavors) or 'none'}."
            )
        self.dialect = dialect
        self.tables = tuple(tables)
        self.flavor = flavor
        self.rules: Dialect = usual if flavor is None else usual.flavors[flavor]
        self.schema = usual.default_schema if schema is None else schema
        self.search_path = tuple(dict.fromkeys((self.schema, *search_path)))
        self.name = name
        self.overloads = overloads
        self._exact = {table.key: table for table in self.tables}
        self._folded = _grouped(self.tables, lambda table: (fold(table.schema), fold(table.name)))
        self.schemas = frozenset(table.schema for table in self.tables) | {self.schema}

    @classmethod
    def from_ddl(cls, ddl: str, dialect: str, schema: str | None = None, flavor: str | None = None) -> "Catalog":
        """Read CREATE statements, or a dump of the schema. `schema` sets the default schema."""
        from policy.importers.ddl import read_ddl

        read = read_ddl(ddl, dialect, schema)
        return cls(dialect, read.tables, read.schema, flavor=flavor) if flavor else read

    def with_tables(self, tables: Iterable[Table]) -> "Catalog":
        """The same database, had it these tables."""
        return Catalog(self.dialect, tables, self.schema, self.name, self.overloads, self.search_path, self.flavor)

    def table(self, name: str, schema: str | None = None) -> Table | None:
        """The table of exactly this spelling, in the default schema unless one is given."""
        return self._exact.get((self.schema if schema is None else schema, name))

    def tables_like(self, name: str, schema: str | None = None) -> tuple[Table, ...]:
        """The tables of this schema and name in any letter case. Each dialect narrows them by its own rule."""
        return self._folded.get((fold(self.schema if schema is None else schema), fold(name)), ())

    def on_search_path(self, name: str) -> Table | None:
        """The first table of exactly this spelling."""
        return next(filter(None, (self.table(name, schema) for schema in self.search_path)), None)

    @cached_property
    def own_types(self) -> dict[str, list[tuple[Table, Column]]]:
        """The columns of each enum and domain, by their `type`."""
        columns: dict[str, list[tuple[Table, Column]]] = {}
        for table in self.tables:
            for column in table.columns:
                if column.labels or column.base_type:
                    columns.setdefault(column.type, []).append((table, column))
        return columns

    def ancestors(self, table: Table) -> list[Table]:
        """The tables that show this one's rows among their own: those that it inherits, at any depth."""
        keys = reachable([table.key], lambda key: self._exact[key].parents if key in self._exact else ())
        return [self._exact[key] for key in keys[1:] if key in self._exact]

    def descendants(self, table: Table) -> list[Table]:
        return [self._exact[key] for key in reachable([table.key], self._children.get)[1:]]

    @cached_property
    def _children(self) -> dict[TableKey, list[TableKey]]:
        children: dict[TableKey, list[TableKey]] = {}
        for child in self.tables:
            for parent in child.parents:
                children.setdefault(parent, []).append(child.key)
        return children

    def label(self, table: Table, column: str | None = None) -> str:
        """How verdicts and messages write a name: "employees", "hr.employees" or "employees.salary"."""
        label = table.name if table.schema == self.schema else f"{table.schema}.{table.name}"
        return label if column is None else f"{label}.{column}"

    @cached_property
    def fingerprint(self) -> str:
        content = repr((self.dialect, self.schema, self.name, self.tables, self.overloads or None))
        if self.search_path[1:] or self.flavor:
            content += repr((self.search_path, self.flavor))
        return hashlib.sha256(content.encode()).hexdigest()[:32]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Catalog) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"<Catalog of {len(self.tables)} {self.dialect} tables>"


def other_keys(keys: Iterable[tuple[str, ...]], primary_key: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    """A table's `unique_keys`: each once, in a fixed order, and none that holds the primary key."""
    return tuple(sorted({key for key in keys if key and not (primary_key and set(primary_key).issubset(key))}))


def reachable(starts: Iterable[_Key], edges: Callable[[_Key], Iterable[_Key] | None]) -> list[_Key]:
    """`starts`, and then all that the edges lead to from them, nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for target in edges(node) or ():
            if target not in seen:
                seen.add(target)
                found.append(target)
    return found


def _grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, tuple[_Item, ...]]:
    groups: dict[_Key, tuple[_Item, ...]] = {}
    for item in items:
        name = key(item)
        groups[name] = (*groups.get(name, ()), item)
    return groups
