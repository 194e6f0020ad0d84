"""A query: SELECT, VALUES, or several joined by UNION and its kin."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.dialects import ValueKind
from policy.sql.limits import Refusal, unsupported
from policy.sql.resolve import ctes, grouping, joins, keys, kinds, labels, pivots, pushdown, stars, tables, unfenced
from policy.sql.resolve.scope import OutputColumn, Relation, ResolvedQuery, Scope, SourceColumn
from policy.sql.syntax.nodes import Call, Compound, Membership, unwrap
from policy.sql.syntax.printer import SELECT

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_TAIL = ("order", "limit", "offset")
_DESCRIPTIONS: dict[type, str] = {
    exp.Describe: "column_name column_type null key default extra",
    exp.Summarize: "column_name column_type min max approx_unique avg std q25 q50 q75 count null_percentage",
}


def query(
    r: "Resolver",
    node: exp.Expr,
    *,
    is_top: bool = False,
    in_from: bool = False,
    on_first: Callable[[list[OutputColumn]], None] | None = None,
) -> ResolvedQuery:
    """`on_first` is told the columns of a UNION's first query, which are all that a recursive CTE needs of itself."""
    outer = r.ctes, r.aliases_in_use, r.parameters, len(r.read_log.shown)
    r.parameters = {}
    r.budget.spend(20)
    if not (in_from and isinstance(node, exp.Values)) and any(map(node.args.get, ("alias", "pivots"))):
        raise unsupported("An alias on a query in this place")
    if node.args.get("sample") and (not r.dialect.has_query_samples or not isinstance(node, exp.Select)):
        raise unsupported("A sample in this place")
    if node.args.get("joins") and not node.args.get("from_") and not (in_from and isinstance(node, exp.Values)):
        raise unsupported("JOIN without FROM")
    prefix = f"{ctes.declare(r, node.args['with_'])} " if node.args.get("with_") else ""
    if isinstance(node, exp.Select):
        result = _select(r, node, is_top)
    else:
        result = _without_tail(r, node, is_top, on_first)
        result.sql = keys.with_tail(r, node, result)
    if node.parent is None and any(output.is_table_row for output in result.outputs):
        result.sql = _rows_as_text(r, result)
    r.ctes, r.aliases_in_use, r.parameters, shown = outer
    del r.read_log.shown[shown:]
    return ResolvedQuery(prefix + result.sql, result.outputs)


def _without_tail(
    r: "Resolver", node: exp.Expr, is_top: bool, on_first: Callable[[list[OutputColumn]], None] | None
) -> ResolvedQuery:
    if isinstance(node, Compound):
        return _compound(r, node, is_top, on_first)
    if isinstance(node, exp.Subquery):
        inner = node.unnest()
        if inner is node.this and isinstance(inner, exp.Select) and not any(map(inner.args.get, _TAIL)):
            for key in _TAIL:  # `(SELECT ...) ORDER BY x` is one query, whose ORDER BY sees its tables
                inner.set(key, node.args.pop(key, None))
        elif node.args.get("order") and r.dialect.outer_order_sees_tables:
            inner.meta.setdefault("outer_orders", []).append(node.args["order"])
        result = query(r, node.this, is_top=is_top, on_first=on_first)
        return ResolvedQuery(f"({result.sql})", result.outputs)
    if isinstance(node, exp.Values):
        return _values(r, node, is_top)
    if r.dialect.has_pivot and isinstance(node, exp.Pivot):
        return pivots.statement(r, node)
    if r.dialect.has_describe and type(node) in _DESCRIPTIONS:
        return _description(r, node)
    raise Refusal("syntax_error", "A query was expected. A query starts with SELECT or WITH.")


