"""PostgreSQL servers."""

import socket
from collections.abc import Generator
from contextlib import closing
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.types.string import TextLoader

from assistant.databases import errors
from assistant.databases.engines import (
    CATALOG_SECONDS,
    CONNECT_SECONDS,
    MAX_ROW_BYTES,
    SERVER_GRACE_SECONDS,
    UNKNOWN_ZONE,
)
from assistant.databases.engines.message_limit import within_message_limit
from assistant.databases.engines.pooled import PooledEngine
from assistant.databases.errors import error_for_code
from assistant.databases.introspection.listing import SchemaListing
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
# By SQLSTATE.
_ERRORS = {
    errors.NOT_A_QUERY: "25006",
    errors.NOT_GRANTED: "42501",
    errors.NO_FUNCTION: "42883|42725|42P18",
    errors.NO_NAME: "42P01|42703|3F000",
    errors.AMBIGUOUS: "42702",
    errors.MISPLACED: "42803|42P20",
    errors.BAD_TERM: "42P10",
    errors.SEVERAL_ROWS: "21000",
    errors.MIXED_TYPES: "42804|42846|42P2[12]",
    errors.DIVISION_BY_ZERO: "22012",
    errors.OUT_OF_RANGE: "2200[38]",
    errors.BAD_VALUE: "22...",
    errors.TOO_LARGE: "5[34]...",
    errors.BAD_SYNTAX: "42601|0A000",
}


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
        return error_for_code(state, _ERRORS)

    def listing(self, connection: Connection) -> SchemaListing:
        return _read_listing(connection)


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


# A partition would show its parent's rows without the parent's row filter. An extension's tables, such as
# pg_stat_statements, are not the customer's data.
_RELATIONS = r"""
    WITH relation AS (
        SELECT c.oid, n.nspname, c.relname, c.relkind FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND NOT c.relispartition
        AND n.nspname NOT LIKE 'pg\_%' AND n.nspname <> 'information_schema'
        AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'))"""
_DESCRIPTION = "LEFT JOIN pg_description d ON d.objoid = r.oid AND d.classoid = 'pg_class'::regclass AND d.objsubid"
_TABLES = f"""{_RELATIONS}
    SELECT nspname, relname, description, relkind IN ('v', 'm'),
        CASE WHEN relkind IN ('v', 'm') THEN btrim(pg_get_viewdef(r.oid), ' ;') END
    FROM relation r {_DESCRIPTION} = 0 ORDER BY 1, 2"""
_COLUMNS = f"""{_RELATIONS}
    SELECT nspname, relname, attname, format_type(atttypid, atttypmod), description
    FROM relation r JOIN pg_attribute ON attrelid = r.oid {_DESCRIPTION} = attnum
    WHERE attnum > 0 AND NOT attisdropped ORDER BY r.oid, attnum"""
# A foreign key on a partition, or to one, is the whole table's. A partition's primary key is not: it may repeat.
_KEYS = """
    SELECT n.nspname, c.relname, k.oid::text,
        (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (conrelid, own)),
        fn.nspname, fc.relname, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (confrelid, other))
    FROM pg_constraint k CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS pair (own, other, position)
    JOIN pg_class c ON c.oid = coalesce(pg_partition_root(conrelid), conrelid)
    JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_class fc ON fc.oid = coalesce(pg_partition_root(confrelid), confrelid)
    LEFT JOIN pg_namespace fn ON fn.oid = fc.relnamespace
    WHERE (contype = 'f' OR contype = 'p' AND c.oid = conrelid) AND conparentid = 0 AND n.nspname <> 'pg_catalog'
    ORDER BY conrelid, conname, position"""
