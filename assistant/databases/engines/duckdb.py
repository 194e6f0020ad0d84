"""DuckDB files, through DuckDB's own driver in a process of its own."""

import os
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl

from pydantic import ByteSize, TypeAdapter, ValidationError

from assistant.databases import errors
from assistant.databases.engines import MAX_ROW_BYTES, Engine, file_identity
from assistant.databases.errors import DatabaseUnavailable, QueryError, error_for_text
from assistant.databases.introspection.listing import SchemaListing, view_query
from assistant.databases.rows import Row
from assistant.databases.urls import file_of
from assistant.errors import SetupError
from policy.importers.ddl.generated import names_in_text

# A reader's lock shuts out every writer, so the file is let go soon after the last query.
_LINGER_SECONDS = 1.0
_SPARE_NAME = "rolesql_file"
_MEMORY_LIMIT = "384MiB"
_SPILL_TIMES = 16
# Beyond DuckDB's own limit, its process needs room for Python, for results and for the stacks of its threads.
_SPARE_BYTES = (384 << 20) + (16 << 20) * (os.cpu_count() or 1)

_numbers = count()
_ERRORS = {
    errors.NOT_GRANTED: "Permission Error",
    errors.NO_FUNCTION: r"Catalog Error: \w+ Function|Binder Error: (No function matches|Could not choose a best)",
    errors.NO_NAME: (
        "Catalog Error: (Table|Schema)|"
        r"Binder Error: (Referenced (column|table)|(Table|Values list) \S+ does not have)"
    ),
    errors.AMBIGUOUS: "Binder Error: Ambiguous reference",
    errors.UNGROUPED: "Binder Error: column .* must appear in the GROUP BY",
    errors.MISPLACED: r"Binder Error: (\w+( BY)? clause cannot contain|aggregate function)",
    errors.BAD_TERM: "Binder Error: ((ORDER|GROUP BY) term|Could not ORDER)",
    errors.WRONG_WIDTH: "Binder Error: (Set operations can only|Subquery returns)",
    errors.SEVERAL_ROWS: "Invalid Input Error: More than one row",
    errors.MIXED_TYPES: "Binder Error: Cannot (compare|mix|deduce)|Mismatch Type Error",
    errors.DIVISION_BY_ZERO: "(Invalid Input|Out of Range) Error: Division by zero",
    errors.OUT_OF_RANGE: "Out of Range Error",
    errors.BAD_VALUE: "Conversion Error|Invalid Input Error",
    errors.TOO_LARGE: "Out of Memory Error",
    errors.BAD_SYNTAX: "Parser Error|Not implemented Error",
}


class _DuckDBError(Exception):
    """Has DuckDB's message."""


class _WorkerProcess:
    """A running `duckdb_worker`."""

    def __init__(self, max_bytes: int) -> None:
        self._control, theirs = socket.socketpair()
        self.spill_folder = tempfile.mkdtemp(prefix="rolesql-duckdb-")
        script = Path(__file__).with_name("duckdb_worker.py")
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", script, str(theirs.fileno()), str(max_bytes), self.spill_folder],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # a crash may print a value
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                # Otherwise its allocator keeps freed memory mapped, where it counts against the cap.
                env=os.environ | {"DUCKDB_JE_MALLOC_CONF": "retain:false"},
            )
        self.stop = weakref.finalize(self, _stop, self.process, self._control, self.spill_folder)

    def session(self) -> "_WorkerSession":
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
            ours.setblocking(True)
            return _WorkerSession(self, Connection(ours.detach()))

    def call(self, method: str, *arguments: Any) -> Any:
        with closing(self.session()) as session:
            return session.call(method, *arguments)


def _stop(process: "subprocess.Popen[bytes]", control: socket.socket, spill_folder: str) -> None:
    process.kill()
    process.wait()
    control.close()
    shutil.rmtree(spill_folder, ignore_errors=True)


class _WorkerSession:
    def __init__(self, worker: _WorkerProcess, channel: Connection) -> None:
        self.worker = worker
        self.number = next(_numbers)
        self._channel = channel

    def call(self, method: str, *arguments: Any) -> Any:
        self._channel.send((method, arguments))
        result, error = self._channel.recv()
        if error is not None:
            raise _DuckDBError(error)
        return result

    def execute(self, sql: str) -> Self:
        self.call("execute", sql)
        return self

    def fetchall(self) -> Any:
        return self.call("fetchall")

    def close(self) -> None:
        self._channel.close()


@dataclass
class _OpenFile:
    worker: _WorkerProcess
    number: int
    alias: str
    identity: object
    holders: int = 1


