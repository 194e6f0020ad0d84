"""DuckDB files, through DuckDB's own driver."""

import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from assistant.databases.engines import Engine
from assistant.databases.engines.files import file_identity
from assistant.databases.faults import NOT_A_QUERY, DatabaseUnavailable, QueryError, query_error
from assistant.databases.introspection.duckdb import read_listing
from assistant.databases.listing import Listing
from assistant.databases.rows import Row
from assistant.databases.urls import file_of

# A reader's lock shuts out every writer, so the file is let go soon after the last query.
_LINGER_SECONDS = 1.0
_FETCH_ROWS = 64
_SPARE_NAME = "rolesql_file"
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
# Python's types would turn a month into 30 days, and drop nanoseconds.
_READ_AS_TEXT = {"interval", "timestamp_ns", "time_ns"}


@dataclass
class _OpenFile:
    instance: DuckDBPyConnection
    alias: str
    identity: object
    holders: int = 1


class DuckDB(Engine[DuckDBPyConnection]):
    dialect = "duckdb"
    advice = "Check that it is a readable DuckDB file, and that no other program has it open for writing."

    def __init__(self, url: str, time_zone: str) -> None:
        self._path = file_of(url)
        self.place = str(self._path)
        self._time_zone = time_zone
        self._lock = threading.RLock()
        self._file: _OpenFile | None = None
        self._idle: threading.Timer | None = None
        self._opens = True

    def stamp(self) -> object:
        """Opening the file shuts out writers, so a server's probes leave it shut until it or its log has changed."""
        log = self._path.with_name(f"{self._path.name}.wal")
        with suppress(DatabaseUnavailable):
            return (file_identity(self._path), log.exists() and file_identity(log)) if self._opens else None
        return None

    @contextmanager
    def connect(self) -> Iterator[DuckDBPyConnection]:
        file = self._hold()
        try:
            with closing(file.instance.cursor()) as connection:
                connection.execute(f"USE {_name(file.alias)}")
                yield connection
        except duckdb.FatalException:
            self.close()
            raise self.unavailable("DuckDB met an internal fault", "Try again.") from None
        except duckdb.Error as error:
            raise query_error(str(error)) from None
        except (OverflowError, ValueError):  # a value that has no Python form
            raise query_error("Out of Range Error") from None
        finally:
            self._let_go(file)

    def _hold(self) -> _OpenFile:
        """The engine holds the file until it is idle, and each query until it ends."""
        identity = file_identity(self._path)
        with self._lock:
            if self._file is None or self._file.identity != identity:
                self.close()
                try:
                    self._file = _OpenFile(*self._open(), identity)
                except duckdb.Error as error:
                    raise self.unavailable(error) from None
                finally:
                    self._opens = self._file is not None
            self._file.holders += 1
            if self._idle:
                self._idle.cancel()
            self._idle = threading.Timer(_LINGER_SECONDS, self.close)
            self._idle.daemon = True
            self._idle.start()
            return self._file

    def _let_go(self, file: _OpenFile) -> None:
        with self._lock:
            file.holders -= 1
            if not file.holders:
                file.instance.close()

    def _open(self) -> tuple[DuckDBPyConnection, str]:
        # Attached to a private instance: connecting by path would share one, and its settings, with the whole process.
        instance = duckdb.connect(":memory:", config=_SETTINGS)
        instance.execute(f"ATTACH {_string(self.place)} AS {_SPARE_NAME} (TYPE duckdb, READ_ONLY)")
        # Views may name the database by its file. But if a schema has that name too, `schema.table` is ambiguous.
        alias = self._path.stem
        taken = instance.execute("SELECT lower(schema_name), lower(database_name) FROM duckdb_schemas()").fetchall()
        if any(alias.lower() in names for names in taken):
            alias = _SPARE_NAME
        else:
            instance.execute(f"ALTER DATABASE {_SPARE_NAME} SET ALIAS TO {_name(alias)}")
        instance.execute(f"SET GLOBAL TimeZone = {_string(self._time_zone)}")
        instance.execute("SET enable_external_access = false; SET lock_configuration = true")
        return instance, alias

    def select(self, connection: DuckDBPyConnection, sql: str, seconds: float) -> Generator[Row, None, None]:
        if [statement.type for statement in connection.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
            raise QueryError(NOT_A_QUERY)
        relation = connection.sql(sql)
        casts = ["::VARCHAR" * (kind.id in _READ_AS_TEXT) for kind in relation.types]
        if any(casts):
            sql = relation.project(", ".join(f"#{place}{cast}" for place, cast in enumerate(casts, 1))).sql_query()
        connection.execute(sql)
        yield tuple(relation.columns)
        while rows := connection.fetchmany(_FETCH_ROWS):
            yield from rows

    def interrupt(self, connection: DuckDBPyConnection) -> None:
        connection.interrupt()

    def listing(self, connection: DuckDBPyConnection) -> Listing:
        return read_listing(connection, _SPARE_NAME)

    def close(self) -> None:
        with self._lock:
            if self._idle:
                self._idle.cancel()
            if self._file:
                self._let_go(self._file)
                self._file = None


def _name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
