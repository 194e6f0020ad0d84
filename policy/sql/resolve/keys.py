"""ORDER BY, GROUP BY and DISTINCT ON, where a bare name may mean a column of the result.

Such a name is printed as its position, which nothing can capture.
"""

from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.sql.limits import MAX_QUOTED, Refusal, unsupported
from policy.sql.resolve import names, sources, stars
from policy.sql.resolve.scope import OutputColumn, Relation, ResolvedQuery, Scope, SourceColumn
from policy.sql.syntax.nodes import Collation, DottedName, Operation, Word, unwrap
from policy.sql.syntax.printer import EXPRESSIONS, Printer, group_template
from policy.verdict import Unresolved

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_GROUPINGS = (exp.Tuple, exp.Rollup, exp.Cube, exp.GroupingSets)


def clause(r: "Resolver", node: exp.Expr, outputs: list[OutputColumn]) -> str | None:
    """The SQL of a SELECT's clause, or None for one in which names mean what they mean in any expression."""
    if isinstance(node, exp.Order):
        return "ORDER BY " + ", ".join([sql for item in node.expressions for sql in _ordered(r, item, outputs)])
    if isinstance(node, exp.Group):
        assert r.scope
        keys = []
        for key in node.expressions:
            before = len(r.scope.grouped)
            keys.append(_group_key(r, key, outputs))
            if not isinstance(key, exp.Rollup | exp.Cube | exp.GroupingSets):
                r.scope.always_grouped += r.scope.grouped[before:]
        node.meta["keys"] = keys
        return r.fill(node, group_template(node), expressions=", ".join(keys))
    if isinstance(node, exp.Distinct) and (on := node.args.get("on")):
        keys = [_past_unnest(r, position(r, key, outputs), outputs) or r.sql(key) for key in on.expressions]
        return f"DISTINCT ON ({', '.join(keys)})"
    if isinstance(node, exp.Where) and r.dialect.has_star_options:
        conditions = stars.each(r, node.this)
        return "WHERE " + (conditions[0] if len(conditions) == 1 else " AND ".join(f"({sql})" for sql in conditions))
    return None


def _ordered(r: "Resolver", node: exp.Expr, outputs: list[OutputColumn]) -> list[str]:
    key, collation = _without_collation(r, node.this)
    output = _past_unnest(r, position(r, key, outputs), outputs)
    keys = [output + collation] if output else stars.each(r, node.this)
    return [r.fill(node, EXPRESSIONS[exp.Ordered], this=sql) for sql in keys]


def _without_collation(r: "Resolver", key: exp.Expr) -> tuple[exp.Expr, str]:
    """SQLite and DuckDB see a bare name through its COLLATE."""
    parts = key.expressions if isinstance(key, Operation) else []
    if r.dialect.sorts_leniently and len(parts) == 2 and isinstance(parts[1], Collation):
        return parts[0], f" {r.sql(parts[1])}"
    return key, ""


def _bare(r: "Resolver", key: exp.Expr) -> str | None:
    key = unwrap(key)
    return r.dialect.spelling(key.expressions[0]) if isinstance(key, DottedName) and len(key.expressions) == 1 else None


