"""What an engine says of its own schema, and the catalog made from that."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from policy.catalog import Catalog, Column, ForeignKey, Table, TableKey, other_keys

_TOKEN = re.compile(r""""[^"]*"|'[^']*'|`[^`]*`|\[[^]]*]|--[^\n]*|/\*.*?\*/|[\w$]+""", re.DOTALL)


class SchemaListing(NamedTuple):
    """Plain rows, in a stable order, so that seeing that nothing has changed is cheap."""

    schema: str
    name: str | None
    # schema, table, comment, whether it is a view, the view's query
    tables: list[tuple[str, str, str | None, bool, str | None]]
    # schema, table, column, type, comment
    columns: list[tuple[str, str, str, str, str | None]]
    # schema, table, the key's name, column, and the schema, table and column it points at (none for a primary key)
    keys: list[tuple[str, str, str, str, str | None, str | None, str | None]]
    # schema, table, column, and the names in its expression (None when that cannot be read)
    generated: list[tuple[str, str, str, tuple[str, ...] | None]]
    # schema, table, and the schema and name of a table that it inherits
    parents: list[tuple[str, str, str, str]]
    overloads: dict[str, bool] | None = None  # as in Catalog
    # schema, table, and the columns of a unique key, with None for an expression
    unique: Sequence[tuple[str, str, Sequence[str | None]]] = ()
    # schema, table, column, and its base type, labels and collation, where its type's text does not tell them
    types: Sequence[tuple[str, str, str, str, Sequence[str], str]] = ()
    search_path: Sequence[str] = ()  # as in Catalog
    flavor: str | None = None  # the same
    foreign: frozenset[TableKey] = frozenset()  # the tables with rows on another server


def view_query(statement: str) -> str | None:
    """What follows AS in a CREATE VIEW statement."""
    keyword = next((token for token in _TOKEN.finditer(statement) if token[0].upper() == "AS"), None)
    return statement[keyword.end() :].strip().removesuffix(";") if keyword else None


def build_catalog(dialect: str, listing: SchemaListing) -> Catalog:
    # Here, so that admin commands start without the SQL parser.
    from policy.importers.ddl.generated import computed
    from policy.importers.ddl.types import labels_in

    types = {
        (schema, table, name): (base, tuple(labels), order)
        for schema, table, name, base, labels, order in listing.types
    }
    columns: dict[TableKey, list[Column]] = defaultdict(list)
    for schema, table, name, kind, comment in listing.columns:
        base_type, labels, collation = types.get((schema, table, name)) or ("", labels_in(kind, dialect), "")
        columns[schema, table].append(Column(name, kind, comment or "", (), base_type, labels, collation))
    for schema, table, name, names in listing.generated:
        own = columns[schema, table]
        own[:] = [computed(column, names, own) if column.name == name else column for column in own]

    parents: dict[TableKey, list[TableKey]] = defaultdict(list)
    for schema, table, parent_schema, parent in listing.parents:
        parents[schema, table].append((parent_schema, parent))

    primary: dict[TableKey, list[str]] = defaultdict(list)
    foreign: dict[TableKey, dict[tuple[str, str, str], list[tuple[str, str | None]]]] = defaultdict(dict)
    for schema, table, key, name, to_schema, to_table, to_column in listing.keys:
        if to_table is None:
            primary[schema, table].append(name)
        else:
            foreign[schema, table].setdefault((key, to_schema or schema, to_table), []).append((name, to_column))

    unique: dict[TableKey, list[tuple[str, ...]]] = defaultdict(list)
    for schema, table, parts in listing.unique:
        if {column.name for column in columns[schema, table]}.issuperset(parts):
            unique[schema, table].append(tuple(filter(None, parts)))

    tables = [
        Table(
            schema,
            name,
            tuple(columns[schema, name]),
            tuple(primary[schema, name]),
            comment=comment or "",
            view_sql=sql,
            is_view=bool(view),
            parents=tuple(parents[schema, name]),
            unique_keys=other_keys(unique[schema, name], tuple(primary[schema, name])),
            is_foreign=(schema, name) in listing.foreign,
        )
        for schema, name, comment, view, sql in listing.tables
    ]
    unlinked = Catalog(dialect, tables)

    def link(table: Table) -> Table:
        keys = (
            _foreign_key(table, pairs, unlinked.table(target, schema), unlinked.tables_like(target, schema))
            for (_, schema, target), pairs in foreign[table.key].items()
        )
        return replace(table, foreign_keys=tuple(dict.fromkeys(key for key in keys if key)))

    linked = [link(table) if table.key in foreign else table for table in tables]
    return Catalog(
        dialect, linked, listing.schema, listing.name, listing.overloads, listing.search_path, listing.flavor
    )


def _foreign_key(
    table: Table, pairs: list[tuple[str, str | None]], exact: Table | None, alike: tuple[Table, ...]
) -> ForeignKey | None:
    """The key in true spelling. SQLite takes any letter case, an implied primary key, and keys that lead nowhere."""
    target = exact or next(iter(alike), None)
    if target is None:
        return None
    columns = table.spelled(column for column, _ in pairs)
    named = [reference for _, reference in pairs if reference]
    references = target.spelled(named) if named else target.primary_key
    if len(columns) == len(references) == len(pairs):
        return ForeignKey(columns, target.schema, target.name, references)
    return None
