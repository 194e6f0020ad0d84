"""Check a draft's literals against the question, the date, and the values that the caller may read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from assistant.harness.context import QuestionState
from assistant.harness.repair.mistypes import describe_type
from assistant.harness.repair.scopes import SelectScope, scopes
from assistant.harness.repair.spelling import is_respelling, plain
from assistant.harness.repair.suggestions import suggest
from assistant.harness.retrieval.bm25 import words
from assistant.harness.schema import Name
from assistant.harness.toolbox import Toolbox, select_column
from policy.catalog import fold

_MOST_LITERALS = 12
_MOST_VALUES = 1000
_NUMBER_WORDS = "two three four five six seven eight nine ten"
_WRAPPERS = (exp.Lower, exp.Upper, exp.Trim, exp.Cast, exp.Paren)
_MEMBERSHIPS = (exp.ArrayContains, exp.ArrayContainsAll, exp.ArrayOverlaps)


@dataclass
class LiteralCheck:
    doubts: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Comparison:
    column: exp.Column
    literal: exp.Literal
    test: exp.Expr | None = None
    """True of the rows that hold the value. None where the draft looks for no text, as with `>`."""

    @property
    def is_membership(self) -> bool:
        return isinstance(self.test, exp.ArrayContains)

    @property
    def is_exact(self) -> bool:
        """Whether the literal should be spelled just as a stored value is."""
        return self.is_membership or (_is_equality(self.literal) and self.literal.parent is self.column.parent)


async def check_literals(
    state: QuestionState, tree: exp.Expr, glossary: str, partial: bool, unasked: Sequence[exp.Expr]
) -> LiteralCheck:
    """Repairs `tree` in place. `partial` says that a filter or a mask keeps some values from this caller.

    The `unasked` conditions are left alone: a better value would only help the model to keep one.
    """
    tools, check, said = state.tools, LiteralCheck(), f"{state.question.said}\n{glossary}"
    skipped = {id(node) for condition in unasked for node in condition.walk()}
    compared = [
        (scope, comparison)
        for scope in scopes(tree, tools.schema)
        for column in scope.columns
        if id(column) not in skipped
        for comparison in _comparisons(column)
    ][:_MOST_LITERALS]
    exact = [comparison.literal for _, comparison in compared if comparison.is_exact]
    repairable = {id(literal) for literal in exact if _may_repair(tree, literal, exact)}
    for scope, comparison in compared:
        name, text = _name_of(scope, comparison.column), comparison.literal.name
        is_sought = name and (name.is_text or name.is_number or name.labels) and re.search(r"[^\W\d]", text)
        if not (name and is_sought and comparison.test):
            if not _is_backed(text, said, state.question.now.year):
                check.doubts.append(f"nothing in the question gives {text!r}")
        elif await tools.has_row(name, comparison.test) is False:
            stored, is_whole = await (
                _elements(tools, name) if comparison.is_membership else _stored(tools, name, text)
            )
            alike = [value for value in stored if plain(value) == plain(text)]
            # Among values that were not all read, another may differ in its accents too.
            meant = [value for value in alike if is_whole or fold(value.strip()) == fold(text.strip())]
            if id(comparison.literal) in repairable and meant and len(alike) == 1 and is_respelling(text, alike[0]):
                comparison.literal.set("this", alike[0])
                check.repairs.append(f"Read {text!r} as {alike[0]!r}.")
            else:
                place = "what you may read of " * partial + tools.schema.label(name)
                hint = await suggest(state, scope, name, text.strip("%"), stored)
                labels = f" {describe_type(tools.schema, name)}" if name.labels else ""
                check.findings.append(f"There is no such value in {place}: {text!r}.{hint}{labels}")
    return check


def _name_of(scope: SelectScope, column: exp.Column) -> Name | None:
    return None if scope.may_be_alias(column) else scope.name_of(column)


def _comparisons(column: exp.Column) -> Iterator[_Comparison]:
    operand: exp.Expr = column
    while isinstance(operand.parent, _WRAPPERS) and operand.arg_key == "this":
        operand = operand.parent
    parent = operand.parent
    if elements := _sought_elements(operand):
        for literal in elements:
            yield _Comparison(column, literal, exp.ArrayContains(this=operand.copy(), expression=literal.copy()))
    elif isinstance(parent, exp.Predicate):
        for other in parent.iter_expressions():
            value = other.this if isinstance(other, exp.Lower | exp.Upper) else other
            if isinstance(value, exp.Literal) and ((test := _test(operand, other)) or operand is column):
                yield _Comparison(column, value, test if value.is_string else None)


def _test(operand: exp.Expr, other: exp.Expr) -> exp.Expr | None:
    parent = other.parent
    if _is_equated(other):
        return exp.EQ(this=operand.copy(), expression=other.copy())
    if isinstance(parent, exp.Like | exp.ILike) and other.arg_key == "expression":
        return (
            None
            if isinstance(parent.parent, exp.Escape)
            else type(parent)(this=operand.copy(), expression=other.copy())
        )
    return None


def _sought_elements(array: exp.Expr) -> list[exp.Literal]:
    """Those of `'a' = ANY(tags)`, `tags @> ARRAY['a']` and `list_contains(tags, 'a')`."""
    parent = array.parent
    if isinstance(parent, exp.Any) and isinstance(parent.parent, exp.EQ):
        sought = [parent.parent.this]
    elif isinstance(parent, _MEMBERSHIPS) and array.arg_key == "this":
        sought = [parent.expression] if isinstance(parent, exp.ArrayContains) else parent.expression.expressions
    else:
        return []
    return [node for node in sought if isinstance(node, exp.Literal) and node.is_string]


async def _stored(tools: Toolbox, name: Name, text: str) -> tuple[list[str], bool]:
    """Values of the column, and whether they are all. Any that is `text` but for case and padding is among them."""
    if not name.is_text:
        return [], False
    stored = await tools.values(name, limit=_MOST_VALUES + 1)
    if stored is not None and len(stored) < _MOST_VALUES:  # one row may have been NULL
        return stored, True
    return list(dict.fromkeys([*(stored or []), *(await tools.values(name, like=text) or [])])), False


async def _elements(tools: Toolbox, name: Name) -> tuple[list[str], bool]:
    """The texts in a column of arrays, and whether they are all."""
    rows = await tools.rows(select_column(name, tools.dialect).distinct(), _MOST_VALUES) or []
    elements = (element for (array,) in rows if isinstance(array, list | tuple) for element in array)
    return list(dict.fromkeys(element for element in elements if isinstance(element, str))), len(rows) < _MOST_VALUES


def _may_repair(tree: exp.Expr, literal: exp.Literal, exact: list[exp.Literal]) -> bool:
    """Not where the draft tells spellings apart, as in `lower(code) = 'us' AND code <> 'us'`."""
    alike = (other for other in tree.find_all(exp.Literal) if plain(other.name) == plain(literal.name))
    return all(other.name == literal.name and any(other is known for known in exact) for other in alike)


def _is_equality(literal: exp.Literal) -> bool:
    return literal.is_string and _is_equated(literal)


def _is_equated(value: exp.Expr) -> bool:
    """Not `'a' IN (this, that)`, which asks several columns at once."""
    is_listed = isinstance(value.parent, exp.In) and value.arg_key == "expressions"
    return is_listed or isinstance(value.parent, exp.EQ | exp.NEQ)


def _is_backed(text: str, said: str, year: int) -> bool:
    """Whether each word and number of a literal comes from the question, or is a date near today."""
    dated = re.match(r"(\d{4})(-\d\d|$)", text)
    if dated and (dated[1] in said or abs(int(dated[1]) - year) <= 1):
        return True
    given = {"0", "1", *words(said), *words(said.replace(",", ""))}
    given |= {str(n) for n, word in enumerate(words(_NUMBER_WORDS), start=2) if word in given}
    return given.issuperset(words(text))
