"""MySQL and MariaDB servers."""

import re
import ssl
from collections.abc import Generator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import pymysql
from pymysql.connections import MAX_PACKET_LEN
from pymysql.constants import ER, FIELD_TYPE
from pymysql.converters import conversions
from pymysql.cursors import SSCursor
from sqlalchemy import URL

from assistant.databases import errors
from assistant.databases.engines import CATALOG_SECONDS, CONNECT_SECONDS, MAX_ROW_BYTES, SERVER_GRACE_SECONDS
from assistant.databases.engines.pooled import PooledEngine
from assistant.databases.errors import QueryError, error_for_code
from assistant.databases.introspection.listing import SchemaListing
from assistant.databases.rows import Row
from assistant.databases.urls import server_of
from assistant.errors import RolesqlError
from policy.catalog import fold
from policy.importers.ddl.generated import names_in_text

Connection = Any  # PyMySQL has no types

# A TIME may be negative or longer than a day, so it stays text.
_CONVERSIONS = {kind: convert for kind, convert in conversions.items() if kind != FIELD_TYPE.TIME}
_CONVERSIONS[FIELD_TYPE.BIT] = int.from_bytes
# The guard prints for the plain syntax: under ANSI_QUOTES or NO_BACKSLASH_ESCAPES its SQL would mean something else.
# Without ONLY_FULL_GROUP_BY, a column beside an aggregate would come from any row.
_PIN = "SET SESSION sql_mode = 'ONLY_FULL_GROUP_BY', sql_auto_is_null = 0, sql_select_limit = 18446744073709551615"
# MariaDB would give 'ADA' the answer that a subquery gave for 'ada', even in a row filter that tells them apart.
_NO_SUBQUERY_CACHE = "optimizer_switch = 'subquery_cache=off'"
# The defaults are too small for ordinary questions: 1,024 bytes in MySQL's GROUP_CONCAT, and 1,000 steps of recursion.
_CONCAT_BYTES = 16 << 20
_RECURSIONS = 100_000
# Past those limits, or max_allowed_packet, the server returns a wrong result and only warns.
_CUT_SHORT = {ER.CUT_VALUE_GROUP_CONCAT, ER.WARN_ALLOWED_PACKET_OVERFLOWED, 1931}
_MAX_TIMEOUT_SECONDS = 1_000_000
_CONNECTION_KILLED = 1927
_LOAD_ZONES = (
    "Load its time zone tables, with `mysql_tzinfo_to_sql /usr/share/zoneinfo | mysql -u root mysql`, "
    "or choose a `time_zone` whose offset never changes, such as UTC."
)
_ERRORS = {
    errors.NOT_A_QUERY: "1792",
    errors.NOT_GRANTED: "1044|1142|1143|1227|1370",
    errors.NO_FUNCTION: "1305|1582|1630",
    errors.NO_NAME: "1049|1054|1146|1356",
    errors.AMBIGUOUS: "1052",
    errors.UNGROUPED: "1055|1140",
    errors.MISPLACED: "1056|1111|3593|4015|4016",
    errors.BAD_TERM: "3065",
    errors.WRONG_WIDTH: "1222|1241",
    errors.SEVERAL_ROWS: "1242",
    errors.MIXED_TYPES: "1267|1271|4078",
    errors.DIVISION_BY_ZERO: "1365",
    errors.OUT_OF_RANGE: "1690",
    errors.BAD_VALUE: "1210|1139|1292|1300|1525",
    errors.TOO_LARGE: "1038|1114|1153|1301|3170|3636",
    errors.BAD_SYNTAX: "1064|1235",
}


