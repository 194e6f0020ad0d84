"""SQLite files."""

import sqlite3
import weakref
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

from sqlalchemy import URL

from assistant.databases.engines import CONNECT_SECONDS, MAX_ROW_BYTES, file_identity
from assistant.databases.engines.pooled import PooledEngine
from assistant.databases.errors import NOT_A_QUERY, QueryError, query_error
from assistant.databases.introspection.listing import SchemaListing
from assistant.databases.introspection.sqlite import read_listing
from assistant.databases.rows import Row
from assistant.databases.urls import file_of
from assistant.errors import RolesqlError

# SQLite can limit a value, or the heap of the whole process. So a statement's values share this budget.
_STATEMENT_BYTES = 256 << 20
_LEAST_VALUE_BYTES = 128 << 10
_FILE_ERRORS = ("SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_CORRUPT", "SQLITE_IOERR", "SQLITE_NOTADB")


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
            raise QueryError(NOT_A_QUERY)
        with closing(cursor):
            yield tuple(column[0] for column in cursor.description)
            yield from cursor

    def interrupt(self, connection: sqlite3.Connection) -> None:
        connection.interrupt()

    def translate(self, error: sqlite3.Error, connection: sqlite3.Connection) -> RolesqlError:
        if (getattr(error, "sqlite_errorname", None) or "").startswith(_FILE_ERRORS):
            return self.unavailable(error)
        return query_error(str(error))

    def listing(self, connection: sqlite3.Connection) -> SchemaListing:
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_ROW_BYTES)
        self._listed = listed = read_listing(connection, self._listed)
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
