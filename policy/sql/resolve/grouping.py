"""The columns that a query may select because it groups by their table's primary key.

PostgreSQL sees no key through the subquery that stands for a filtered table, and MariaDB sees none at all. So those
columns join the GROUP BY, where they change no group.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.dialects import ValueKind
from policy.sql.resolve import kinds, tables
from policy.sql.resolve.scope import FromSource, Scope, SourceColumn
from policy.sql.syntax.nodes import unwrap

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver


def dependent_columns(r: "Resolver", node: exp.Select, scope: Scope) -> str:
    """What must be added to GROUP BY."""
    dependence, sources = r.dialect.key_dependence, scope.relation.sources
    if dependence is None or node.args["group"].args.get("rollup"):
        return ""
    needed = _ungrouped(scope)
    fixed = set(map(_table_column, scope.always_grouped))
    if dependence == "own table":
        keyed = [source for source in sources if tables.is_subquery(r, source) and _is_keyed(r, source, fixed)]
        fixed = {column for source in keyed for column in source.fields}
        rows = [f"{source.alias}.*" for source in keyed if source in scope.ungrouped_rows]
    else:
        rows = []
        equalities = list(_equalities(r, node, scope)) if needed else []
        size = 0
        while needed and size < len(fixed):
            r.budget.spend(len(equalities) + len(scope.relation.fields) // 10)
            size = len(fixed)
            fixed |= {second for first, second in equalities if first in fixed}
            fixed |= {column for source in sources if _is_keyed(r, source, fixed) for column in source.fields}
    added = [column.sql for source in sources for column in source.fields if column in needed and column in fixed]
    return "".join(f", {sql}" for sql in added + rows)


def keep_checked(r: "Resolver", node: exp.Select, scope: Scope) -> None:
    """MariaDB takes an ungrouped column of a merged subquery from any row, where it refuses that of a table."""
    is_grouping = node.args.get("group") or scope.aggregates_seen
    if is_grouping and not r.dialect.checks_merged_subqueries and _ungrouped(scope):
        for source in scope.relation.sources:
            source.stays_unmerged = True


def _ungrouped(scope: Scope) -> set[SourceColumn]:
    return set(map(_table_column, scope.ungrouped)) - set(map(_table_column, scope.grouped))


def _table_column(column: SourceColumn) -> SourceColumn:
    """A RIGHT JOIN's shared column is its right table's own."""
    return next((_table_column(part) for part in column.parts if part.sql == column.sql), column)


def _is_keyed(r: "Resolver", source: FromSource, fixed: set[SourceColumn]) -> bool:
    table = source.table
    if table is None or not table.primary_key:
        return False
    keys = {column.base[1] for column in source.fields if column.base and column in fixed}
    is_masked = r.permissions is not None and any(map(r.permissions.access(table).is_masked, table.primary_key))
    return keys.issuperset(table.primary_key) and not is_masked


def _equalities(r: "Resolver", node: exp.Select, scope: Scope) -> Iterator[tuple[SourceColumn, SourceColumn]]:
    """Pairs of columns in which the first one's value fixes the second one's."""
    joins = node.args.get("joins") or ()
    conditions = [join.args["on"] for join in joins if join.args.get("on") and not join.side]
    conditions += [node.args["where"].this] if node.args.get("where") else []
    while conditions:
        condition = unwrap(conditions.pop())
        if (operator := kinds.operator_of(r, condition)) and operator.text == "AND":
            conditions += kinds.operands(r, condition)
        else:
            yield from _equated(r, condition)
    for join in joins:
        if join.side == "LEFT" and join.args.get("on"):  # a second condition could match only part of a group
            name = join.this.alias_or_name
            joined = [column for source in scope.relation.sources if source.name == name for column in source.fields]
            pairs = _equated(r, unwrap(join.args["on"]))
            yield from ((first, second) for first, second in pairs if second in joined and first not in joined)


def _equated(r: "Resolver", node: exp.Expr) -> list[tuple[SourceColumn, SourceColumn]]:
    """Both orders of `a = b`, for columns of one kind: 7 equals both '7' and '07'."""
    operator = kinds.operator_of(r, node)
    if operator is None or operator.text != "=" or len(node.expressions) != 3:
        return []
    match [r.targets.get(id(side)) for side in node.expressions[::2]]:
        case [[SourceColumn() as first], [SourceColumn() as second]]:
            kind, other = map(kinds.KindInference(r).of_target, (first, second))
            return [(first, second), (second, first)] if kind is other is not ValueKind.UNKNOWN else []
    return []
