"""Matches the names of a policy with a catalog: exactly, or else ignoring case where only one name fits."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, pairwise

from policy.catalog import Catalog, Table, TableKey, fold, reachable
from policy.dialects import DIALECTS
from policy.nearest import suggestion
from policy.rules.policy import Policy, SourceText

_QUOTED = re.compile(r'"((?:[^"]|"")+)"')
_SEGMENT = re.compile(r'(?:^|\.)("(?:[^"]|"")+"(?=\.|\Z)|[^.]*)')
_PLAIN = re.compile(r'(?!tag:|(except|rows|masks)\Z)[^."*\s][^."*]*')
_MAX_SEGMENTS = 12


@dataclass(frozen=True)
class UnmatchedName:
    """A restricting name that matches nothing, and what it may once have meant."""

    name: SourceText
    table: TableKey | None = None  # set when the table is there and its column is not
    may_be_column: bool = True


@dataclass
class NameSelection:
    """What some names stand for."""

    schemas: set[str] = field(default_factory=set)
    tables: set[TableKey] = field(default_factory=set)
    columns: dict[TableKey, set[str]] = field(default_factory=dict)
    unresolved: list[UnmatchedName] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.schemas or self.tables or self.columns)

    def add(self, other: "NameSelection") -> None:
        self.schemas |= other.schemas
        self.tables |= other.tables
        for key, columns in other.columns.items():
            self.columns.setdefault(key, set()).update(columns)
        self.unresolved += other.unresolved

    def has_table(self, table: Table) -> bool:
        return table.key in self.tables or table.schema in self.schemas

    def columns_of(self, table: Table) -> frozenset[str]:
        return frozenset(table.column_names if self.has_table(table) else self.columns.get(table.key, ()))

    def touches(self, schema: str) -> bool:
        return schema in self.schemas or any(key[0] == schema for key in (*self.tables, *self.columns))


@dataclass(frozen=True)
class ColumnMigration:
    """An entry of `renames` or `upcoming`. The latter has no old name. `table` is None when it cannot be found."""

    written: SourceText
    table: Table | None
    old: str | None
    new: str


def written_form(*parts: str) -> str:
    """How a policy writes this name, with SQL's quotes around a part that would read as something else."""
    return ".".join(part if _PLAIN.fullmatch(part) else '"' + part.replace('"', '""') + '"' for part in parts)


