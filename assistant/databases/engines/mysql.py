"""MySQL and MariaDB servers."""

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

from assistant.databases.engines import CATALOG_SECONDS, CONNECT_SECONDS, MAX_ROW_BYTES, SERVER_GRACE_SECONDS
from assistant.databases.engines.pooled import PooledEngine
from assistant.databases.errors import NOT_A_QUERY, TOO_LARGE, QueryError, query_error
from assistant.databases.introspection.listing import SchemaListing
from assistant.databases.introspection.mysql import read_listing
from assistant.databases.rows import Row
from assistant.databases.urls import server_of
from assistant.errors import RolesqlError

Connection = Any  # PyMySQL has no types

# A TIME may be negative or longer than a day, so it stays text.
_CONVERSIONS = {kind: convert for kind, convert in conversions.items() if kind != FIELD_TYPE.TIME}
_CONVERSIONS[FIELD_TYPE.BIT] = int.from_bytes
# The guard prints for the plain syntax: under ANSI_QUOTES or NO_BACKSLASH_ESCAPES its SQL would mean something else.
# Without ONLY_FULL_GROUP_BY, a column beside an aggregate would come from any row.
_PIN = "SET SESSION sql_mode = 'ONLY_FULL_GROUP_BY', sql_auto_is_null = 0, sql_select_limit = 18446744073709551615"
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
            raise QueryError(NOT_A_QUERY)
        try:
            yield tuple(column[0] for column in cursor.description)
            yield from iter(cursor.fetchone, None)  # not the cursor itself, which `yield from` would close
            if cursor.warning_count and any(code in _CUT_SHORT for _, code, _ in connection.show_warnings()):
                raise QueryError(TOO_LARGE)
        except UnicodeDecodeError:  # utf8mb4 admits halves of characters
            raise query_error(str(ER.INVALID_CHARACTER_STRING)) from None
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
        return query_error(str(number))

    def listing(self, connection: Connection) -> SchemaListing:
        _pin(connection, CATALOG_SECONDS)
        return read_listing(connection)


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
            raise QueryError(TOO_LARGE)
        return read(size)

    connection._read_bytes = read_unless_huge


def _pin(connection: Connection, seconds: float) -> None:
    seconds = min(seconds, _MAX_TIMEOUT_SECONDS) + SERVER_GRACE_SECONDS
    connection._read_timeout = seconds + CONNECT_SECONDS  # PyMySQL has no public way to change it
    if "MariaDB" in connection.get_server_info():
        limits = f"max_statement_time = {seconds:f}, max_recursive_iterations = {_RECURSIONS}"
    else:  # recursion came with MySQL 8
        limits = f"max_execution_time = {int(seconds * 1000)} /*!80003 , cte_max_recursion_depth = {_RECURSIONS} */"
    cursor = connection.cursor()
    cursor.execute(f"{_PIN}, {limits}, group_concat_max_len = {_CONCAT_BYTES}")
    # For the session, because a statement such as DROP would first commit a read-only transaction.
    cursor.execute("SET SESSION TRANSACTION READ ONLY")
