"""Trino clusters, through Trino's own client."""

import re
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from time import monotonic
from typing import Any

import requests
from dateutil.relativedelta import relativedelta
from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import traverse_scope
from trino import exceptions
from trino.dbapi import Connection, Cursor
from trino.sqlalchemy.dialect import TrinoDialect
from trino.types import NamedRowTuple

from assistant.databases import errors
from assistant.databases.engines import CATALOG_SECONDS, CONNECT_SECONDS, MAX_ROW_BYTES, Engine
from assistant.databases.errors import QueryError, error_for_code
from assistant.databases.introspection.listing import SchemaListing
from assistant.databases.rows import Row
from assistant.databases.urls import server_of
from assistant.errors import RolesqlError, SetupError
from policy.dialects.trino import TRINO

# A coordinator answers within a second or so even while a query runs, but a garbage collection can hold it up.
_ANSWER_SECONDS = 30
# Trino has no read-only session. But it takes one statement at a time, and none that starts like this writes.
_QUERY = re.compile(r"[\s(]*(SELECT|WITH|VALUES|TABLE)\b", re.IGNORECASE)
_UNAVAILABLE = re.compile(
    r"SERVER_(STARTING_UP|SHUTTING_DOWN)|NO_NODES_AVAILABLE|REMOTE_\w+|PAGE_TRANSPORT_\w+|TOO_MANY_REQUESTS_FAILED"
    r"|QUERY_QUEUE_FULL|CLUSTER_OUT_OF_MEMORY|ABANDONED_\w+|\w+_(METASTORE|FILESYSTEM|CATALOG|CONNECTION)_ERROR"
)
_ERRORS = {
    errors.NOT_GRANTED: "PERMISSION_DENIED",
    errors.NO_FUNCTION: "(FUNCTION|OPERATOR)_NOT_FOUND|AMBIGUOUS_FUNCTION_CALL",
    errors.NO_NAME: "(CATALOG|SCHEMA|TABLE|COLUMN)_NOT_FOUND|VIEW_IS_STALE",
    errors.AMBIGUOUS: "AMBIGUOUS_NAME",
    errors.UNGROUPED: "EXPRESSION_NOT_AGGREGATE|MISSING_GROUP_BY",
    errors.MISPLACED: "EXPRESSION_NOT_SCALAR|NESTED_(AGGREGATION|WINDOW)|MISSING_OVER|FUNCTION_NOT_(AGGREGATE|WINDOW)",
    errors.BAD_TERM: "EXPRESSION_NOT_IN_DISTINCT|INVALID_COLUMN_REFERENCE",
    errors.WRONG_WIDTH: "MISMATCHED_COLUMN_ALIASES",
    errors.SEVERAL_ROWS: "SUBQUERY_MULTIPLE_ROWS",
    errors.MIXED_TYPES: "TYPE_MISMATCH",
    errors.DIVISION_BY_ZERO: "DIVISION_BY_ZERO",
    errors.OUT_OF_RANGE: "NUMERIC_VALUE_OUT_OF_RANGE",
    errors.BAD_VALUE: "INVALID_(CAST_ARGUMENT|FUNCTION_ARGUMENT|LITERAL)",
    errors.TOO_LARGE: r"EXCEEDED_\w*(MEMORY|SPILL|SCAN)_LIMIT|PAGE_TOO_LARGE|COMPILER_ERROR",
    errors.BAD_SYNTAX: "SYNTAX_ERROR|NOT_SUPPORTED|UNSUPPORTED_SUBQUERY",
}

# These show other users' queries and the servers' own state, not the customer's data.
_CATALOGS = "SELECT catalog_name FROM system.metadata.catalogs WHERE connector_name NOT IN ('system', 'jmx') ORDER BY 1"
_OWN = "table_schema NOT IN ('information_schema', 'pg_catalog', 'performance_schema', 'sys', 'system')"
_COLUMNS = f"""
    SELECT table_schema, table_name, column_name, data_type, comment FROM {{catalog}}.information_schema.columns
    WHERE {_OWN} AND {{schemas}} ORDER BY 1, 2, ordinal_position"""
