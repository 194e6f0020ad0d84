"""Between the catalog's tables and sqlglot's nodes, for code that writes SQL or reads it without deciding on it."""

from sqlglot import exp

from policy.catalog import Catalog, Table
from policy.dialects import DIALECTS


def table_node(table: Table, dialect: str) -> exp.Table:
    """Its full name, in quotes."""
    *_, catalog, schema = (None, None, *DIALECTS[dialect].schema_parts(table.schema))
    return exp.table_(table.name, db=schema, catalog=catalog, quoted=True)


def written_schema(node: exp.Table, catalog: Catalog) -> str:
    """The schema in which this name is looked for."""
    is_quoted = isinstance(node.this, exp.Identifier) and node.this.quoted
    if not node.db and (table := catalog.on_search_path(DIALECTS[catalog.dialect].stored_name(node.name, is_quoted))):
        return table.schema
    return DIALECTS[catalog.dialect].schema_named([part for part in (node.catalog, node.db) if part], catalog.schema)


def short_name(table: Table, catalog: Catalog) -> list[str]:
    """The parts of its name, without those of the default schema."""
    qualifier = [] if table.schema == catalog.schema else DIALECTS[catalog.dialect].schema_parts(table.schema)
    return [*qualifier, table.name]
