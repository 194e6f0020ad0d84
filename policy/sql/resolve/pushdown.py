"""Repeat a SELECT's leakproof conditions, join keys, order and limit inside its tables' fences, for their indexes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.sql.resolve import keys, names, tables
from policy.sql.resolve.leakproof import Condition, LeakproofConditions, StoredColumn
from policy.sql.resolve.scope import FromShape, FromSource, JoinCondition, OutputColumn
from policy.sql.syntax.nodes import Call, Operation, Prefix, Word, unwrap
from policy.sql.syntax.printer import EXPRESSIONS

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_MOST_HOPS = 3


def push_down(r: "Resolver", node: exp.Select, shape: FromShape, outputs: list[OutputColumn]) -> None:
    """Call this once all of the SELECT is resolved, and before its FROM is printed."""
    if shape.picks_rows or node.args.get("sample") or not any(tables.row_filter(r, s) for s in shape.sources):
        return
    leakproof = LeakproofConditions(r, shape.sources)
    where = [JoinCondition(node.args["where"].this, shape.sources)] if node.args.get("where") else []
    parts = [(part, clause) for clause in shape.conditions + where for part in _parts(r, leakproof, clause)]
    join_keys: list[tuple[StoredColumn, StoredColumn]] = []
    narrowed: set[FromSource] = set()
    for part, clause in parts:
        if part is None or (shape.has_outer_join and not part.rejects_nulls):
            continue
        r.budget.spend(len(clause.restricts) // 10)
        restricted = {source.alias for source in clause.restricts}
        if len(part.sources) == 1 and (source := next(iter(part.sources))).alias in restricted:
            source.fence.conditions.append(part.sql)
            narrowed.update([source] * part.narrows)
        elif len(part.sources) == 2 and part.equates:
            join_keys += [(a, b) for a, b in (part.equates, part.equates[::-1]) if a.source.alias in restricted]
    if r.dialect.filters_as_it_scans:
        _follow_keys(r, join_keys, narrowed)
    if len(shape.sources) == 1 and all(part for part, _ in parts) and not _has_outer_tail(node):
        _push_limit(r, node, shape.sources[0], leakproof, outputs)


def _parts(r: "Resolver", leakproof: LeakproofConditions, clause: JoinCondition) -> list[Condition | None]:
    """The parts of a condition that must each hold, with None for those that are not leakproof."""
    if isinstance(clause.condition, tuple):
        return [leakproof.shared(*clause.condition)]
    return [leakproof.condition(part) for part in _conjuncts(r, clause.condition)]


def _conjuncts(r: "Resolver", node: exp.Expr) -> Iterator[exp.Expr]:
    node = unwrap(node)
    words = node.expressions[1::2] if isinstance(node, Operation) else [node]
    is_and = all(isinstance(word, Word) and word.name == "AND" for word in words)
    # The tree has PostgreSQL's precedence. To MySQL, `a AND b || c` is `(a AND b) OR c`.
    open_parts = node.walk(prune=lambda part: not isinstance(part, Operation | Prefix))
    if is_and and not any(isinstance(part, Word) and part.name in r.dialect.weak_operators for part in open_parts):
        for operand in node.expressions[::2]:
            yield from _conjuncts(r, operand)
    else:
        yield node


def _follow_keys(r: "Resolver", join_keys: list[tuple[StoredColumn, StoredColumn]], narrowed: set[FromSource]) -> None:
    """A table that is joined to a narrowed one is narrowed to the keys of the rows that the caller sees there."""
    for _ in range(_MOST_HOPS):
        r.budget.spend(len(join_keys))
        reached = [(near, far) for near, far in join_keys if far.source in narrowed and near.source not in narrowed]
        for near, far in reached:
            near.source.fence.conditions.append(
                f"{near.sql} IN ({r.copied(tables.values_sql(r, far.source, far.sql))})"
            )
        narrowed.update(near.source for near, _ in reached)


def _push_limit(
    r: "Resolver", node: exp.Select, source: FromSource, leakproof: LeakproofConditions, outputs: list[OutputColumn]
) -> None:
    """Where each row of the table gives one row of the result. A call might aggregate, or return a set."""
    given = {key for key, value in node.args.items() if value}
    if "limit" not in given or not given <= {"with_", "expressions", "from_", "where", "order", "limit", "offset"}:
        return
    if any(output.is_open for output in outputs) or any(item.find(Call, exp.Query) for item in node.expressions):
        return
    counts = [row_count(node.args[key]) for key in ("limit", "offset") if key in given]
    by_sql, order = {column.sql: column for column in source.fields}, []
    for item in node.args["order"].expressions if "order" in given else ():
        position = names.ordinal(Word(this=keys.position(r, item.this, outputs) or "")) or names.ordinal(item.this)
        column = leakproof.stored(by_sql.get(outputs[position - 1].sql) if 0 < position <= len(outputs) else item.this)
        if column is None:
            return
        # Trino would read `city.id` as a field of the output `city`.
        key = r.dialect.quote(column.column.name) if r.dialect.sorts_by_outputs_first else column.sql
        order.append(r.fill(item, EXPRESSIONS[exp.Ordered], this=key))
    if None not in counts:
        limit = r.dialect.limit_fence.format(sum(filter(None, counts)))
        source.fence.ending = f"ORDER BY {', '.join(order)} {limit}" if order else limit


def _has_outer_tail(node: exp.Expr) -> bool:
    """As in `(SELECT ... LIMIT 1) ORDER BY x`, which PostgreSQL reads as one query, and so sorts first."""
    outer = node.parent
    return isinstance(outer, exp.Subquery) and (
        any(map(outer.args.get, ("order", "limit", "offset"))) or _has_outer_tail(outer)
    )


def row_count(clause: exp.Expr) -> int | None:
    """The whole number of a plain LIMIT or OFFSET."""
    is_plain = {key for key, value in clause.args.items() if value} == {"expression"}
    is_number = is_plain and isinstance(clause.expression, Word) and clause.expression.name.isdecimal()
    return int(clause.expression.name) if is_number and len(clause.expression.name) < 10 else None