class MySQL(PooledEngine[Connection]):
    dialect = "mysql"
    driver_error = pymysql.Error

    def __init__(self, url: str, time_zone: str) -> None:
        self._time_zone = time_zone
        address = _with_tls_as_meant(server_of(url).set(drivername="mysql+pymysql"))
        # In some other character sets a backslash can be half of a character, and no longer escape a quote.
        options: dict[str, Any] = {"charset": "utf8mb4", "conv": _CONVERSIONS, "local_infile": False}
        if "connect_timeout" not in address.query:
            options["connect_timeout"] = CONNECT_SECONDS
        if address.password:
            options["password"] = address.password.encode()  # PyMySQL would encode it as Latin-1
        # Bounds the wait for a greeting, which the connect time-out leaves out. Each statement sets its own.
        super().__init__(address, connect_args=options | {"read_timeout": CONNECT_SECONDS})

    def prepare(self, connection: Connection) -> None:
        _limit_packets(connection)
        for zone in filter(None, (self._time_zone, _fixed_offset(self._time_zone))):
            try:
                connection.cursor().execute("SET time_zone = %s", [zone])
                return
            except pymysql.OperationalError as error:
                if error.args[0] != ER.UNKNOWN_TIME_ZONE:
                    raise
        raise self.unavailable(f"it does not know the time zone {self._time_zone}", _LOAD_ZONES)

    def select(self, connection: Connection, sql: str, seconds: float) -> Generator[Row, None, None]:
        _pin(connection, seconds)
        cursor = connection.cursor(SSCursor)
        cursor.execute(sql)
        if cursor.description is None:
            self.discard(connection)
            raise QueryError(errors.NOT_A_QUERY)
        try:
            yield tuple(column[0] for column in cursor.description)
            yield from iter(cursor.fetchone, None)  # not the cursor itself, which `yield from` would close
            if cursor.warning_count and any(code in _CUT_SHORT for _, code, _ in connection.show_warnings()):
                raise QueryError(errors.TOO_LARGE)
        except UnicodeDecodeError:  # utf8mb4 admits halves of characters
            raise error_for_code(str(ER.INVALID_CHARACTER_STRING), _ERRORS) from None
        finally:
            # The protocol cannot decline the remaining rows, and PyMySQL would read them all: hang up instead.
            if cursor._result.unbuffered_active:
                cursor._result.unbuffered_active = False
                self.discard(connection)
                with suppress(RolesqlError):
                    self.interrupt(connection)

    def interrupt(self, connection: Connection) -> None:
        # KILL QUERY would let some functions return early as if they had succeeded.
        with self.connect() as killer:
            killer.cursor().execute(f"KILL CONNECTION {connection.thread_id()}")

    def translate(self, error: Exception, connection: Connection) -> RolesqlError:
        number = error.args[0] if error.args else 0
        if not connection.open or number in (ER.SERVER_SHUTDOWN, _CONNECTION_KILLED):
            return self.lost()
        if number in (ER.LOCK_WAIT_TIMEOUT, ER.LOCK_DEADLOCK, ER.TABLE_DEF_CHANGED):
            return self.contended()
        return error_for_code(str(number), _ERRORS)

    def listing(self, connection: Connection) -> SchemaListing:
        _pin(connection, CATALOG_SECONDS)
        return _read_listing(connection)


def _with_tls_as_meant(address: URL) -> URL:
    """PyMySQL reads "false" as true, and given an `ssl_verify_` option forgets `ssl_ca` and checks no host name."""
    switches = ("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity")
    on = {name for name in switches if str(address.query.get(name, "no")).lower() not in ("0", "false", "no", "off")}
    address = address.difference_update_query(switches)
    if not on:
        return address
    if on == {"ssl_disabled"}:
        return address.update_query_dict({"ssl_disabled": "true"})
    if not address.query.keys() & {"ssl_ca", "ssl_capath"}:
        system = ssl.get_default_verify_paths()
        roots = {"ssl_ca": system.cafile} if system.cafile else {"ssl_capath": system.capath or system.openssl_capath}
        address = address.update_query_dict(roots)
    return address.update_query_dict({"ssl_check_hostname": str("ssl_verify_identity" in on)})


@cache
def _fixed_offset(zone: str) -> str | None:
    """The offset, if it holds for every TIMESTAMP. A server needs no time zone tables for that."""
    weeks = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(weeks=week) for week in range(69 * 53))
    offset, *others = {f"{week.astimezone(ZoneInfo(zone)):%z}" for week in weeks}
    return None if others else f"{offset[:3]}:{offset[3:]}"


def _limit_packets(connection: Connection) -> None:
    """PyMySQL would read a row of any size. One of 16 MiB or more starts with a packet of the greatest length."""
    read = connection._read_bytes

    def read_unless_huge(size: int) -> Any:
        if size >= min(MAX_ROW_BYTES, MAX_PACKET_LEN):
            raise QueryError(errors.TOO_LARGE)
        return read(size)

    connection._read_bytes = read_unless_huge


