"""DuckDB's schema."""

from typing import Any

from assistant.databases.introspection.listing import SchemaListing, view_query
from policy.importers.ddl.generated import names_in_text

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
_KEYS = f"""
    SELECT schema_name, table_name, constraint_name, constraint_column_names, referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE {_HERE} AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
    ORDER BY 1, 2, constraint_index"""


def read_listing(connection: Any, spare_name: str) -> SchemaListing:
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
    return SchemaListing("main", name, tables, connection.execute(_COLUMNS).fetchall(), keys, generated, [])
