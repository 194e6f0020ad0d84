"""Find the divisions that drop their fraction, on the engines where whole numbers divide to a whole number."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sqlglot import exp

from assistant.harness.repair.scopes import SelectScope, scopes
from assistant.harness.schema import SchemaIndex

_WHOLE_TYPE = re.compile(r"(tiny|small|medium|big)?(int|integer|serial)\d?(\(\d+\))?( unsigned)?", re.IGNORECASE)
_WIDE_TYPE = re.compile(r"big\w+|int8", re.IGNORECASE)
_KEEPS_TYPE = (exp.Paren, exp.Neg, exp.Abs, exp.Min, exp.Max, exp.Window, exp.Filter, exp.Alias, exp.Nullif, exp.Lag)
_MOST_STEPS = 4  # through subqueries and CTEs, one of which may be recursive


def integer_divisions(tree: exp.Expr, schema: SchemaIndex) -> Iterator[str]:
    dialect = schema.catalog.dialect
    for scope in scopes(tree, schema):
        for node in scope.select.find_all(exp.Div):
            is_own = node.parent_select is scope.select and node.args.get("typed")
            if is_own and _are_whole(scope, node.left, node.right) and not _is_meant(node, tree):
                exact = exp.Div(
                    this=node.left * exp.Literal.number("1.0"), expression=node.right.copy(), **_rules(node)
                )
                yield f"Dividing whole numbers drops the fraction: write `{exact.sql(dialect)}`."


def _rules(node: exp.Div) -> dict[str, bool]:
    return {rule: bool(node.args.get(rule)) for rule in ("typed", "safe")}


def _is_meant(node: exp.Div, tree: exp.Expr) -> bool:
    """As in `year / 10 * 10`, `minutes / 60` beside `minutes % 60`, a band to group by, or the position of a median."""
    parent = node.parent
    while isinstance(parent, exp.Paren):
        parent = parent.parent
    if isinstance(parent, exp.Floor) or (isinstance(parent, exp.Cast) and _WHOLE_TYPE.fullmatch(parent.to.sql())):
        return True
    if not node.right.is_int:
        return False
    if any(other.right == node.right for other in tree.find_all(exp.Mod)):
        return True
    product = node.find_ancestor(exp.Mul)
    is_band = bool(tree.find(exp.Group)) and not (node.find(exp.AggFunc) or node.find_ancestor(exp.AggFunc))
    is_position = node.right.name == "2" or node.find_ancestor(exp.Limit, exp.Offset, exp.EQ, exp.In) is not None
    return is_band or is_position or (product is not None and node.right in (product.left, product.right))


@dataclass(frozen=True)
class _Operand:
    scope: SelectScope
    node: exp.Expr
    steps: int = 0
    is_summed: bool = False
    """Whether a sum of it must be whole too."""


def _are_whole(scope: SelectScope, *nodes: exp.Expr) -> bool:
    """False where it is not known. An output is looked at once, however often later steps use it."""
    pending, seen = [_Operand(scope, node) for node in nodes], set()
    while pending:
        operand = pending.pop()
        if (key := (id(operand.node), operand.steps, operand.is_summed)) not in seen:
            seen.add(key)
            if (parts := _whole_if(operand)) is False:
                return False
            pending += [] if parts is True else parts
    return True


def _whole_if(operand: _Operand) -> bool | list[_Operand]:
    """Whether it is whole, or the operands that must all be."""
    scope, node = operand.scope, operand.node
    may_be_wide = not (operand.is_summed and scope.schema.catalog.rules.sums_bigints_as_decimals)
    match node:
        case exp.Literal() | exp.Null():
            return isinstance(node, exp.Null) or node.is_int
        case exp.Count() | exp.RowNumber():
            return may_be_wide
        case exp.Predicate() | exp.Length():
            return True
        case exp.Sum():
            return may_be_wide and [replace(operand, node=node.this, is_summed=True)]
        case exp.Cast():
            return _is_whole_type(node.to.sql(), may_be_wide)
        case exp.Add() | exp.Sub() | exp.Mul() | exp.Coalesce():
            parts: list[exp.Expr | None] = list(node.iter_expressions())
        case exp.Case():
            parts = [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")]
        case exp.If():
            parts = [node.args["true"], node.args.get("false")]
        case exp.Subquery(this=exp.Select(selects=[output]) as select):
            return [replace(operand, scope=SelectScope(select, scope.schema), node=output)]
        case exp.Column():
            if name := scope.name_of(node):
                column = name.table.column(name.column or "")
                return column is not None and _is_whole_type(column.stored_type, may_be_wide)
            found = scope.definition(node) if operand.steps < _MOST_STEPS else None
            return found is not None and [_Operand(*found, operand.steps + 1, operand.is_summed)]
        case _:
            return isinstance(node, _KEEPS_TYPE) and [replace(operand, node=node.this)]
    return [replace(operand, node=part) for part in parts if part]


def _is_whole_type(name: str, may_be_wide: bool) -> bool:
    return bool(_WHOLE_TYPE.fullmatch(name)) and (may_be_wide or not _WIDE_TYPE.fullmatch(name))
