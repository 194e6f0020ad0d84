"""What a view tells of the tables under it."""

from functools import lru_cache

from policy.catalog import Catalog, Table, TableKey
from policy.errors import PolicyError
from policy.sql.fragments import resolve_expression, view_reads

Reads = frozenset[tuple[Table, str]]


def revealed(view: Table, columns: frozenset[str], catalog: Catalog) -> Reads | None:
    """All that a view reads, less what shows only in its other columns. A WHERE or an average can tell a value.

    None when that cannot be worked out.
    """
    known, key = _revealed_in(catalog), (view.key, columns)
    if key not in known:
        known[key] = _revealed(view, columns, catalog)
    return known[key]


@lru_cache(4)
def _revealed_in(catalog: Catalog) -> dict[tuple[TableKey, frozenset[str]], Reads | None]:
    """Shared by all policies on a catalog."""
    return {}


def _revealed(view: Table, columns: frozenset[str], catalog: Catalog) -> Reads | None:
    query = (view.view_sql or "").rstrip("; \n")
    try:
        reads = resolve_expression(f"EXISTS ({query}\n)", view, catalog).reads
        elsewhere = view_reads(view, catalog) - view_reads(view, catalog, columns)
    except PolicyError:
        return None
    return frozenset((table, column) for table, column in reads if column is not None) - elsewhere


def revealed_at_any_depth(view: Table, columns: frozenset[str], catalog: Catalog) -> Reads | None:
    """With what the views that it reads tell in turn."""
    found: set[tuple[Table, str]] = set()
    pending = {view: columns}
    while pending:
        reads = revealed(*pending.popitem(), catalog)
        if reads is None:
            return None
        for table, column in reads - found:
            if table.is_view:
                pending[table] = pending.get(table, frozenset()) | {column}
        found |= reads
    return frozenset(found)
