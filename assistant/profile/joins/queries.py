"""The joins that a piece of SQL makes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from assistant.profile.joins.names import keys_of
from assistant.profile.joins.types import Join
from policy.catalog import Catalog, Table, fold
from policy.sql.table_nodes import written_schema


class _Origin(NamedTuple):
    """A column of the catalog, as one mention of its table reads it."""

    mention: int
    table: Table
    column: str


def joins_in(sql: str, catalog: Catalog) -> list[Join]:
    """The equalities between two tables' bare columns, each towards the side that is a key. Empty for unreadable SQL.

    It reads ON, USING, WHERE and `IN (SELECT ...)`, and follows columns through CTEs and subqueries.
    """
    try:
        scopes = traverse_scope(sqlglot.parse_one(sql, catalog.dialect))
        joins = [join for scope in scopes if scope.expression.key == "select" for join in _joins(scope, catalog)]
    except Exception:  # on odd SQL, sqlglot raises more than its own errors
        return []
    return list({join.ends: join for join in joins}.values())


def _joins(scope: Scope, catalog: Catalog) -> Iterator[Join]:
    by_mentions: defaultdict[frozenset[int], list[tuple[_Origin, _Origin]]] = defaultdict(list)
    for left, right in _equalities(scope, catalog):
        if left and right and left.mention != right.mention and left[1:] != right[1:]:
            pairs = by_mentions[frozenset({left.mention, right.mention})]
            pairs.append((right, left) if pairs and pairs[0][0].mention != left.mention else (left, right))
    for pairs in by_mentions.values():
        yield _oriented(list(dict.fromkeys(pairs)))


def _oriented(pairs: list[tuple[_Origin, _Origin]]) -> Join:
    """Where some of the pairs make up a key, the others only narrow the join, and are left out."""
    on_keys = [
        [(near, far) for near, far in way if far.column in key]
        for way in (pairs, [(far, near) for near, far in pairs])
        for key in keys_of(way[0][1].table)
        if {far.column for _, far in way}.issuperset(key)
    ]
    near, far = zip(*(on_keys[0] if on_keys else pairs), strict=True)
    columns, references = (tuple(origin.column for origin in side) for side in (near, far))
    return Join(near[0].table.key, columns, far[0].table.key, references, "view")


def _equalities(scope: Scope, catalog: Catalog) -> Iterator[tuple[_Origin | None, _Origin | None]]:
    joins = [node for node in scope.walk() if isinstance(node, exp.Join)]
    for join in joins:
        aliases = list(scope.selected_sources)
        alias = join.this.alias_or_name
        for name in (join.args.get("using") or ()) if alias in aliases else ():
            earlier = (_output(scope, other, name.name, catalog) for other in aliases[: aliases.index(alias)])
            yield next(filter(None, earlier), None), _output(scope, alias, name.name, catalog)
    where = scope.expression.args.get("where")
    for condition in filter(None, (where and where.this, *(join.args.get("on") for join in joins))):
        for part in condition.walk(prune=lambda node: not isinstance(node, exp.And | exp.Paren)):
            if isinstance(part, exp.EQ):
                yield _origin(part.left, scope, catalog), _origin(part.right, scope, catalog)
            elif isinstance(part, exp.In) and (query := part.args.get("query")):
                for inner in scope.subquery_scopes:
                    if inner.expression is query.unnest() and isinstance(inner.expression, exp.Select):
                        yield _origin(part.this, scope, catalog), _origin(inner.expression.selects[0], inner, catalog)


def _origin(node: exp.Expr, scope: Scope | None, catalog: Catalog) -> _Origin | None:
    node = node.unalias().unnest()
    # PostgreSQL prints the casts that it adds itself, as in `a.code::text = b.code::text`.
    if isinstance(node, exp.Cast) and node.to.is_type("text", "bpchar"):
        node = node.this.unnest()
    while scope and isinstance(node, exp.Column):
        aliases = [alias for alias in scope.selected_sources if fold(node.table) in ("", fold(alias))]
        found = [origin for alias in aliases if (origin := _output(scope, alias, node.name, catalog))]
        if found or (aliases and node.table):
            return found[0] if len(found) == 1 else None
        scope = scope.parent if scope.is_subquery else None
    return None


def _output(scope: Scope, alias: str, name: str, catalog: Catalog) -> _Origin | None:
    """Where a column of something in FROM comes from."""
    node, source = scope.selected_sources[alias]
    if isinstance(source, exp.Table):
        tables = catalog.tables_like(source.name, written_schema(source, catalog))
        table = catalog.table(source.name, written_schema(source, catalog)) or next(iter(tables), None)
        return _Origin(id(node), table, *spelled) if table and (spelled := table.spelled([name])) else None
    if not isinstance(source.expression, exp.Select):
        return None
    for position, output in enumerate(source.expression.selects):
        label = source.outer_columns[position] if position < len(source.outer_columns) else output.alias_or_name
        if output.is_star or fold(label) == fold(name):
            read = exp.column(name, output.text("table") or None) if output.is_star else output
            if origin := _origin(read, source, catalog):
                return origin._replace(mention=hash((id(node), origin.mention)))
    return None
