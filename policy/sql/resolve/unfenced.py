"""The statements that need no fence, since no part of them could both fail and meet a hidden row.

Every condition is leakproof, and inner queries only pass columns on. The outermost SELECT may compute what it likes
from the rows that are left, on an engine that filters a table as it scans it. Each test here lists what is allowed, so
that a form that nobody foresaw keeps the fence.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.sql.resolve import pushdown, tables
from policy.sql.resolve.leakproof import Condition, LeakproofConditions, StoredColumn
from policy.sql.resolve.scope import FromShape, FromSource, OutputColumn, SourceColumn
from policy.sql.syntax.nodes import Call, DottedName, Membership, Operation, Stars, Word, unwrap

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_PLAIN_AGGREGATES = frozenset({"count", "sum", "avg", "min", "max"})
_SORTING = ("distinct", "group", "order")
_INNER_OUTPUTS = ("expressions", *_SORTING, "limit", "offset")
_OUTPUTS = (*_INNER_OUTPUTS, "having", "windows")
# What may lead from a SELECT to its tables and inner queries: each node's arguments that lead on, and its other ones.
_STRUCTURE: dict[type[exp.Expr], tuple[tuple[str, ...], tuple[str, ...]]] = {
    exp.Select: (("with_", "from_", "joins"), ("where", *_OUTPUTS)),
    exp.With: (("expressions",), ()),
    exp.CTE: (("this",), ("alias", "materialized")),
    exp.From: (("this",), ()),
    exp.Join: (("this",), ("on", "using", "method", "side", "kind")),
    exp.Subquery: (("this", "joins"), ("alias",)),
    exp.Lateral: (("this",), ("alias",)),
    exp.Table: (("this", "joins"), ("catalog", "db", "alias", "only")),
    exp.Identifier: ((), ("this", "quoted")),
}
_JOIN_WORDS = frozenset({"", "NATURAL", "LEFT", "RIGHT", "FULL", "INNER", "OUTER", "CROSS"})
_LONG_LIST = 1000  # MariaDB turns such an IN list into a subquery
_CALL = re.compile(r"[\w`]\(")  # keywords are printed with a space before their parentheses
_PASSING_ON = (
    *(DottedName, exp.Identifier, Stars, exp.Star, exp.Alias, Word),
    *(exp.Distinct, exp.Group, exp.Order, exp.Ordered),
)
_HOLDS = Condition("", frozenset())


class _StatementConditions(LeakproofConditions):
    """They may also read through inner queries, and test them with EXISTS and IN. Their SQL is of no use."""

    def stored(self, target: object) -> StoredColumn | None:
        while True:
            self._r.budget.spend(1)
            if isinstance(target, exp.Expr) and isinstance(name := unwrap(target), DottedName):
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
    if not _has_listed_structure(top) or any(source.stays_unmerged for source in sources):
        return False
    leakproof = _StatementConditions(r, sources)
    inner = [node for node, _ in r.selects if node is not top]
    is_joined = any(map(_may_run_as_join, filters))
    if r.dialect.loses_nested_conditions and is_joined and inner:
        return False
    if not (all(all(_conditions(leakproof, *select)) for select in r.selects) and all(_passes_on(r, n) for n in inner)):
        return False
    # An engine may move a subquery, or a HAVING that needs no aggregate, among the conditions.
    having = top.args.get("having")
    if any(part.find(exp.Query, exp.Values) for part in _outputs(top)):
        return False
    if having and not all(map(_is_aggregated, _names(having))):
        return False
    # A filter may run among the joins, after the engine has sorted the table by the caller's expression.
    is_late = is_joined or (r.dialect.delays_calls and any(map(_CALL.search, filters)))
    if is_late and not all(_stands_alone(name) for part in _outputs(top) for name in _names(part)):
        return False
    early = [*inner, top] if is_late else inner
    return not early or _reads_plain_cells(leakproof, sources, any(map(_sorts, early)))


def _has_listed_structure(node: exp.Expr) -> bool:
    if type(node) not in _STRUCTURE:
        return False
    leading, others = _STRUCTURE[type(node)]
    if isinstance(node, exp.Join) and not {node.method, node.side, node.kind} <= _JOIN_WORDS:
        return False
    return _given(node) <= {*leading, *others} and all(
        _has_listed_structure(part) for part in node.iter_expressions() if part.arg_key in leading
    )


def _given(node: exp.Expr) -> set[str]:
    return {key for key, value in node.args.items() if value}


def _may_run_as_join(condition: str) -> bool:
    return "SELECT" in condition.upper() or "VALUES" in condition.upper() or condition.count(",") + 1 >= _LONG_LIST


def _sorts(node: exp.Select) -> bool:
    return not _given(node).isdisjoint(_SORTING)


def _reads_plain_cells(leakproof: LeakproofConditions, sources: list[FromSource], are_sorted: bool) -> bool:
    """Whether no cell is computed, and none can fail in a sort. An inner query may read any table of an outer one."""
    used = (column for source in sources for column in source.fields if column.used and column.base)
    is_plain = leakproof.stored if are_sorted else leakproof.is_stored
    return not any(source.whole_row for source in sources) and all(is_plain(column) for column in used)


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
    return [part for part in node.iter_expressions() if part.arg_key in _OUTPUTS]


def _passes_on(r: "Resolver", node: exp.Select) -> bool:
    """Whether an inner query computes nothing. It may run for a hidden row of an outer query, and read that row."""

    def is_plain(part: exp.Expr) -> bool:
        is_alias = isinstance(r.targets.get(id(part), [None])[0], OutputColumn)
        return isinstance(part, _PASSING_ON) and not is_alias

    return _has_listed_structure(node) and all(
        pushdown.row_count(clause) is not None
        if isinstance(clause, exp.Limit | exp.Offset)
        else clause.arg_key in _INNER_OUTPUTS and all(map(is_plain, clause.walk()))
        for clause in _outputs(node)
    )


def _names(node: exp.Expr) -> Iterator[exp.Expr]:
    """Those of columns, and stars."""
    return (
        name
        for name in node.find_all(DottedName, Stars)
        if not (isinstance(name.parent, Call) and name.arg_key == "this")
    )


def _is_plain_aggregate(node: exp.Expr | None) -> bool:
    return isinstance(node, Call) and node.function in _PLAIN_AGGREGATES and len(node.expressions) == 1


def _is_aggregated(node: exp.Expr) -> bool:
    return node.parent is not None and (_is_plain_aggregate(node.parent) or _is_aggregated(node.parent))


def _stands_alone(name: exp.Expr) -> bool:
    return isinstance(name.parent, exp.Select | exp.Alias | exp.Ordered | exp.Group) or _is_plain_aggregate(name.parent)