# The stored tree of an expression gives its columns by number. A partition may have an expression of its own.
_GENERATED = r"""
    SELECT nspname, relname, own.attname, array_agg(DISTINCT source.attname::text ORDER BY source.attname::text)
    FROM pg_attrdef JOIN pg_attribute own ON (own.attrelid, own.attnum) = (adrelid, adnum)
    CROSS JOIN regexp_matches(adbin::text, ':varattno (\d+)', 'g') AS used (number)
    JOIN pg_attribute source ON (source.attrelid, source.attnum) = (adrelid, number[1]::int)
    JOIN pg_class c ON c.oid = coalesce(pg_partition_root(adrelid), adrelid)
    JOIN pg_namespace n ON n.oid = relnamespace
    WHERE own.attgenerated <> '' GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""
_PARENTS = f"""{_RELATIONS}
    SELECT r.nspname, r.relname, n.nspname, parent.relname FROM relation r JOIN pg_inherits ON inhrelid = r.oid
    JOIN pg_class parent ON parent.oid = inhparent JOIN pg_namespace n ON n.oid = parent.relnamespace
    ORDER BY r.oid, inhseqno"""
_FOREIGN = """
    WITH RECURSIVE holder (id) AS (
        SELECT ftrelid FROM pg_foreign_table UNION SELECT inhparent FROM pg_inherits JOIN holder ON id = inhrelid)
    SELECT nspname, relname FROM holder JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace"""
_UNIQUE = f"""{_RELATIONS}
    SELECT nspname, relname, ARRAY(
        SELECT (SELECT attname::text FROM pg_attribute WHERE (attrelid, attnum) = (indrelid, indkey[position]))
        FROM generate_series(0, indnkeyatts - 1) AS position ORDER BY position)
    FROM relation r JOIN pg_index ON indrelid = r.oid
    WHERE indisunique AND NOT indisprimary AND indisvalid AND indpred IS NULL ORDER BY indexrelid"""
# Each enum, domain and array of them is followed down to the type of its items.
_TYPES = f"""{_RELATIONS}, resolved AS (
        WITH RECURSIVE step (start, type, modifier, is_array, is_domain) AS (
            SELECT oid, oid, -1, false, false FROM pg_type
            WHERE typtype IN ('d', 'e') OR typelem IN (SELECT oid FROM pg_type WHERE typtype IN ('d', 'e'))
            UNION ALL SELECT start, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
                greatest(modifier, typtypmod), is_array OR typtype <> 'd', is_domain OR typtype = 'd'
            FROM step JOIN pg_type ON oid = type WHERE typtype = 'd' OR typcategory = 'A')
        SELECT start, CASE WHEN is_domain THEN format_type(type, modifier) || repeat('[]', is_array::int) END AS base,
            ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = type ORDER BY enumsortorder) AS labels
        FROM step JOIN pg_type ON oid = type WHERE typtype <> 'd' AND typcategory <> 'A')
    SELECT nspname, relname, attname, coalesce(base, ''), coalesce(labels, '{{}}'), coalesce(collname, '')
    FROM relation r JOIN pg_attribute ON attrelid = r.oid LEFT JOIN resolved ON start = atttypid
    LEFT JOIN pg_collation c ON c.oid = attcollation AND collname <> 'default'
    WHERE attnum > 0 AND NOT attisdropped AND (start IS NOT NULL OR collname IS NOT NULL) ORDER BY r.oid, attnum"""
_OVERLOADS = """
    SELECT proname, bool_and(objid IS NOT NULL) FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
    LEFT JOIN pg_depend ON classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
    WHERE nspname = ANY(%s::text[]) AND nspname <> 'pg_catalog'
    AND EXISTS (SELECT FROM pg_proc b WHERE b.proname = p.proname AND b.pronamespace = 'pg_catalog'::regnamespace)
    GROUP BY 1 HAVING count(objid) > 0 ORDER BY 1"""


def _read_listing(connection: psycopg.Connection[Any]) -> SchemaListing:
    connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    [(schema, name)] = connection.execute("SELECT pg_catalog.current_schema(), pg_catalog.current_database()")
    [(path,)] = connection.execute("SELECT pg_catalog.current_schemas(false)::pg_catalog.text[]")
    # With nothing else on the path, a view's query comes back with its tables and functions qualified.
    connection.execute("SET LOCAL search_path = pg_catalog; SET LOCAL jit = off")
    connection.execute(f"SET LOCAL statement_timeout = '{CATALOG_SECONDS}s'")
    connection.execute(f"SET LOCAL lock_timeout = '{CONNECT_SECONDS}s'")  # a view waits for a migration's locks
    queries = (_TABLES, _COLUMNS, _KEYS, _GENERATED, _PARENTS, _UNIQUE, _TYPES)
    tables, columns, keys, generated, parents, unique, types = (
        connection.execute(query).fetchall() for query in queries
    )
    overloads = dict(connection.execute(_OVERLOADS, [path]).fetchall())
    listing = SchemaListing(
        schema or "public", name, tables, columns, keys, generated, parents, overloads, unique, types, path
    )
    return listing._replace(foreign=frozenset(connection.execute(_FOREIGN)))
