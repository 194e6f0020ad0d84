"""The values that a query and its question spell out, and the columns that they may have come from."""

import re
from collections.abc import Collection

import sqlglot
from sqlglot import exp

from assistant.harness.repair.quoting import unmatched_names
from assistant.harness.repair.scopes import SelectScope
from assistant.harness.schema import Name, SchemaIndex
from policy import Verdict

DATE = re.compile(r"\d{4}-\d\d-\d\d")
TELL_NOTHING = {"0", "1", "0.0", "1.0", "100", "100.0"}

_STRINGS = (exp.ByteString, exp.RawString, exp.National, exp.UnicodeString, exp.HexString, exp.BitString)
LITERALS = (exp.Literal, exp.JSONPathKey, *_STRINGS)
_SHAPING_NODES = (exp.Limit, exp.Offset, exp.Fetch, exp.Group, exp.Ordered, exp.DataTypeParam, exp.Interval)
_SHAPING_ARGUMENTS = {"format", "unit", "decimals", "start", "length"}

_WORD = re.compile(rf"{DATE.pattern}|[^\W_]+")
_THOUSANDS = re.compile(r"\d+(?:,\d{3})+")
_QUOTED = r"""(?<!\w)(?:"[^"]*"|'[^']*'|“[^”]*”|‘[^’]*’)"""
_VALUE = re.compile(rf"{_QUOTED}|(?<!\S)\S*@\S*|{DATE.pattern}|[A-Za-z]*\d[A-Za-z0-9]*")


def parsed(verdict: Verdict, schema: SchemaIndex) -> exp.Expr:
    """With a literal where SQLite reads a quoted name that matches nothing as text."""
    tree = sqlglot.parse_one(verdict.query, schema.catalog.dialect)
    names = [name.column for name in schema.read_by(verdict) if name.column]
    for column in unmatched_names(tree, names):
        column.replace(exp.Literal.string(column.name))
    return tree


def shapes(literal: exp.Expr) -> bool:
    """Whether it shapes the query, as in `LIMIT 3`, and is no value from the data."""
    return isinstance(literal.parent, _SHAPING_NODES) or literal.arg_key in _SHAPING_ARGUMENTS


def is_small_constant(literal: exp.Expr) -> bool:
    """As in `salary / 12`, `count(*) > 5` and `THEN 2`. Elsewhere even 71 may be somebody's age."""
    parent = literal.parent
    is_factor = isinstance(parent, exp.Mul | exp.Div | exp.IntDiv | exp.Mod | exp.Pow)
    is_tally = isinstance(parent, exp.Predicate) and isinstance(parent.this, exp.Count)
    is_result = isinstance(parent, exp.If | exp.Case) and literal.arg_key != "this"
    return literal.is_number and len(literal.name) <= 2 and (is_factor or is_tally or is_result)


def compared_with(literal: exp.Expr, schema: SchemaIndex) -> list[Name | None]:
    """The columns in the literal's comparison. None stands for one that cannot be traced to its table."""
    comparison = literal.find_ancestor(exp.Predicate, exp.Select)
    columns = comparison.find_all(exp.Column) if isinstance(comparison, exp.Predicate) else ()
    return [_name_of(column, schema) for column in columns]


def words_in(literal: str) -> list[str]:
    return _WORD.findall(literal.lower())


def values_in(text: str, but: Collection[str] = ()) -> list[str]:
    """The words of free text that look like data: those in quotes, in an address, or with a digit.

    Left out is what the literals in `but` account for, as '2020-01-01' does for "2020", and 1000 for "1,000".
    """
    text = _THOUSANDS.sub(lambda number: "" if number[0].replace(",", "") in but else number[0], text)
    words = words_in(" ".join(_VALUE.findall(text)))
    return [word for word in words if not any(re.search(mentions(word), literal) for literal in but)]


def mentions(word: str) -> str:
    """A pattern for a whole word. Its boundaries are ASCII, since Korean attaches its particles to the word."""
    return rf"(?i:(?<![a-z0-9]){re.escape(word)}(?![a-z0-9]))"


def says(text: str, literal: str) -> bool:
    """Whether the text has each of the literal's words. A symbol is no word, and nothing could stand in for it."""
    words = words_in(literal)
    return all(re.search(mentions(word), text) for word in words) if words else literal.isascii()


def _name_of(column: exp.Column, schema: SchemaIndex) -> Name | None:
    """None beside a subquery or a CTE, whose outputs may pass for any column."""
    scope = SelectScope(column.parent_select, schema) if column.parent_select else None
    if scope is None or len(scope.sources) < len(scope.nodes):
        return None
    renamed = any(node.alias_column_names for node in scope.nodes)
    aliases = {selected.alias.casefold() for selected in scope.select.selects}
    shadowed = not column.table and column.name.casefold() in aliases
    return None if renamed or shadowed else scope.name_of(column)
