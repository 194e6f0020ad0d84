"""The statements that need no fence, since no part of them could both fail and meet a hidden row.

Every condition is leakproof, and inner queries only pass columns on. The outermost SELECT may compute what it likes
from the rows that are left, on an engine that filters a table as it scans it.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.sql.resolve import pushdown, tables
from policy.sql.resolve.leakproof import Condition, LeakproofConditions, StoredColumn
from policy.sql.resolve.scope import FromShape, FromSource, OutputColumn, SourceColumn
from policy.sql.syntax.nodes import Call, Membership, Name, Operation, Stars, Word, unwrap

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_PLAIN_AGGREGATES = frozenset({"count", "sum", "avg", "min", "max"})
_AFTER_WHERE = ("distinct", "group", "having", "windows", "qualify", "order", "limit", "offset")
_PASSING_ON = (
    *(Name, exp.Identifier, Stars, exp.Star, exp.Alias, Word),
    *(exp.Distinct, exp.Group, exp.Order, exp.Ordered),
)
_HOLDS = Condition("", frozenset())


class _StatementConditions(LeakproofConditions):
    """They may also read through inner queries, and test them with EXISTS and IN. Their SQL is of no use."""

    def stored(self, target: object) -> StoredColumn | None:
        while True:
            self._r.budget.spend(1)
            if isinstance(target, exp.Expr) and isinstance(name := unwrap(target), Name):
                target = self._r.targets.get(id(name), [None])[0]
            elif isinstance(target, SourceColumn | OutputColumn) and target.copy_of:
                target = target.copy_of
            elif isinstance(target, OutputColumn):
                target = target.node
            else:
                return super().stored(target)

    def condition(self, node: exp.Expr) -> Condition | None:
        match unwrap(node):
            case Call(function="exists", expressions=[exp.Select()]):
                return _HOLDS
            case Operation(expressions=[operand, Membership(expressions=[exp.Select() as query])]):
                outputs = self._r.targets.get(id(query), ())
                return self.columns_compared(self.stored(operand), "=", self.stored(outputs[0])) if outputs else None
        return super().condition(node)


def needs_no_fence(r: "Resolver", top: exp.Select) -> bool:
    """Call this once the whole statement is resolved."""
    sources = [source for _, shape in r.selects for source in shape.sources]
    filters = [condition for source in sources if (condition := tables.row_filter(r, source))]
    # Another server may sort a foreign table by the caller's expression, and leave the filter to this one.
    if not filters or any((table := source.table) and (table.is_view or table.is_foreign) for source in sources):
        return False
    if any(isinstance(node, exp.SetOperation | exp.Values) or _is_table_function(node) for node in top.walk()):
        return False
    leakproof = _StatementConditions(r, sources)

    def are_stored(sources: list[FromSource]) -> bool:
        used = (column for source in sources for column in source.fields if column.used and column.base)
        return not any(source.whole_row for source in sources) and all(map(leakproof.is_stored, used))

    for node, shape in r.selects:
        if shape.picks_rows or not all(_conditions(leakproof, node, shape)):
            return False
        if node is not top and not (are_stored(shape.sources) and _passes_on(r, leakproof, node)):
            return False
    # An engine may move a subquery, or a HAVING that needs no aggregate, among the conditions.
    having = top.args.get("having")
    if any(part.find(exp.Query) for part in _outputs(top)) or (having and not all(map(_is_aggregated, _names(having)))):
        return False
    # A filter with a subquery may run as a join, after the engine has sorted the table by the caller's expression.
    if any("SELECT" in condition.upper() for condition in filters):
        return are_stored(sources) and all(_stands_alone(name) for part in _outputs(top) for name in _names(part))
    return True


def _conditions(leakproof: LeakproofConditions, node: exp.Select, shape: FromShape) -> Iterator[Condition | None]:
    if where := node.args.get("where"):
        yield leakproof.condition(where.this)
    for join in shape.conditions:
        yield (
            leakproof.shared(*join.condition)
            if isinstance(join.condition, tuple)
            else leakproof.condition(join.condition)
        )


def _outputs(node: exp.Select) -> list[exp.Expr]:
    """The parts of a SELECT that follow its FROM and its conditions."""
    clauses = (value for key in _AFTER_WHERE if (value := node.args.get(key)))
    return [*node.expressions, *(part for value in clauses for part in (value if isinstance(value, list) else [value]))]


def _is_table_function(node: exp.Expr) -> bool:
    return isinstance(node, Call) and isinstance(node.parent, exp.Table | exp.Lateral)


def _passes_on(r: "Resolver", leakproof: LeakproofConditions, node: exp.Select) -> bool:
    """Whether an inner query computes nothing. It may run for a hidden row of an outer query, and read that row."""

    def is_plain(part: exp.Expr) -> bool:
        target = r.targets.get(id(part), [None])[0]
        is_computed = isinstance(target, SourceColumn) and target.base and not leakproof.is_stored(target)
        return isinstance(part, _PASSING_ON) and not (is_computed or isinstance(target, OutputColumn))

    return not pushdown.has_outer_tail(node) and all(
        pushdown.row_count(clause) is not None
        if isinstance(clause, exp.Limit | exp.Offset)
        else all(map(is_plain, clause.walk()))
        for clause in _outputs(node)
    )


def _names(node: exp.Expr) -> Iterator[exp.Expr]:
    """Those of columns, and stars."""
    return (
        name for name in node.find_all(Name, Stars) if not (isinstance(name.parent, Call) and name.arg_key == "this")
    )


def _is_plain_aggregate(node: exp.Expr | None) -> bool:
    return isinstance(node, Call) and node.function in _PLAIN_AGGREGATES and len(node.expressions) == 1


def _is_aggregated(node: exp.Expr) -> bool:
    return node.parent is not None and (_is_plain_aggregate(node.parent) or _is_aggregated(node.parent))


def _stands_alone(name: exp.Expr) -> bool:
    return isinstance(name.parent, exp.Select | exp.Alias | exp.Ordered | exp.Group) or _is_plain_aggregate(name.parent)