# Trino lists a materialized view as a table.
_VIEWS = """
    SELECT table_schema, table_name, view_definition FROM {catalog}.information_schema.views WHERE {schemas}
    UNION ALL SELECT * FROM (
        SELECT schema_name AS table_schema, name, definition FROM system.metadata.materialized_views
        WHERE catalog_name = {name}
    ) WHERE {schemas}"""
_COMMENTS = """
    SELECT * FROM (
        SELECT schema_name AS table_schema, table_name, comment FROM system.metadata.table_comments
        WHERE catalog_name = {name} AND comment IS NOT NULL
    ) WHERE {schemas}"""
_NARROW = "Repair that catalog, or list those that you need in the URL, as in ?include=lake,crm.public."


class Trino(Engine[Cursor]):
    """Its protocol keeps no session, so a connection is a cursor, and each query has one of its own."""

    dialect = "trino"
    advice = "Check the URL, and that the cluster is running."

    def __init__(self, url: str, time_zone: str) -> None:
        address = server_of(url)
        self.place = address.set(drivername="trino", query={}).render_as_string(hide_password=True)
        path = (address.database or "").lower().strip("/").split("/")
        if not address.host or not address.username or len(path) > 2:
            raise SetupError(f"{self.place} is no address of Trino. Write trino://USER@HOST:PORT/CATALOG/SCHEMA.")
        self._catalog, self._schema = path[0] or None, ".".join(path) if path[1:] else ""
        self._included = _included(",".join(address.normalized_query.get("include", ())))
        if self._included and self._schema:
            self._included[path[0]].add(path[1])
        try:
            self._login = dict(TrinoDialect().create_connect_args(address.set(database="system"))[1])
        except (ValueError, TypeError):
            raise SetupError(f"An option in the URL of {self.place} is malformed. Check what follows the ?.") from None
        is_secure = "verify" in self._login or ("auth" in self._login and not self._login.get("allow_insecure_auth"))
        self._login |= {
            "catalog": None,  # the guard writes every name in full
            "http_scheme": "https" if is_secure else None,
            "source": address.query.get("source", "rolesql"),
            "timezone": time_zone,
            "encoding": None,  # or rows could come from an object store, past the limit on a reply
            "max_attempts": 1,  # a second POST would be a second query
            "request_timeout": (CONNECT_SECONDS, _ANSWER_SECONDS),
        }

    @contextmanager
    def connect(self) -> Iterator[Cursor]:
        with requests.Session() as session:
            session.verify, session.stream = self._login.get("verify", True), True
            session.hooks["response"].append(_read_unless_huge)
            try:
                yield Connection(**self._login, http_session=session).cursor()
            except (exceptions.Error, exceptions.HttpError, OSError, ValueError, KeyError) as error:
                raise self._translate(error) from None

    def select(self, connection: Cursor, sql: str, seconds: float) -> Generator[Row, None, None]:
        if not _QUERY.match(sql):
            raise QueryError(errors.NOT_A_QUERY)
        try:
            connection.execute(sql.rstrip().removesuffix(";"))
            yield tuple(column.name for column in connection.description)
            for row in iter(connection.fetchone, None):
                yield tuple(map(_plain, row))
        finally:
            with suppress(exceptions.Error, exceptions.HttpError):  # the cluster ends a query that nobody polls
                connection.cancel()

    def interrupt(self, connection: Cursor) -> None:
        connection.cancel()

    def listing(self, connection: Cursor) -> SchemaListing:
        listing = SchemaListing(self._schema, self._catalog, [], [], [], [], [])
        # A dot in a catalog's name could not be told from the one before the schema.
        catalogs = [name for (name,) in self._metadata(connection, _CATALOGS) if "." not in name]
        if missing := {*self._included, self._catalog} - {*catalogs, None}:
            raise self.unavailable(f"this login sees no catalog {min(map(str, missing))!r} of data", "Check the URL.")
        for catalog in sorted(self._included) or catalogs:
            try:
                self._list_catalog(connection, catalog, listing)
            except exceptions.TrinoQueryError as error:
                cause = f"its catalog {catalog!r} cannot be read ({error.error_name})"
                raise self.unavailable(cause, _NARROW) from None
            except TimeoutError:
                raise self.unavailable(f"its catalog {catalog!r} is too slow to list", _NARROW) from None
        return listing

    def close(self) -> None:
        """Nothing stays open between queries."""

    def _list_catalog(self, cursor: Cursor, catalog: str, listing: SchemaListing) -> None:
        wanted = self._included.get(catalog, {""})
        schemas = "true" if "" in wanted else f"table_schema IN ({', '.join(map(TRINO.string, sorted(wanted)))})"

        def rows(query: str) -> list[Any]:
            sql = query.format(catalog=TRINO.quote(catalog), name=TRINO.string(catalog), schemas=schemas)
            return [(f"{catalog}.{schema}", *rest) for schema, *rest in self._metadata(cursor, sql)]

        columns = rows(_COLUMNS)
        views, comments = ({(schema, name): text for schema, name, text in rows(sql)} for sql in (_VIEWS, _COMMENTS))
        listing.columns.extend(columns)
        for key in dict.fromkeys((schema, name) for schema, name, *_ in columns):
            listing.tables.append((*key, comments.get(key), key in views, _if_fully_qualified(views.get(key))))

    def _metadata(self, cursor: Cursor, sql: str) -> list[Any]:
        """Raises TimeoutError. The client reports progress each time that it polls."""
        deadline = monotonic() + CATALOG_SECONDS

        def check(_: object) -> None:
            if monotonic() > deadline:
                raise TimeoutError("it takes too long to list its tables")

        with closing(cursor.connection.cursor(stats_callback=check)) as own:
            return list(own.execute(sql).fetchall())

    def _translate(self, error: Exception) -> RolesqlError:
        if isinstance(error, exceptions.TrinoQueryError):
            name = error.error_name or ""
            if _UNAVAILABLE.fullmatch(name):
                return self.unavailable(f"the cluster cannot run queries just now ({name})", "Try again.")
            return error_for_code(name, _ERRORS)
        if isinstance(error, exceptions.TrinoDataError):  # such as a date that Python does not have
            return QueryError(errors.OUT_OF_RANGE)
        if isinstance(error, ValueError | KeyError):
            return self.unavailable("what answers there is not Trino")
        if status := re.match(r"error (\d+)", str(error)):  # the reply's body follows
            if status[1] in ("401", "403"):
                return self.unavailable("it refuses this login", "Check the user and the password or token.")
            return self.unavailable(f"it answers with HTTP status {status[1]}")
        cause: BaseException = error
        while cause.__context__:  # the first error says it plainly, as in "Connection refused"
            cause = cause.__context__
        return self.unavailable(getattr(cause, "strerror", None) or cause)