class DuckDB(Engine[_WorkerSession]):
    dialect = "duckdb"
    advice = "Check that it is a readable DuckDB file, and that no other program has it open for writing."

    def __init__(self, url: str, time_zone: str) -> None:
        self._path = file_of(url)
        self.place = str(self._path)
        self._time_zone = time_zone
        self._memory_limit = _memory_limit(url)
        self._lock = threading.RLock()
        self._worker: _WorkerProcess | None = None
        self._file: _OpenFile | None = None
        self._idle: threading.Timer | None = None
        self._opens = True

    def change_token(self) -> object:
        """Opening the file shuts out writers, so a server's probes leave it shut until it or its log has changed."""
        log = self._path.with_name(f"{self._path.name}.wal")
        with suppress(DatabaseUnavailable):
            return (file_identity(self._path), log.exists() and file_identity(log)) if self._opens else None
        return None

    @contextmanager
    def connect(self) -> Iterator[_WorkerSession]:
        file = self._add_holder()
        try:
            with closing(file.worker.session()) as session:
                session.call("open_cursor", session.number, file.number, file.alias)
                try:
                    yield session
                finally:
                    session.call("close_cursor")
        except _DuckDBError as error:
            if not str(error).startswith("FATAL"):
                raise error_for_text(str(error), _ERRORS) from None
            file.worker.stop()
            raise self.unavailable("DuckDB met an internal error", "Try again.") from None
        except (EOFError, OSError):
            file.worker.stop()
            raise self.unavailable("DuckDB stopped, perhaps for lack of memory", "Try again.") from None
        finally:
            self._drop_holder(file)

    def _add_holder(self) -> _OpenFile:
        """The engine holds the file until it is idle, and each query until it ends."""
        identity = file_identity(self._path)
        with self._lock:
            if self._worker and self._worker.process.poll() is not None:
                self.close()
            if self._file is None or self._file.identity != identity:
                self._release()
                try:
                    self._file = self._open(identity)
                except (_DuckDBError, EOFError, OSError) as error:
                    raise self.unavailable(str(error) or "DuckDB did not start") from None
                finally:
                    self._opens = self._file is not None
            self._file.holders += 1
            if self._idle:
                self._idle.cancel()
            self._idle = threading.Timer(_LINGER_SECONDS, self._release)
            self._idle.daemon = True
            self._idle.start()
            return self._file

    def _open(self, identity: object) -> _OpenFile:
        self._worker = worker = self._worker or _WorkerProcess(self._memory_limit + _SPARE_BYTES)
        number = next(_numbers)
        settings = {
            "memory_limit": f"{self._memory_limit}B",
            "temp_directory": f"{worker.spill_folder}/{number}",
            "max_temp_directory_size": f"{_SPILL_TIMES * self._memory_limit}B",
        }
        alias = worker.call("open_file", number, self.place, _SPARE_NAME, self._time_zone, settings)
        return _OpenFile(worker, number, alias, identity)

    def _drop_holder(self, file: _OpenFile) -> None:
        with self._lock, suppress(_DuckDBError, EOFError, OSError):  # a worker that has stopped holds nothing
            file.holders -= 1
            if not file.holders:
                file.worker.call("close_file", file.number)

    def _release(self) -> None:
        with self._lock:
            if self._idle:
                self._idle.cancel()
            if self._file:
                self._drop_holder(self._file)
                self._file = None

    def select(self, connection: _WorkerSession, sql: str, seconds: float) -> Generator[Row, None, None]:
        labels = connection.call("select", sql)
        if labels is None:
            raise QueryError(errors.NOT_A_QUERY)
        yield tuple(labels)
        while rows := connection.call("fetch_some", MAX_ROW_BYTES):
            for row in rows:
                if row is None:
                    raise QueryError(errors.TOO_LARGE)
                yield pickle.loads(row)

    def interrupt(self, connection: _WorkerSession) -> None:
        connection.worker.call("interrupt", connection.number)

    def listing(self, connection: _WorkerSession) -> SchemaListing:
        return _read_listing(connection, _SPARE_NAME)

    def close(self) -> None:
        with self._lock:
            if self._worker:
                self._worker.stop()
                self._worker = None
            self._release()


def _memory_limit(url: str) -> int:
    text = dict(parse_qsl(url.partition("?")[2])).get("memory_limit", _MEMORY_LIMIT)
    try:
        return int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        raise SetupError("The memory_limit in the DuckDB URL is not a size. Write one such as 4GB.") from None


_HERE = "database_name = current_database()"
_TABLES = f"""
    SELECT schema_name, table_name, comment, NULL FROM duckdb_tables() WHERE {_HERE}
    UNION ALL SELECT schema_name, view_name, comment, sql FROM duckdb_views() WHERE {_HERE} AND NOT internal
    ORDER BY 1, 2"""
_COLUMNS = f"""
    SELECT schema_name, table_name, column_name, data_type, comment FROM duckdb_columns()
    WHERE {_HERE} AND NOT internal AND column_name IS NOT NULL ORDER BY 1, 2, column_index"""
_GENERATED = """
    SELECT table_schema, table_name, column_name, coalesce(generation_expression, '') FROM information_schema.columns
    WHERE table_catalog = current_database() AND is_generated = 'ALWAYS' ORDER BY 1, 2, 3"""
_UNIQUE = f"""
    SELECT schema_name, table_name, constraint_column_names FROM duckdb_constraints()
    WHERE {_HERE} AND constraint_type = 'UNIQUE'
    UNION ALL SELECT schema_name, table_name, [trim(part, '"') FOR part IN expressions::VARCHAR[]] FROM duckdb_indexes()
    WHERE {_HERE} AND is_unique ORDER BY ALL"""
_KEYS = f"""
    SELECT schema_name, table_name, constraint_name, constraint_column_names, referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE {_HERE} AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
    ORDER BY 1, 2, constraint_index"""


def _read_listing(connection: Any, spare_name: str) -> SchemaListing:
    """A database attached as `spare_name` has no name of its own."""
    tables = [
        (schema, name, comment, sql is not None, sql and view_query(sql))
        for schema, name, comment, sql in connection.execute(_TABLES).fetchall()
    ]
    keys = [
        (schema, table, key, column, schema, target, references[position] if target else None)
        for schema, table, key, columns, target, references in connection.execute(_KEYS).fetchall()
        for position, column in enumerate(columns)
    ]
    generated = [
        (schema, table, column, names_in_text(sql, "duckdb"))
        for schema, table, column, sql in connection.execute(_GENERATED).fetchall()
    ]
    [(alias,)] = connection.execute("SELECT current_database()").fetchall()
    name = None if alias == spare_name else alias
    columns, unique = (connection.execute(query).fetchall() for query in (_COLUMNS, _UNIQUE))
    return SchemaListing("main", name, tables, columns, keys, generated, [], unique=unique)
