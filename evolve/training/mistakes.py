"""A right query with a mistake that small models make, so that a repair can be learned with no model to sample."""

from collections.abc import Callable
from random import Random

import sqlglot
from sqlglot import exp


def mistaken(sql: str, dialect: str, random: Random) -> str | None:
    """None if no mistake suits the query. A lost join comes first, since it is by far the commonest."""
    mistakes: list[Callable[[exp.Select], bool]] = [_lose_join, _lose_grouping, _lose_letter]
    for mistake in mistakes if random.random() < 0.7 else mistakes[::-1]:
        tree = sqlglot.parse_one(sql, dialect)
        if isinstance(tree, exp.Select) and mistake(tree):
            return tree.sql(dialect)
    return None


def _lose_join(select: exp.Select) -> bool:
    """That of the last table, whose column is still wanted, and of a table that only leads to it."""
    joins = list(select.args.get("joins") or [])
    select.set("joins", None)
    wanted = {column.table for column in select.find_all(exp.Column)}
    if not joins or joins.pop().alias_or_name not in wanted:
        return False
    only_links = joins and joins[-1].alias_or_name not in wanted
    select.set("joins", joins[:-1] if only_links else joins)
    return True


def _lose_grouping(select: exp.Select) -> bool:
    group = select.args.get("group")
    select.set("group", None)
    return group is not None


def _lose_letter(select: exp.Select) -> bool:
    for comparison in select.find_all(exp.EQ):
        if (text := comparison.expression).is_string and len(text.name) > 4 and text.name[-1].isalpha():
            text.set("this", text.name[:-2] + text.name[-1])
            return True
    return False
