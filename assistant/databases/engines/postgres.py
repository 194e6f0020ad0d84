"""PostgreSQL servers."""

import socket
from collections.abc import Generator
from contextlib import closing
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.types.string import TextLoader

from assistant.databases.engines import CONNECT_SECONDS, MAX_ROW_BYTES, SERVER_GRACE_SECONDS, UNKNOWN_ZONE
from assistant.databases.engines.message_limit import within_message_limit
from assistant.databases.engines.pooled import PooledEngine
from assistant.databases.errors import query_error
from assistant.databases.introspection.listing import SchemaListing
from assistant.databases.introspection.postgres import read_listing
from assistant.databases.rows import Row
from assistant.databases.urls import server_of
from assistant.errors import RolesqlError

Connection = psycopg.Connection[Any]

# Local to each transaction, so that they hold behind a pooler too, whatever the login's or the server's defaults.
# Built-in functions come first on the path; the login's schemas stay on it for the operators of extensions.
_PIN = """
    SELECT pg_catalog.set_config(name, value, true) FROM (VALUES
        ('statement_timeout', %s), ('TimeZone', %s), ('standard_conforming_strings', 'on'),
        ('search_path',
            pg_catalog.rtrim(pg_catalog.concat('pg_catalog, ', pg_catalog.current_setting('search_path')), ', ')),
        ('transform_null_equals', 'off'), ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'),
        ('extra_float_digits', '3')
    ) AS setting (name, value)"""
# libpq takes in a row of any size, so the server measures it first. Past the limit, `repeat` fails as too large.
_MEASURED = f"""SELECT * FROM (SELECT * FROM ({{}}
    ) AS query OFFSET 0) AS result
    WHERE pg_catalog.repeat('xx', (pg_catalog.octet_length(ROW(result.*)::text) > {MAX_ROW_BYTES})::int << 30) = '' """
# A client that waits for rows sends nothing, so only keep-alives notice a vanished server. They start after two hours
# unless told otherwise.
_DEFAULTS = {
    "application_name": "rolesql",
    "connect_timeout": CONNECT_SECONDS,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
_MAX_TIMEOUT_MILLISECONDS = 2**31 - 1
# Python's types would turn a month into 30 days, and round the numbers in a JSON document.
_READ_AS_TEXT = ("interval", "json", "jsonb")


class Postgres(PooledEngine[Connection]):
    dialect = "postgres"
    driver_error = psycopg.Error

    def __init__(self, url: str, time_zone: str) -> None:
        self._time_zone = time_zone
        address = server_of(url).set(drivername="postgresql+psycopg")
        options = {name: value for name, value in _DEFAULTS.items() if name not in address.query}
        options |= {"client_encoding": "utf8", "prepare_threshold": None}
        super().__init__(address, connect_args=options, use_native_hstore=False)

    def prepare(self, connection: Connection) -> None:
        connection.read_only = True
        for name in _READ_AS_TEXT:
            connection.adapters.register_loader(name, TextLoader)
        for name in ("date", "time", "timetz", "timestamp", "timestamptz"):
            connection.adapters.register_loader(name, _TemporalLoader)

    def select(self, connection: Connection, sql: str, seconds: float) -> Generator[Row, None, None]:
        milliseconds = int(min(1000 * (seconds + SERVER_GRACE_SECONDS), _MAX_TIMEOUT_MILLISECONDS))
        try:
            connection.execute(_PIN, [str(milliseconds), self._time_zone])
        except psycopg.errors.InvalidParameterValue as error:
            raise self.unavailable(error, UNKNOWN_ZONE) from None
        sql = _MEASURED.format(sql.rstrip().removesuffix(";"))
        # Streaming holds one row at a time, and its protocol refuses a second statement.
        with (
            connection.cursor() as cursor,
            closing(cursor.stream(sql.encode())) as stream,  # type: ignore[type-var]
            closing(within_message_limit(connection.fileno(), stream)) as rows,
        ):
            first = next(rows, None)
            # With no rows the cursor learns no labels, but the finished portal still has them.
            result = cursor.pgresult if first is not None else connection.pgconn.describe_portal(b"")
            assert result is not None
            yield tuple((result.fname(index) or b"").decode() for index in range(result.nfields))
            if first is not None:
                yield first
                yield from rows

    def interrupt(self, connection: Connection) -> None:
        try:
            connection.cancel_safe(timeout=CONNECT_SECONDS)
        except psycopg.OperationalError:
            # psycopg has no time limit on reading, so a silent server would keep the worker for ever. Hang up.
            with socket.socket(fileno=socket.dup(connection.fileno())) as duplicate:
                duplicate.shutdown(socket.SHUT_RDWR)

    def translate(self, error: psycopg.Error, connection: Connection) -> RolesqlError:
        state = error.sqlstate or ""
        if connection.closed or state.startswith(("08", "57P")):
            return self.lost()
        if state.startswith(("40", "55P03")):  # the first is also how a standby ends a query that holds up replication
            return self.contended()
        return query_error(state)

    def listing(self, connection: Connection) -> SchemaListing:
        return read_listing(connection)


class _TemporalLoader(Loader):
    """psycopg's own loader, or the text where Python has no such value: infinity, 24:00, a year BC."""

    def __init__(self, oid: int, context: Any = None) -> None:
        super().__init__(oid, context)
        usual = psycopg.adapters.get_loader(oid, self.format)
        assert usual is not None
        self._usual = usual(oid, context)

    def load(self, data: Buffer) -> Any:
        try:
            return self._usual.load(data)
        except psycopg.DataError:
            return bytes(data).decode()
