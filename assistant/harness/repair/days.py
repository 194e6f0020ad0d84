"""Check a draft's periods: for a last day that is cut off at its midnight, and for one in which nothing is stored."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import date, timedelta

from sqlglot import exp

from assistant.harness.repair.conditions import Condition, conditions_in
from assistant.harness.repair.scopes import scopes
from assistant.harness.schema import Name
from assistant.harness.toolbox import Toolbox, select_column

_MOST_PROBES = 4
_DAY = timedelta(1)
_TIMESTAMP_TYPE = re.compile("timestamp|datetime", re.IGNORECASE)
_TIME_VALUE = re.compile(r"[\dT:/. +Z-]{4,32}")


async def cut_days(tools: Toolbox, tree: exp.Expr) -> list[str]:
    bounds = [
        (column, name, bound)
        for scope in scopes(tree, tools.schema)
        for column in scope.columns
        if (bound := _last_day(column)) and not scope.may_be_alias(column) and (name := scope.name_of(column))
    ]
    found = []
    for column, name, bound in bounds[:_MOST_PROBES]:
        label, written = column.sql(tools.dialect), bound.sql(tools.dialect)
        if day := _day(bound):
            following = bound.transform(lambda node: exp.Literal.string(day + _DAY) if node.is_string else node)
            query = select_column(name, tools.dialect)
            is_cut = await tools.finds(query.where(query.selects[0] > bound, query.selects[0] < following))
            fix = f"{label} < {following.sql(tools.dialect)}"
            if isinstance(column.parent, exp.EQ | exp.Between):
                fix = f"{label} >= {(column.parent.args.get('low') or bound).sql(tools.dialect)} AND {fix}"
            advice = f"write `{fix}`"
        else:
            is_cut, advice = None, f"compare `date({label})` instead"
        if is_cut or (is_cut is None and _is_timestamp(name)):
            found.append(f"{label} has times of day, so {written} means its midnight and loses that day: {advice}.")
    return found


async def empty_periods(tools: Toolbox, tree: exp.Expr, skipped: list[exp.Expr], partial: bool) -> list[str]:
    """`partial` says that a filter or a mask keeps some values from this caller."""
    periods: defaultdict[tuple[int, frozenset[str], Name], list[Condition]] = defaultdict(list)
    for condition in conditions_in(tree, tools.schema):
        if condition.is_period and not any(condition.node is node for node in skipped):
            qualifiers = frozenset(column.table for column in condition.node.find_all(exp.Column))
            periods[id(condition.node.parent_select), qualifiers, condition.name].append(condition)
    found = []
    for (_, _, name), conditions in list(periods.items())[:_MOST_PROBES]:
        if await tools.has_row(name, exp.and_(*(condition.node for condition in conditions))) is not False:
            continue
        query = select_column(name, tools.dialect)
        rows = await tools.rows(
            query.select(*(end(this=query.selects[0].copy()) for end in (exp.Min, exp.Max)), append=False)
        )
        if rows and all(_TIME_VALUE.fullmatch(str(end)) for end in rows[0]):
            place = "what you may read of " * partial + tools.schema.label(name)
            first, last = (str(end)[:10] if isinstance(end, date) else end for end in rows[0])
            found.append(f"Nothing in {place} is in that period: it runs from {first} to {last}.")
    return found


def _last_day(column: exp.Column) -> exp.Expr | None:
    """The day that a comparison means to include. A period that ends on a first of the month likely ends before it."""
    parent = column.parent
    match parent, column.arg_key:
        case (exp.EQ(), side):
            bound = parent.args["expression" if side == "this" else "this"]
            return bound if _day(bound) or isinstance(bound, exp.CurrentDate) else None
        case (exp.Between(), "this"):
            bound, first = parent.args["high"], _day(parent.args["low"])
        case (exp.LTE(), "this"):
            bound, first = parent.args["expression"], None
        case _:
            return None
    last = _day(bound)
    return bound if last and (last == first or (last.day > 1 and last - _DAY != first)) else None


def _day(node: exp.Expr) -> date | None:
    literal = node.this if isinstance(node, exp.Cast | exp.Date) else node
    if literal is not None and literal.is_string and re.fullmatch(r"[12]\d{3}-\d\d-\d\d", literal.name):
        with suppress(ValueError):
            return date.fromisoformat(literal.name)
    return None


def _is_timestamp(name: Name) -> bool:
    column = name.table.column(name.column or "")
    return column is not None and bool(_TIMESTAMP_TYPE.match(column.stored_type))
