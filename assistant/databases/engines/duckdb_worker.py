"""The process that DuckDB runs in, so that the system can cap its memory: its own limit leaves out computed strings.

It is run as a script, and imports nothing of rolesql, to start quickly. Each socket sent to it is a `DuckDbSession`.
"""

import os
import pickle
import resource
import shutil
import socket
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection
from duckdb.sqltypes import DuckDBPyType

_THREADS = 24  # more than the queries that run at once, so that one is free to interrupt them
_STACK_BYTES = 8 << 20
_BATCH_ROWS = 256
_BATCH_BYTES = 1 << 20
_ERROR_CHARACTERS = 500  # a message may quote a huge value
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
# Python's types would turn a month into 30 days, drop nanoseconds, and make a year of infinity.
_READ_AS_TEXT = ("interval", "timestamp_ns", "time_ns")
_MAY_BE_INFINITE = ("date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp with time zone")

_instances: dict[int, DuckDBPyConnection] = {}
_cursors: dict[int, DuckDBPyConnection] = {}


class DuckDbSession:
    """The calls that the parent makes. It numbers the open files and the cursors."""

    def __init__(self) -> None:
        self._number: int | None = None

    def open_file(self, file: int, path: str, spare_name: str, time_zone: str, settings: dict[str, Any]) -> str:
        """Give the name under which the file was attached."""
        instance = duckdb.connect(":memory:", config=_SETTINGS | settings)
        instance.execute(f"ATTACH {_string(path)} AS {spare_name} (TYPE duckdb, READ_ONLY)")
        # Views may name the database by its file. But if a schema has that name too, `schema.table` is ambiguous.
        alias = Path(path).stem
        taken = instance.execute("SELECT lower(schema_name), lower(database_name) FROM duckdb_schemas()").fetchall()
        if any(alias.lower() in names for names in taken):
            alias = spare_name
        else:
            instance.execute(f"ALTER DATABASE {spare_name} SET ALIAS TO {_name(alias)}")
        instance.execute(f"SET GLOBAL TimeZone = {_string(time_zone)}")
        instance.execute("SET enable_external_access = false; SET lock_configuration = true")
        _instances[file] = instance
        return alias

    def close_file(self, file: int) -> None:
        _instances.pop(file).close()

    def open_cursor(self, number: int, file: int, alias: str) -> None:
        self._number = number
        self._cursor = _cursors[number] = _instances[file].cursor()
        self._cursor.execute(f"USE {_name(alias)}")

    def close_cursor(self) -> None:
        if self._number in _cursors:
            _cursors.pop(self._number).close()

    def interrupt(self, number: int) -> None:
        if cursor := _cursors.get(number):
            cursor.interrupt()

    def execute(self, sql: str) -> None:
        self._cursor.execute(sql)

    def fetchall(self) -> list[Any]:
        return self._cursor.fetchall()

    def select(self, sql: str) -> list[str] | None:
        """Start a query, and give its labels. None for any other statement."""
        if [statement.type for statement in self._cursor.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
            return None
        relation = self._cursor.sql(sql)
        columns = [f"#{place}" for place in range(1, len(relation.types) + 1)]
        exact = list(map(_exact, columns, relation.types))
        self._cursor.execute(sql if exact == columns else relation.project(", ".join(exact)).sql_query())
        return relation.columns

    def fetch_some(self, max_row_bytes: int) -> list[bytes | None]:
        """The next rows, each pickled. None stands for one that is too large."""
        rows: list[bytes | None] = []
        size = 0
        while len(rows) < _BATCH_ROWS and size < _BATCH_BYTES and (row := self._cursor.fetchone()):
            pickled = pickle.dumps(row)
            size += len(pickled)
            rows.append(pickled if len(pickled) <= max_row_bytes else None)
        return rows


def _exact(value: str, kind: DuckDBPyType, depth: int = 0) -> str:
    """SQL for the value, with DuckDB's text in place of each part that Python cannot hold."""
    if kind.id in _READ_AS_TEXT:
        return f"{value}::VARCHAR"
    if kind.id in _MAY_BE_INFINITE:  # Python gets a union's member alone
        either = f"UNION(text VARCHAR, moment {kind})"
        text, moment = f"union_value(text := {value}::VARCHAR)", f"union_value(moment := {value})"
        return f"CASE WHEN system.main.isinf({value}) THEN {text}::{either} ELSE {moment}::{either} END"
    item = f"item_{depth}"
    members: list[Any] = kind.children if kind.id in ("list", "array", "map", "struct", "tuple") else []
    if kind.id in ("list", "array") and (exact := _exact(item, members[0][1], depth + 1)) != item:
        return f"system.main.list_transform({value}, lambda {item}: {exact})"
    if kind.id not in ("map", "struct", "tuple"):
        return value
    is_named = all(name for name, _ in members)
    whole = item if kind.id == "map" else value
    parts = [f"({whole})[{_string(name) if is_named else place}]" for place, (name, _) in enumerate(members, 1)]
    exacts = [_exact(part, member, depth + 1) for part, (_, member) in zip(parts, members, strict=True)]
    if exacts == parts:
        return value
    fields = ", ".join(f"{_string(name)}: {sql}" for (name, _), sql in zip(members, exacts, strict=True))
    struct = f"{{{fields}}}" if is_named else f"row({', '.join(exacts)})"
    if kind.id != "map":
        return f"CASE WHEN {value} IS NOT NULL THEN {struct} END"
    return f"map_from_entries(system.main.list_transform(map_entries({value}), lambda {item}: {struct}))"


def _name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _answer(session: DuckDbSession, method: str, arguments: list[Any]) -> tuple[Any, str | None]:
    """The result, or else an error's text."""
    try:
        return getattr(session, method)(*arguments), None
    except duckdb.Error as error:
        return None, error.args[0][:_ERROR_CHARACTERS]
    except MemoryError:
        return None, "Out of Memory Error"
    except (OverflowError, ValueError):  # a value that has no Python form
        return None, "Out of Range Error"


def _serve(parent: socket.socket, spill_folder: str) -> None:
    try:
        while descriptors := socket.recv_fds(parent, 1, 1)[1]:
            session = DuckDbSession()
            with Connection(descriptors[0]) as channel, suppress(EOFError, OSError):
                while True:
                    channel.send(_answer(session, *channel.recv()))
            session.close_cursor()
    finally:
        shutil.rmtree(spill_folder, ignore_errors=True)
        os._exit(0)  # the parent is gone, or will start another


def main(control: int, max_bytes: int, spill_folder: str) -> None:
    max_bytes += _THREADS * _STACK_BYTES
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (max_bytes if soft < 0 else min(max_bytes, soft), hard))
    parent = socket.socket(fileno=control)
    threading.stack_size(_STACK_BYTES)
    for _ in range(_THREADS):  # all now, since a large query may leave no room for another's stack
        threading.Thread(target=_serve, args=[parent, spill_folder]).start()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