def _pin(connection: Connection, seconds: float) -> None:
    seconds = min(seconds, _MAX_TIMEOUT_SECONDS) + SERVER_GRACE_SECONDS
    connection._read_timeout = seconds + CONNECT_SECONDS  # PyMySQL has no public way to change it
    if "MariaDB" in connection.get_server_info():
        limits = f"max_statement_time = {seconds:f}, max_recursive_iterations = {_RECURSIONS}, {_NO_SUBQUERY_CACHE}"
    else:  # recursion came with MySQL 8
        limits = f"max_execution_time = {int(seconds * 1000)} /*!80003 , cte_max_recursion_depth = {_RECURSIONS} */"
    cursor = connection.cursor()
    cursor.execute(f"{_PIN}, {limits}, group_concat_max_len = {_CONCAT_BYTES}")
    # For the session, because a statement such as DROP would first commit a read-only transaction.
    cursor.execute("SET SESSION TRANSACTION READ ONLY")


_QUOTED = re.compile("`((?:[^`]|``)+)`")
_OWN = "table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')"
_TABLES = f"""
    SELECT table_schema, table_name, table_comment, table_type = 'VIEW' FROM information_schema.tables
    WHERE {_OWN} AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED', 'VIEW') ORDER BY 1, 2"""
_VIEWS = f"SELECT table_schema, table_name, view_definition FROM information_schema.views WHERE {_OWN}"
# One query, so that a column is never seen without its expression.
_COLUMNS = f"""
    SELECT table_schema, table_name, column_name, column_type, column_comment,
        IF(extra REGEXP '(VIRTUAL|STORED) GENERATED', COALESCE(generation_expression, ''), NULL)
    FROM information_schema.columns
    WHERE {_OWN} AND extra NOT LIKE '%INVISIBLE%' ORDER BY 1, 2, ordinal_position"""
_UNIQUE = f"""
    SELECT table_schema, table_name, index_name, column_name FROM information_schema.statistics
    WHERE {_OWN} AND non_unique = 0 AND index_name <> 'PRIMARY' ORDER BY 1, 2, 3, seq_in_index"""
_KEYS = f"""
    SELECT table_schema, table_name, constraint_name, column_name,
        referenced_table_schema, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE {_OWN} AND (constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL)
    ORDER BY 1, 2, 3, ordinal_position"""


def _read_listing(connection: Any) -> SchemaListing:
    def rows(query: str) -> list[Any]:
        cursor = connection.cursor()
        cursor.execute(query)
        return list(cursor)

    [(default, folds_names)] = rows("SELECT DATABASE(), @@lower_case_table_names")
    # A view's query is empty for a login without SHOW VIEW.
    views = {(schema, name): query or None for schema, name, query in rows(_VIEWS)}
    tables = [
        (schema, name, None if is_view else comment, is_view, views.get((schema, name)))
        for schema, name, comment, is_view in rows(_TABLES)
    ]
    columns = rows(_COLUMNS)
    is_mariadb = "MariaDB" in connection.get_server_info()
    listed = {(schema, table, fold(name)) for schema, table, name, *_ in columns}

    def names_in(schema: str, table: str, sql: str) -> tuple[str, ...] | None:
        sql = sql if is_mariadb else _as_written(sql)
        # A column that is invisible, or closed to this login, may itself be computed from any other.
        is_clear = all((schema, table, fold(name.replace("``", "`"))) in listed for name in _QUOTED.findall(sql))
        return names_in_text(sql, "mysql") if is_clear else None

    generated = [
        (schema, table, name, names_in(schema, table, sql))
        for schema, table, name, _, _, sql in columns
        if sql is not None
    ]
    indexes: dict[tuple[str, str, str], list[str | None]] = {}
    for schema, table, index, name in rows(_UNIQUE):
        indexes.setdefault((schema, table, index), []).append(name)
    unique = [(schema, table, names) for (schema, table, _), names in indexes.items()]
    described = [column[:5] for column in columns]
    flavor = "mariadb" if is_mariadb else "mysql with lower_case_table_names" if folds_names else "mysql"
    return SchemaListing(
        default or "", default, tables, described, rows(_KEYS), generated, [], unique=unique, flavor=flavor
    )


def _as_written(expression: str) -> str:
    """MySQL gives an expression's UTF-8 bytes as Latin-1, and escapes it as if it were a string."""
    with suppress(UnicodeError):
        expression = expression.encode("latin-1").decode()
    return re.sub(r"\\(.)", r"\1", expression)
