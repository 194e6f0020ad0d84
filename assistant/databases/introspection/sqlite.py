"""SQLite's schema."""

import sqlite3

from assistant.databases.introspection.listing import SchemaListing, view_query
from assistant.databases.rows import Row
from policy.errors import PolicyError
from policy.importers.ddl import read_ddl
from policy.importers.ddl.views import indexes_another_table

_OBJECTS = r"""
    SELECT name, type = 'view', sql FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY rowid"""
_COLUMNS = "SELECT name, type, pk, hidden > 1 FROM pragma_table_xinfo(?) WHERE hidden != 1"
_KEYS = 'SELECT id, "from", "table", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq'

Listed = tuple[list[Row], SchemaListing]


def read_listing(connection: sqlite3.Connection, earlier: Listed | None) -> Listed:
    """The file's CREATE statements with the listing that follows from them. `earlier` is kept if they are the same."""
    connection.execute("BEGIN")
    objects = connection.execute(_OBJECTS).fetchall()
    if earlier and earlier[0] == objects:
        return earlier
    listing = SchemaListing("main", None, [], [], [], [], [])
    shadows = _shadows(connection, objects)
    for name, is_view, sql in objects:
        if name not in shadows:
            _list_table(connection, listing, name, bool(is_view), sql)
    return objects, listing


def _shadows(connection: sqlite3.Connection, objects: list[Row]) -> set[str]:
    """A full-text table keeps a copy of its content in shadow tables, which no wildcard should grant."""
    if sqlite3.sqlite_version_info >= (3, 37):
        return {row[1] for row in connection.execute("PRAGMA table_list") if row[2] == "shadow"}
    # An older SQLite ignores that pragma, so there all that is named like one counts.
    owners = tuple(f"{name}_" for name, _, sql in objects if sql.startswith("CREATE VIRTUAL TABLE"))
    return {name for name, _, _ in objects if name.startswith(owners)}


def _list_table(connection: sqlite3.Connection, listing: SchemaListing, table: str, is_view: bool, sql: str) -> None:
    try:
        columns = connection.execute(_COLUMNS, [table]).fetchall()
    except sqlite3.OperationalError:  # a view of a dropped table, or a virtual table whose module is absent
        return
    query = view_query(sql) if is_view else None
    listing.tables.append(("main", table, None, is_view or indexes_another_table(sql), query))
    listing.columns.extend(("main", table, name, kind, None) for name, kind, _, _ in columns)
    primary = sorted((position, name) for name, _, position, _ in columns if position)
    listing.keys.extend(("main", table, "", name, None, None, None) for _, name in primary)
    for key, name, target, reference in connection.execute(_KEYS, [table]):
        listing.keys.append(("main", table, str(key), name, "main", target, reference))
    if generated := [name for name, _, _, is_generated in columns if is_generated]:
        sources = _sources(sql)
        listing.generated.extend(("main", table, name, sources.get(name) or None) for name in generated)


def _sources(sql: str) -> dict[str, tuple[str, ...]]:
    """Only the CREATE statement says what a column is computed from. Empty when it cannot be read."""
    try:
        tables = read_ddl(sql, "sqlite").tables
    except PolicyError:
        return {}
    return {column.name: column.computed_from for table in tables for column in table.columns}
