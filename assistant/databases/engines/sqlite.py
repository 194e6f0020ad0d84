"""SQLite files."""

import sqlite3
import weakref
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from typing import Any

from sqlalchemy import URL

from assistant.databases import errors
from assistant.databases.engines import CONNECT_SECONDS, MAX_ROW_BYTES, file_identity
from assistant.databases.engines.pooled import PooledEngine
from assistant.databases.errors import QueryError, error_for_text
from assistant.databases.introspection.listing import SchemaListing, view_query
from assistant.databases.rows import Row
from assistant.databases.urls import file_of
from assistant.errors import RolesqlError
from policy.catalog import Column
from policy.errors import PolicyError
from policy.importers.ddl import read_ddl
from policy.importers.ddl.views import indexes_another_table

# SQLite can limit a value, or the heap of the whole process. So a statement's values share this budget.
_STATEMENT_BYTES = 256 << 20
_LEAST_VALUE_BYTES = 128 << 10
_FILE_ERRORS = ("SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_CORRUPT", "SQLITE_IOERR", "SQLITE_NOTADB")
_ERRORS = {
    errors.NOT_A_QUERY: "attempt to write|You can only execute one|too many attached|cannot VACUUM",
    errors.NO_FUNCTION: "no such function|wrong number of arguments",
    errors.NO_NAME: "no such (table|column)",
    errors.AMBIGUOUS: "ambiguous column",
    errors.MISPLACED: "misuse of|aggregate functions are not|HAVING clause|a GROUP BY",
    errors.BAD_TERM: r"\d+\w\w (ORDER|GROUP) BY term",
    errors.WRONG_WIDTH: "SELECTs to the left|sub-select returns|row value misused",
    errors.MIXED_TYPES: "datatype mismatch",
    errors.OUT_OF_RANGE: "integer overflow",
    errors.BAD_VALUE: "malformed JSON",
    errors.TOO_LARGE: "string or blob too big|database or disk is full",
    errors.BAD_SYNTAX: "near |incomplete input|unrecognized token",
}


class SQLite(PooledEngine[sqlite3.Connection]):
    dialect = "sqlite"
    advice = "Check that it is a readable SQLite file, and that no writer keeps it locked."
    driver_error = sqlite3.Error

    def __init__(self, url: str, time_zone: str) -> None:
        self._path = file_of(url)
        self._identity: object = None
        self._listed: tuple[list[Row], SchemaListing] | None = None
        super().__init__(URL.create("sqlite"), creator=self._open)
        self.place = str(self._path)

    def _open(self) -> sqlite3.Connection:
        address = f"{self._path.as_uri()}?mode=ro"
        return sqlite3.connect(address, CONNECT_SECONDS, isolation_level=None, check_same_thread=False, uri=True)

    def prepare(self, connection: sqlite3.Connection) -> None:
        # SQLite stores whatever bytes it is given as text. Escapes keep such values distinct.
        connection.text_factory = lambda data: data.decode(errors="backslashreplace")
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO reach other files
        printf = _Printf()
        for name in ("printf", "format"):
            connection.create_function(name, -1, printf, deterministic=True)
        connection.execute("PRAGMA query_only = ON")
        connection.execute("PRAGMA schema_version").fetchall()  # until now the file has not been read

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        identity = file_identity(self._path)
        if identity != self._identity:
            self._identity = identity
            self.close()
        with super().connect() as connection:
            yield connection

    def select(self, connection: sqlite3.Connection, sql: str, seconds: float) -> Generator[Row, None, None]:
        share = _STATEMENT_BYTES // (1 + sql.count(",") + sql.count("("))
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(max(share, _LEAST_VALUE_BYTES), MAX_ROW_BYTES))
        cursor = connection.execute(sql)
        if cursor.description is None:
            self.discard(connection)
            raise QueryError(errors.NOT_A_QUERY)
        with closing(cursor):
            yield tuple(column[0] for column in cursor.description)
            yield from cursor

    def interrupt(self, connection: sqlite3.Connection) -> None:
        connection.interrupt()

    def translate(self, error: sqlite3.Error, connection: sqlite3.Connection) -> RolesqlError:
        if (getattr(error, "sqlite_errorname", None) or "").startswith(_FILE_ERRORS):
            return self.unavailable(error)
        return error_for_text(str(error), _ERRORS)

    def listing(self, connection: sqlite3.Connection) -> SchemaListing:
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_ROW_BYTES)
        self._listed = listed = _read_listing(connection, self._listed)
        return listed[1]