def _select(r: "Resolver", node: exp.Select, is_top: bool) -> ResolvedQuery:
    from_clause = joins.FromClause(r)
    first = node.args.get("from_")
    if r.dialect.has_dual and first and first.this.name.upper() == "DUAL" and not node.args.get("joins"):
        first = None
    scope = Scope(r.scope, from_clause.read(first.this, node.args.get("joins") or ()) if first else Relation())
    printed = {"with_": "", "joins": ""}
    with r.inside(scope):
        outputs = _select_list(r, node, scope, is_top)
        scope.sorted_outputs = outputs if r.dialect.sorts_by_outputs_first else []
        scope.clause = "on"
        from_clause.finish()
        for clause in ("distinct", "where", "group", "having", "windows", "qualify", "order"):
            if value := node.args.get(clause):
                scope.clause = clause
                printed[clause] = keys.clause(r, value, outputs) or r.value(node, clause, value)
                if clause == "group":
                    scope.grouped_outputs = keys.grouped_expressions(r, node, outputs)
        for order in node.meta.get("outer_orders", ()):
            scope.clause = "order"
            order.meta["sql"] = keys.clause(r, order, outputs)
        if "group" in printed:
            printed["group"] += grouping.dependent_columns(r, node, scope)
        grouping.keep_checked(r, node, scope)
        r.selects.append((node, from_clause.shape))
        if is_top and node.parent is None and r.dialect.filters_as_it_scans and not r.omits_fences:
            r.omits_fences = unfenced.needs_no_fence(r, node)
        if not r.omits_fences:
            pushdown.push_down(r, node, from_clause.shape, outputs)
    if r.dialect.whole_row == "record":
        rows = {f"COALESCE({source.alias}.*)" for source in scope.relation.sources if source.table and source.whole_row}
        for output in outputs:
            output.is_table_row = output.sql in rows or _passes_table_row(r, output)
    if is_top and r.dialect.sends_bits_as_bytes and not isinstance(node.parent, Compound):
        _count_bits(r, outputs)
    if r.dialect.unindexed_member != "{}" and _is_member_list(node) and _reads_a_fence(r, scope):
        for output in outputs:
            output.sql = r.dialect.unindexed_member.format(output.sql)
    printed["expressions"] = ", ".join(
        [output.sql if output.is_open else f"{output.sql} AS {r.dialect.quote(output.name)}" for output in outputs]
    )
    printed["from_"] = f"FROM {scope.relation.sql()}" if first else ""
    return ResolvedQuery(r.fill(node, SELECT, **printed), outputs)


def _is_member_list(node: exp.Expr) -> bool:
    """Whether a query, or the UNION that it is part of, follows IN, ANY or ALL."""
    parent = node.parent
    if isinstance(parent, exp.Subquery | exp.Paren | Compound):
        return _is_member_list(parent)
    return isinstance(parent, Membership) or (isinstance(parent, Call) and parent.function in ("any", "some", "all"))


def _reads_a_fence(r: "Resolver", scope: Scope) -> bool:
    """A subquery or a CTE in FROM may hold one."""
    sources = scope.relation.sources
    has_fence = any(tables.row_filter(r, source) or (not source.table and r.read_log.filtered) for source in sources)
    return has_fence and not r.omits_fences


def _passes_table_row(r: "Resolver", output: OutputColumn) -> bool:
    targets = r.targets.get(id(unwrap(output.node))) if output.node else None
    target = targets[0] if targets else output.copy_of
    while target and target.copy_of:
        target = target.copy_of
    return isinstance(target, OutputColumn) and target.is_table_row


def _rows_as_text(r: "Resolver", result: ResolvedQuery) -> str:
    """Drivers give a table's row as text, but would take apart the anonymous record that stands for it here.

    The cast comes last, since text sorts and groups otherwise than a row.
    """
    alias, quote = r.new_alias("result"), r.dialect.quote
    names = [quote(f"column{position}") for position in range(len(result.outputs))]
    columns = (
        f"{alias}.{name}{'::text' * output.is_table_row} AS {quote(output.name)}"
        for name, output in zip(names, result.outputs, strict=True)
    )
    return f"SELECT {', '.join(columns)} FROM ({result.sql}) AS {alias}({', '.join(names)})"


def _count_bits(r: "Resolver", outputs: list[OutputColumn]) -> None:
    """MySQL sends a stored BIT as bytes, but a computed one now as bytes and now as digits, and does not say which."""
    inferred = kinds.KindInference(r)
    for output in outputs:
        if not any(
            column.type.lower().startswith("bit") for t, name in output.origins for column in t.columns_like(name)
        ):
            continue
        [column, *_] = r.targets.get(id(output.node), [output.copy_of])
        base = column.base if isinstance(column, SourceColumn) else None
        is_stored = base and not (r.permissions and r.permissions.access(base[0]).is_masked(base[1]))
        if not is_stored and inferred.of_target(output) is ValueKind.BITS:
            output.sql = f"({output.sql}) + 0"