def position(r: "Resolver", key: exp.Expr, outputs: list[OutputColumn]) -> str | None:
    """The position of the result's column that this key names, if it names one."""
    if (name := _bare(r, key)) is None:
        return None
    r.budget.spend(len(outputs) // 5)
    fold = r.dialect.column_key
    wanted = fold(name)
    matches = [output for output in outputs if fold(output.label) == wanted]
    choice = r.dialect.sorts_by_label
    if choice != "only":
        matches = [output for output in matches if output.is_aliased] or matches
    if not matches:
        return None
    rivals = matches
    if choice == "first computed alias":
        rivals = list(takewhile(lambda output: not output.node or isinstance(unwrap(output.node), DottedName), matches))
        matches = matches[len(rivals) :] or matches
    if choice in ("only", "first computed alias") and len({output.sql for output in rivals}) > 1:
        r.read_log.note(Unresolved("column", name[:MAX_QUOTED], ambiguous=True))
    output = matches[-1] if choice == "last alias" and matches[0].is_aliased else matches[0]
    if output.position:
        return str(output.position)
    is_number = output.sql.strip("()").isdecimal()  # which would be taken for a position, even in parentheses
    return f"({r.copied(output.sql)}{' + 0' * is_number})"


def _past_unnest(r: "Resolver", key: str | None, outputs: list[OutputColumn]) -> str | None:
    """DuckDB's unnest of a struct gives several columns and shifts the later ones, which so must go by their names."""
    if not r.dialect.has_structs or not key or not key.isdecimal():
        return key
    *earlier, output = outputs[: int(key)]
    if not any(column.sql.lstrip("(").startswith("UNNEST(") for column in earlier):
        return key
    if sum(r.dialect.column_key(column.name) == r.dialect.column_key(output.name) for column in outputs) > 1:
        raise unsupported("Sorting by a name that two columns share, beside an UNNEST,")
    return r.dialect.quote(output.name)


def _group_key(r: "Resolver", key: exp.Expr, outputs: list[OutputColumn]) -> str:
    if isinstance(key, _GROUPINGS):
        inner = ", ".join([_group_key(r, item, outputs) for item in key.expressions])
        return r.fill(key, EXPRESSIONS[type(key)], expressions=inner)
    scope, plain = r.scope, unwrap(key)
    assert scope
    with r.inside(replace(scope, parent=None)):
        found = names.find(r, names.spelled(r, plain)) if isinstance(plain, DottedName) else None
    if found and isinstance(found.target, SourceColumn):  # its own column comes before an alias, and an outer one after
        scope.grouped.append(found.target)
        return r.sql(key)
    sql = position(r, key, outputs) or r.sql(key)
    number = names.ordinal(Word(this=sql))
    if 1 <= number <= len(outputs):
        r.budget.spend(len(scope.relation.fields) // 20)
        scope.grouped += [column for column in scope.relation.fields if column.sql == outputs[number - 1].sql]
    return sql


def grouped_expressions(r: "Resolver", node: exp.Select, outputs: list[OutputColumn]) -> list[OutputColumn]:
    """The computed columns that a MySQL query groups by. It takes them again in ORDER BY only whole, or aggregated."""
    group = node.args["group"]
    if not r.dialect.sorts_by_whole_group_keys or group.args.get("rollup") or node.args.get("distinct"):
        return []
    r.budget.spend(len(outputs) * len(group.expressions) // 10)
    keys = group.meta["keys"]
    computed = (output for output in outputs if output.node and not isinstance(unwrap(output.node), DottedName))
    return [output for output in computed if output.sql in keys or str(output.position) in keys]


def with_tail(r: "Resolver", node: exp.Expr, query: ResolvedQuery) -> str:
    """A UNION or the like, with its ORDER BY and LIMIT. They see the result's columns, and no tables."""
    sql = query.sql
    if order := node.args.get("order"):
        sql = f"{sql} {order.meta['sql']}" if "sql" in order.meta else _sorted(r, query, order.expressions)
    with r.inside(Scope(r.scope, Relation())):
        return sql + "".join(f" {r.sql(node.args[key])}" for key in ("limit", "offset") if node.args.get(key))


def _sorted(r: "Resolver", query: ResolvedQuery, items: list[exp.Expr]) -> str:
    sql, keys = query.sql, [_output_key(r, item.this, query.outputs) for item in items]
    if None in keys:
        if not r.dialect.sorts_union_by_expression:
            raise Refusal("syntax_error", "ORDER BY in this place takes only the result's columns. Use a subquery.")
        # An expression needs names, and a bare one could reach a table's column. A subquery gives them a qualifier.
        result = sources.derived(r, f"({sql})", query.outputs, None, "")
        with r.inside(Scope(r.scope, result)):
            keys = [key or r.sql(item.this) for key, item in zip(keys, items, strict=True)]
        sql = f"SELECT * FROM {result.sql()}"
    ordered = [r.fill(item, EXPRESSIONS[exp.Ordered], this=key or "") for key, item in zip(keys, items, strict=True)]
    return f"{sql} ORDER BY {', '.join(ordered)}"


def _output_key(r: "Resolver", key: exp.Expr, outputs: list[OutputColumn]) -> str | None:
    """The key as a position in the result, or None for one that has to be computed."""
    bare, collation = _without_collation(r, key)
    node = unwrap(bare)
    if isinstance(node, Word):
        return r.sql(key)
    if isinstance(node, exp.PositionalColumn):
        return r.sql(node.this) + collation
    if position := _matching_position(r, node, outputs):
        return f"{_past_unnest(r, str(position), outputs)}{collation}"
    if isinstance(node, DottedName) and not any(output.is_open for output in outputs):
        return r.unknown("column", node.expressions[-1].name, (output.label for output in outputs))
    return None


def _matching_position(r: "Resolver", key: exp.Expr, outputs: list[OutputColumn]) -> int | None:
    """By label, or as SQLite and DuckDB also do, by the text of the expression in any of the queries."""
    fold, printer = r.dialect.column_key, Printer(r.dialect)
    lenient = r.dialect.sorts_leniently
    columns = [(output.position, twin) for output in outputs for twin in (output, *output.twins * lenient)]
    r.budget.spend(10 * len(columns))
    if (name := _bare(r, key)) is not None and (
        labelled := [n for n, twin in columns if fold(twin.label) == fold(name)]
    ):
        return next((n for n, twin in columns if twin in outputs and n in labelled), labelled[0])
    if not lenient:
        return None
    written = [(position, unwrap(twin.node)) for position, twin in columns if twin.node]
    texts = [(position, r.copied(printer.sql(node)).lower()) for position, node in written]
    wanted = printer.sql(key).lower()
    if same := [position for position, text in texts if text == wanted]:
        return same[0]
    if not isinstance(key, DottedName):
        return None
    last = fold(key.expressions[-1].name)
    named = [(position, node.expressions[-1].name) for position, node in written if isinstance(node, DottedName)]
    named += [(position, twin.label) for position, twin in columns if twin.node is None]
    return next((position for position, name in named if fold(name) == last), None)
