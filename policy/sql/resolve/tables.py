"""A table of the catalog in FROM: finding it, and printing it behind its row filter and masks."""

from functools import lru_cache
from typing import TYPE_CHECKING

from policy.access import Access
from policy.catalog import Table
from policy.dialects import Dialect
from policy.sql.limits import unsupported
from policy.sql.resolve.scope import FromSource, SourceColumn

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

PRESENCE = "present_row_"  # a column that is NULL only where an outer join found no row


def find_table(r: "Resolver", parts: list[str]) -> Table | None:
    *qualifier, name = parts
    # The policy's own SQL keeps to the default schema: a table dropped there must not give way to another's namesake.
    look_up = r.catalog.on_search_path if r.permissions else r.catalog.table
    if not qualifier and (exact := look_up(name)):
        return exact
    key = r.dialect.table_key
    schema = r.dialect.schema_named(qualifier, r.catalog.schema)
    candidates = (*r.catalog.tables_like(name, schema), *r.catalog.tables_like(name))
    matches = (table for table in candidates if key(table.name) == key(name))
    return next((table for table in matches if is_in(r, table, qualifier)), None)


def is_in(r: "Resolver", table: Table, qualifier: list[str]) -> bool:
    """Whether `schema` or `database.schema` (or nothing) is where this table is."""
    key, catalog = r.dialect.table_key, r.catalog
    if not qualifier:
        return table.schema == catalog.schema
    in_schema = key(r.dialect.schema_named(qualifier, catalog.schema)) == key(table.schema)
    if r.dialect.has_catalogs:
        return in_schema and len(qualifier) <= 2
    if len(qualifier) == 1:
        unnamed = r.dialect.unnamed_database
        by_database = bool(unnamed) and key(qualifier[0]) == key(catalog.name or unnamed)
        return in_schema or (by_database and table.schema == catalog.schema)
    # A catalog read from DDL has no name. Any is taken then, since none is printed.
    in_database = catalog.name is None or key(qualifier[0]) == key(catalog.name)
    return in_schema and in_database and len(qualifier) == 2 and r.dialect.has_database_qualifier


def row_id(r: "Resolver", source: FromSource, key: str) -> SourceColumn | None:
    """SQLite's rowid, where it is another name for an INTEGER PRIMARY KEY. Elsewhere no policy could grant it."""
    table = source.table
    if key not in r.dialect.row_ids or table is None:
        return None
    keys = [column for column in table.columns if column.name in table.primary_key]
    if [column.type.upper() for column in keys] != ["INTEGER"]:
        return None
    return source.fields[table.columns.index(keys[0])]


def table_sql(r: "Resolver", source: FromSource, table: Table, only: bool, sample: str) -> str:
    """Call this once all the reads of this occurrence are known: which rows it shows depends on them."""
    quote = r.dialect.quote
    name = ("ONLY " if only else "") + ".".join(map(quote, _full_name(r, table)))
    used, condition, masks, shadows_truth = _used(source), row_filter(r, source), {}, False
    is_fenced = bool(condition) and not r.omits_fences
    if r.permissions:
        access = r.permissions.access(table)
        if _is_narrowed(access):
            masks = {column: mask for column in used if (mask := access.cell(column))}
        keys = spellings(r.dialect, access.table.column_names)[0] if r.dialect.truths_may_be_columns else ()
        shadows_truth = "true" in keys or "false" in keys
    if not (condition or masks or shadows_truth or source.whole_row):
        return f"{name} AS {source.alias}{sample}"
    if condition and sample:  # it picks by place in the file, which would tell where the hidden rows lie
        raise unsupported("TABLESAMPLE on a table with a row filter")

    r.budget.spend(10 * len(masks))
    presence = [f"1 AS {PRESENCE}"] if not used or (source.whole_row and r.dialect.whole_row == "struct") else []
    cells = list(presence)
    for column in used:
        cell = f"{quote(table.name)}.{quote(column)}"
        if column in masks:
            cell = masks[column].sql(r.dialect.name, copy=False)
            r.read_log.masked[table, column] = None
        elif is_fenced:
            cell = r.dialect.opaque_cell.format(cell)
        cells.append(f"{cell} AS {quote(column)}")
    sql = f"SELECT {', '.join(cells)} FROM {name}{sample}"
    if is_fenced:
        ending = source.fence.ending or r.dialect.optimizer_fence
        sql += f"{r.dialect.fence_join} WHERE {_all_of(condition, *source.fence.conditions)} {ending}"
    elif condition:
        sql += f" WHERE {condition}"
    elif source.stays_unmerged:
        sql += f" {r.dialect.optimizer_fence}"
    if condition:
        r.read_log.filtered[table] = None
    if used and (condition or masks) and (wrapper := r.dialect.opaque_result):
        opaque = [f"{wrapper.format(f'{source.alias}.{name}')} AS {name}" for name in map(quote, used)]
        sql = f"SELECT {', '.join(presence + opaque)} FROM ({sql}) AS {source.alias}"
    return f"({r.copied(sql)}) AS {source.alias}"


def row_filter(r: "Resolver", source: FromSource) -> str:
    """The condition for the rows of a table that show the columns read so far, or "" for all of them."""
    access = r.permissions.access(source.table) if r.permissions and source.table else None
    condition = access.row_filter(_used(source)) if access and _is_narrowed(access) else None
    return condition.sql(r.dialect.name, copy=False) if condition else ""


def values_sql(r: "Resolver", source: FromSource, column: str) -> str:
    """A query for a column of the rows inside a table's fence. It belongs inside another fence."""
    assert source.table
    name = ".".join(map(r.dialect.quote, _full_name(r, source.table)))
    return f"SELECT {column} FROM {name} WHERE {_all_of(row_filter(r, source), *source.fence.conditions)}"


def _all_of(*conditions: str) -> str:
    return " AND ".join(f"({sql})" for sql in conditions if sql) if len(conditions) > 1 else conditions[0]


def _used(source: FromSource) -> list[str]:
    return [column.base[1] for column in source.fields if column.base and column.used]


def _is_narrowed(access: Access) -> bool:
    return any(grant.rows is not None or grant.masks for grant in access.grants)


@lru_cache(4096)
def spellings(dialect: Dialect, names: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A table's column names as the dialect compares them, and quoted."""
    return tuple(map(dialect.column_key, names)), tuple(map(dialect.quote, names))


def _full_name(r: "Resolver", table: Table) -> tuple[str, ...]:
    database, dialect = r.catalog.name, r.dialect
    if dialect.unnamed_database and database and table.schema.lower() in (database.lower(), *dialect.system_databases):
        return database, table.schema, table.name  # with two parts, the first could be a database's name
    return (*dialect.schema_parts(table.schema), table.name)


def is_subquery(r: "Resolver", source: FromSource) -> bool:
    """Whether a table of the caller's statement may be printed as a subquery."""
    return bool(
        r.permissions and source.table and (source.whole_row or _is_narrowed(r.permissions.access(source.table)))
    )