def _select_list(r: "Resolver", node: exp.Select, scope: Scope, is_top: bool) -> list[OutputColumn]:
    scope.clause = "select"
    outputs: list[OutputColumn] = []
    for item in node.expressions:
        for output in stars.outputs(r, item):
            outputs.append(output)
            if output.is_aliased:
                scope.aliases.setdefault(r.dialect.column_key(output.label), output)
        r.check_width(len(outputs))
    return _named(r, outputs, is_top)


def _named(r: "Resolver", outputs: list[OutputColumn], is_top: bool = False) -> list[OutputColumn]:
    names = [output.label for output in outputs]
    if is_top and r.dialect.labels == "position":
        names = [name or f"_col{index}" for index, name in enumerate(names)]
    is_counted = True
    for position, (output, name) in enumerate(
        zip(outputs, names if is_top else labels.unique(r.dialect, names), strict=True), 1
    ):
        is_counted &= not output.is_open
        output.name, output.position = name, position if is_counted else None
    r.read_log.labels.update(names)
    return outputs


def _compound(
    r: "Resolver", node: Compound, is_top: bool, on_first: Callable[[list[OutputColumn]], None] | None
) -> ResolvedQuery:
    first, *rest = node.expressions
    result = query(r, first, is_top=is_top)
    pieces, outputs = [result.sql], [replace(output, twins=[], copy_of=output) for output in result.outputs]
    if on_first:
        on_first(outputs)
    for operator, operand in zip(rest[::2], rest[1::2], strict=True):
        result = query(r, operand)
        pieces += [operator.name, result.sql]
        twins = list(zip(outputs, result.outputs, strict=False))
        if operator.name.endswith("BY NAME"):
            by_name = {r.dialect.column_key(output.name): output for output in outputs}
            r.budget.spend(len(outputs))
            twins = [
                (by_name.setdefault(r.dialect.column_key(twin.name), replace(twin, twins=[])), twin)
                for twin in result.outputs
            ]
            outputs = _named(r, list(by_name.values()))
        for output, twin in twins:
            output.twins.append(twin)
            output.origins |= twin.origins
    return ResolvedQuery(" ".join(pieces), outputs)


def _values(r: "Resolver", node: exp.Values, is_top: bool) -> ResolvedQuery:
    stem, start = r.dialect.values_column
    shown = len(r.read_log.shown)
    with r.inside(Scope(r.scope, Relation())):
        rows = [[r.sql(cell) for cell in _cells(r, row)] for row in node.expressions]
    if not rows or not all(rows):
        raise Refusal("syntax_error", "VALUES needs at least one value in each row.")
    r.check_width(len(rows[0]))
    origins = frozenset(r.read_log.shown[shown:])
    columns = [OutputColumn(stem and f"{stem}{start + index}", "", origins=origins) for index in range(len(rows[0]))]
    outputs, sql = _named(r, columns, is_top), "VALUES " + ", ".join(f"({', '.join(row)})" for row in rows)
    if r.dialect.values_form == "plain":
        return ResolvedQuery(sql, outputs)
    if r.dialect.values_form == "aliased":
        names = ", ".join(r.dialect.quote(output.name) for output in outputs)
        return ResolvedQuery(f"SELECT * FROM ({sql}) AS {r.new_alias('values')}({names})", outputs)
    rows[0] = [f"{cell} AS {r.dialect.quote(output.name)}" for cell, output in zip(rows[0], outputs, strict=True)]
    return ResolvedQuery(" UNION ALL ".join(f"SELECT {', '.join(row)}" for row in rows), outputs)


def _cells(r: "Resolver", row: exp.Expr) -> list[exp.Expr]:
    """Where a row is a value like any other, `VALUES ROW(1, 2)` is `VALUES (1, 2)`."""
    match row.expressions:
        case [Call(function="row") as call] if r.dialect.values_form == "aliased":
            return call.expressions
    return row.expressions


def _description(r: "Resolver", node: exp.Expr) -> ResolvedQuery:
    """DuckDB's DESCRIBE and SUMMARIZE, always of a query, so that they see only what it may."""
    subject = node.this
    if isinstance(subject, exp.Table):
        subject = stars.select_all(subject)
    result = query(r, subject, is_top=True)
    origins = frozenset().union(*(output.origins for output in result.outputs))
    outputs = [OutputColumn(name, "", origins=origins) for name in _DESCRIPTIONS[type(node)].split()]
    return ResolvedQuery(f"{node.key.upper()} {result.sql}", _named(r, outputs))