class NameMatcher:
    def __init__(self, catalog: Catalog, policy: Policy) -> None:
        self._catalog = catalog
        self._dialect = DIALECTS[catalog.dialect]
        self._policy = policy
        self._tables: dict[str, Table | None] = {}
        self._selections: dict[tuple[str, int, str | None], NameSelection] = {}

    def column(self, text: str, table: Table) -> str | None:
        return _pick(text, [column.name for column in table.columns_like(_unquoted(text))])

    def restricted(self, text: str, table: Table) -> set[str] | None:
        """The columns that a restriction on this name narrows: under a rename both, and none yet if it is upcoming."""
        column = self.column(text, table)
        others = self._migrating.get(fold(_unquoted(text)), {}).get(table.key)
        return others if column is None else {column, *(others or ())}

    @cached_property
    def migrations(self) -> list[ColumnMigration]:
        migrations = []
        for written, new in self._policy.renames:
            table, old = self._split(written.text)
            owner, name = self._split(new.text)
            migrations.append(ColumnMigration(written, table, old, name if owner is table else _unquoted(new.text)))
        for written in self._policy.upcoming:
            table, name = self._split(written.text)
            migrations.append(ColumnMigration(written, table, None, name))
        return migrations

    def is_lost(self, migration: ColumnMigration) -> bool:
        """Whether its table is not there, or has the renamed column under none of its names."""
        table = migration.table
        return table is None or (migration.old is not None and not self.restricted(migration.old, table))

    def with_inherited(self, selection: NameSelection) -> NameSelection:
        """A column of a table is also that column of the tables that inherit it."""
        wider = NameSelection()
        wider.add(selection)
        for (schema, name), columns in selection.columns.items():
            table = self._catalog.table(name, schema)
            for child in self._catalog.descendants(table) if table else ():
                wider.columns.setdefault(child.key, set()).update(filter(child.column, columns))
        return wider

    def table(self, text: str) -> Table | None:
        """The one table that `table` or `schema.table` names."""
        if text not in self._tables:
            found = {table for parts in _readings(text) if (table := self._table(parts, self._catalog.schema))}
            self._tables[text] = found.pop() if len(found) == 1 else None
        return self._tables[text]

    def schema(self, wildcard: str) -> str | None:
        """The schema that `schema.*` or `*` names."""
        return self._catalog.schema if wildcard == "*" else self._schema(wildcard.removesuffix(".*"))

    def select(self, name: SourceText, schema: str | None = None) -> NameSelection:
        """All that a restricting name or a tag could mean. A name without a schema is looked for in `schema`."""
        key = (name.text, name.line if name.tag is None else 0, schema)
        if key not in self._selections:
            selection = NameSelection()
            if name.tag is not None:
                for member in self._policy.tags[name.tag]:
                    selection.add(self.with_inherited(self.select(member)))
            else:
                home = self._catalog.schema if schema is None else schema
                for parts in _readings(name.text):
                    selection.add(self._select(parts, home))
                if not selection:
                    selection.unresolved.append(self._unresolved(name, home))
            self._selections[key] = selection
        return self._selections[key]

    def tables_with(self, column: str) -> list[Table]:
        return self._by_column.get(fold(_unquoted(column)), [])

    def explain_miss(self, name: SourceText, table: Table | None = None) -> str:
        """Why a name matches nothing, for the admin. `table` is where it was expected to be a column."""
        catalog = self._catalog
        if ", " in name.text:
            return f"{name.text!r} is read as one name. For several, write a list: [{name.text}]."
        if name.tag is not None:
            return f"{name.text!r} grants nothing: a tag only restricts, under `except`, `masks` or `hidden`."
        if table is not None:
            last = name.text.rpartition(".")[2] or name.text
            what, names, alike = f"column of {catalog.label(table)}", table.column_names, table.columns_like(last)
            if len(alike) > 1:
                return f"{name.text!r} fits several columns that differ only in case. Spell it exactly."
            return f"{name.text!r} is no {what}.{suggestion(last, names)}"
        if name.text.startswith("*."):
            columns = {column for table in catalog.tables for column in table.column_names}
            return f"no table has a column {name.text[2:]!r}.{suggestion(name.text[2:], columns)}"
        if name.text.endswith(".*"):
            return f"{name.text[:-2]!r} is no schema.{suggestion(name.text[:-2], catalog.schemas)}"
        if len(catalog.tables_like(name.text)) > 1:
            return f"{name.text!r} fits several tables that differ only in case. Spell it exactly."
        if holders := self.tables_with(name.text):
            return f"{name.text!r} is no table. For the column, write {catalog.label(holders[0], name.text)!r}."
        return f"{name.text!r} is no table.{suggestion(name.text, map(catalog.label, catalog.tables))}"

    def _select(self, parts: Sequence[str], home: str) -> NameSelection:
        selection = NameSelection()
        *owner, last = parts
        if last == "*":
            schema = home if not owner else self._schema(owner[0]) if len(owner) == 1 else None
            selection.schemas.update(() if schema is None else [schema])
        if table := self._table(owner if last == "*" else parts, home):
            selection.tables.add(table.key)
        if owner[-1:] == ["*"]:
            schema = self._schema(owner[0]) if len(owner) == 2 else None
            for table in self.tables_with(last):
                if len(owner) == 1 or table.schema == schema:
                    selection.columns[table.key] = {column.name for column in table.columns_like(_unquoted(last))}
            for key, others in self._migrating.get(fold(_unquoted(last)), {}).items():
                if len(owner) == 1 or key[0] == schema:
                    selection.columns.setdefault(key, set()).update(others)
        elif (table := self._table(owner, home)) and (columns := self.restricted(last, table)) is not None:
            selection.columns[table.key] = set(columns)
        return selection

    def _split(self, text: str) -> tuple[Table | None, str]:
        """The table and the column that `table.column` names, whether or not the table has that column."""
        for *owner, last in _readings(text):
            if table := self._table(owner, self._catalog.schema):
                return table, _unquoted(last)
        return None, _unquoted(text)

    @cached_property
    def _migrating(self) -> dict[str, dict[TableKey, set[str]]]:
        """By each name in a migration, and then by table, the columns that it stands for today."""
        links: dict[Table, dict[str, set[str]]] = {}
        found: dict[str, dict[TableKey, set[str]]] = {}
        for migration in self.migrations:
            new = fold(migration.new)
            for table in (migration.table, *self._catalog.descendants(migration.table)) if migration.table else ():
                if migration.old is None:
                    found.setdefault(new, {})[table.key] = {column.name for column in table.columns_like(new)}
                else:
                    links.setdefault(table, {}).setdefault(new, set()).add(old := fold(migration.old))
                    links[table].setdefault(old, set()).add(new)
        for table, linked in links.items():
            for name in linked:
                names = reachable([name], linked.get)
                if columns := {column.name for spelling in names for column in table.columns_like(spelling)}:
                    found.setdefault(name, {})[table.key] = columns
        return found

    def _unresolved(self, name: SourceText, home: str) -> UnmatchedName:
        *owner, _ = _SEGMENT.findall(name.text)
        if self._dialect.has_catalogs and len(owner) > 1 and self._schema(schema := ".".join(owner[:2])):
            owner[:2] = [schema]
        table = self._table(owner, home)
        in_schema = len(owner) == 1 and self._schema(owner[0]) is not None
        if table and not in_schema:
            return UnmatchedName(name, table.key)
        return UnmatchedName(name, may_be_column=table is not None or (bool(owner) and not in_schema))

    def _table(self, parts: Sequence[str], home: str) -> Table | None:
        schema = home if len(parts) == 1 else self._schema(parts[0]) if len(parts) == 2 else None
        if schema is None:
            return None
        alike = self._catalog.tables_like(_unquoted(parts[-1]), schema)
        name = _pick(parts[-1], [table.name for table in alike if table.schema == schema])
        return None if name is None else self._catalog.table(name, schema)

    def _schema(self, text: str) -> str | None:
        if self._dialect.has_catalogs and text:
            parts = [_unquoted(part) for part in _SEGMENT.findall(text)]
            if len(parts) > 2 or ".".join(parts) in self._catalog.schemas:
                text = ".".join(parts)
            else:
                text = self._dialect.schema_named(parts, self._catalog.schema)
        return _pick(text, self._schemas.get(fold(_unquoted(text)), [])) if text else None

    @cached_property
    def _schemas(self) -> dict[str, list[str]]:
        schemas: dict[str, list[str]] = {}
        for schema in self._catalog.schemas:
            schemas.setdefault(fold(schema), []).append(schema)
        return schemas

    @cached_property
    def _by_column(self) -> dict[str, list[Table]]:
        tables: dict[str, list[Table]] = {}
        for table in self._catalog.tables:
            for column in table.column_names:
                tables.setdefault(fold(column), []).append(table)
        return tables


def _pick(text: str, alike: Iterable[str]) -> str | None:
    name, names = _unquoted(text), list(alike)
    return name if name in names else names[0] if len(names) == 1 else None


def _unquoted(text: str) -> str:
    quoted = _QUOTED.fullmatch(text)
    return quoted[1].replace('""', '"') if quoted else text


def _readings(text: str) -> Iterator[list[str]]:
    """Every way to cut a name into one, two or three parts, since a real name may hold a dot."""
    yield [text]
    segments = _SEGMENT.findall(text)
    if len(segments) <= _MAX_SEGMENTS and ".".join(segments) == text:
        for count in (1, 2):
            for cuts in combinations(range(1, len(segments)), count):
                yield [".".join(segments[start:end]) for start, end in pairwise((0, *cuts, len(segments)))]
