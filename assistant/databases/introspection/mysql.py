"""The schema of MySQL and MariaDB."""

import re
from contextlib import suppress
from typing import Any

from assistant.databases.introspection.listing import SchemaListing
from policy.catalog import fold
from policy.importers.ddl.generated import names_in_text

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
_KEYS = f"""
    SELECT table_schema, table_name, constraint_name, column_name,
        referenced_table_schema, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE {_OWN} AND (constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL)
    ORDER BY 1, 2, 3, ordinal_position"""


def read_listing(connection: Any) -> SchemaListing:
    def rows(query: str) -> list[Any]:
        cursor = connection.cursor()
        cursor.execute(query)
        return list(cursor)

    [(default,)] = rows("SELECT DATABASE()")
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
    return SchemaListing(default or "", default, tables, [column[:5] for column in columns], rows(_KEYS), generated, [])


def _as_written(expression: str) -> str:
    """MySQL gives an expression's UTF-8 bytes as Latin-1, and escapes it as if it were a string."""
    with suppress(UnicodeError):
        expression = expression.encode("latin-1").decode()
    return re.sub(r"\\(.)", r"\1", expression)
