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
    return DIALECTS[catalog.dialect].schema_named([part for part in (node.catalog, node.db) if part], catalog.schema)


def short_name(table: Table, catalog: Catalog) -> list[str]:
    """The parts of its name, without those of the default schema."""
    qualifier = [] if table.schema == catalog.schema else DIALECTS[catalog.dialect].schema_parts(table.schema)
    return [*qualifier, table.name]