def _included(option: str) -> defaultdict[str, set[str]]:
    """The schemas to list in each catalog, where "" stands for all."""
    included = defaultdict(set)
    for entry in option.lower().replace(",", " ").split():
        catalog, _, schema = entry.partition(".")
        included[catalog].add(schema)
    return included


@lru_cache(4096)
def _if_fully_qualified(sql: str | None) -> str | None:
    """A view's short names belong to the schema that its author was in, which Trino does not tell."""
    with suppress(SqlglotError, RecursionError):
        scopes = traverse_scope(parse_one(sql or "", "trino"))
        sources = (source for scope in scopes for source in scope.sources.values())
        if all(source.catalog for source in sources if isinstance(source, exp.Table)):
            return sql
    return None


def _read_unless_huge(response: requests.Response, **_: Any) -> None:
    """Trino sends about a megabyte at a time, but never part of a row."""
    with closing(response.raw):
        body = bytearray()
        for chunk in response.iter_content(1 << 20):
            body += chunk
            if len(body) > 2 * MAX_ROW_BYTES:
                raise QueryError(errors.TOO_LARGE)
    response._content = bytes(body)  # requests has no public way to bound what it reads


def _plain(value: Any) -> Any:
    """The client's own types, as the other engines give them."""
    match value:
        case NamedRowTuple():
            names, items = value.__annotations__["names"], list(map(_plain, value))
            return dict(zip(names, items, strict=True)) if len(set(names) - {None}) == len(items) else tuple(items)
        case list():
            return list(map(_plain, value))
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case relativedelta():
            return f"{value.years * 12 + value.months} months"
    return value