class _Printf:
    """SQLite's own printf, which gives NULL for a text that is too long. This one fails, as its other functions do."""

    def __init__(self) -> None:
        self._scratch = sqlite3.connect(":memory:", check_same_thread=False)
        self._scratch.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_ROW_BYTES)
        weakref.finalize(self, self._scratch.close)

    def __call__(self, pattern: Any = None, *values: Any) -> str | None:
        if pattern is None:
            return None
        [(text,)] = self._scratch.execute(f"SELECT printf('.' || ?{', ?' * len(values)})", [pattern, *values])
        if text is None:
            raise OverflowError  # which the driver reports as too big
        return str(text[1:]) if pattern != "" else None


_OBJECTS = r"""
    SELECT name, type = 'view', sql FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY rowid"""
_COLUMNS = "SELECT name, type, pk, hidden > 1 FROM pragma_table_xinfo(?) WHERE hidden != 1"
_INDEXES = "SELECT sql FROM sqlite_master WHERE type = 'index' ORDER BY rowid"
_UNIQUE = """
    SELECT i.name, c.name FROM pragma_index_list(?) i, pragma_index_info(i.name) c
    WHERE i."unique" AND NOT i.partial ORDER BY i.name, c.seqno"""
_KEYS = 'SELECT id, "from", "table", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq'

_Listed = tuple[list[Row], SchemaListing]


def _read_listing(connection: sqlite3.Connection, earlier: _Listed | None) -> _Listed:
    """The file's CREATE statements with the listing that follows from them. `earlier` is kept if they are the same."""
    connection.execute("BEGIN")
    objects = connection.execute(_OBJECTS).fetchall()
    statements = objects + connection.execute(_INDEXES).fetchall()
    if earlier and earlier[0] == statements:
        return earlier
    listing = SchemaListing("main", None, [], [], [], [], [])
    shadows = _shadows(connection, objects)
    for name, is_view, sql in objects:
        if name not in shadows:
            _list_table(connection, listing, name, bool(is_view), sql)
    unique = [
        ("main", table, [column for _, column in parts])
        for _, table, *_ in listing.tables
        for _, parts in groupby(connection.execute(_UNIQUE, [table]).fetchall(), lambda row: row[0])
    ]
    return statements, listing._replace(unique=unique, types=list(_collations(objects, listing)))


def _collations(objects: list[Row], listing: SchemaListing) -> Iterator[tuple[str, str, str, str, tuple[()], str]]:
    """A column whose definition cannot be read gets one that equals no other's."""
    collated = {name: _declared(sql) for name, is_view, sql in objects if not is_view and "collate" in sql.lower()}
    for schema, table, name, _, _ in listing.columns:
        if table in collated:
            column = collated[table].get(name)
            yield schema, table, name, "", (), column.collation if column else f"that of {table}.{name}"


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
        sources = {name: column.computed_from for name, column in _declared(sql).items()}
        listing.generated.extend(("main", table, name, sources.get(name) or None) for name in generated)


def _declared(sql: str) -> dict[str, Column]:
    """Only the CREATE statement gives a column's expression and collation. Empty when it cannot be read."""
    try:
        tables = read_ddl(sql, "sqlite").tables
    except PolicyError:
        return {}
    return {column.name: column for table in tables for column in table.columns}
