"""SQLite reads a name in double quotes that matches nothing as text. Tell such text from a column that is missing."""

import re
from collections.abc import Iterable

from sqlglot import exp

from policy.catalog import fold

_MATCHES = (exp.EQ, exp.NEQ, exp.Is, exp.In, exp.Like, exp.Glob)
_TAKES_A_COLUMN = (exp.Select, exp.Group, exp.Ordered, exp.Distinct, exp.AggFunc)
DATE_MODIFIER = re.compile(r"now|localtime|utc|unixepoch|start of \w+|weekday \d|[-+]?\d+ [a-z]+|(?:%\w\W?)+")
_NO_NAME = re.compile(rf"[\W\d]*|\s.*|.*\s|\d{{4}}-\d\d.*|{DATE_MODIFIER.pattern}")  # no letter, padding, or a date


def unmatched_names(tree: exp.Expr, read: Iterable[str]) -> list[exp.Column]:
    """The quoted names that are no column and no alias. `read` has the columns that the guard found."""
    known = {"rowid", *map(fold, read)}
    known.update(fold(column.name) for alias in tree.find_all(exp.TableAlias) for column in alias.columns)
    outputs = [output for select in tree.find_all(exp.Select) for output in select.selects]
    # SQLite names an output without an alias by its text, as in "count(*)".
    named = [(fold(output.alias or output.sql("sqlite")), output) for output in outputs]

    def is_output(column: exp.Column) -> bool:
        """Not its own, as in `"fired" AS fired`."""
        return any(name == fold(column.name) and all(node is not column for node in of.walk()) for name, of in named)

    quoted = (column for column in tree.find_all(exp.Column) if column.this.args.get("quoted") and not column.table)
    return [column for column in quoted if fold(column.name) not in known and not is_output(column)]


def missing_column(tree: exp.Expr, read: Iterable[str]) -> str | None:
    """The first unmatched name that is not plainly text."""
    unmatched = unmatched_names(tree, read)
    return next((column.name for column in unmatched if not _is_text(column, unmatched)), None)


def _is_text(column: exp.Column, unmatched: list[exp.Column]) -> bool:
    parent = column.parent
    is_first = column.index == 0 if isinstance(parent, exp.Anonymous) else column.arg_key == "this"
    if isinstance(parent, _TAKES_A_COLUMN) and (is_first or not isinstance(parent, exp.AggFunc)):
        return False
    if _NO_NAME.fullmatch(column.name):
        return True
    if isinstance(parent, _MATCHES):
        return any(node not in unmatched for node in parent.find_all(exp.Column, exp.AggFunc, exp.Placeholder))
    if isinstance(parent, exp.If):  # a result, or what `CASE column` is matched against
        return not is_first or (isinstance(parent.parent, exp.Case) and parent.parent.this is not None)
    return isinstance(parent, exp.Func) and not is_first and not isinstance(parent, exp.Connector)
