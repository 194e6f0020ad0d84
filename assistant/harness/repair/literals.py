"""Check a draft's literals against the question, the date, and the values that the caller may read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from rapidfuzz import process
from rapidfuzz.distance import DamerauLevenshtein
from sqlglot import exp

from assistant.harness.context import QuestionState
from assistant.harness.repair.mistypes import describe_type
from assistant.harness.repair.scopes import SelectScope, scopes
from assistant.harness.repair.spelling import is_respelling, plain
from assistant.harness.retrieval.bm25 import words
from assistant.harness.schema import Name, names_in
from assistant.harness.toolbox import Toolbox
from policy.catalog import fold

_MOST_LITERALS = 12
_MOST_COLUMNS = 30
_MOST_VALUES = 1000
_MOST_SUGGESTIONS = 3
_LONGEST_SUGGESTION = 100
_NUMBER_WORDS = "two three four five six seven eight nine ten"


@dataclass
class LiteralCheck:
    doubts: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)


async def check_literals(
    state: QuestionState, tree: exp.Expr, glossary: str, partial: bool, unasked: Sequence[exp.Expr]
) -> LiteralCheck:
    """Repairs `tree` in place. `partial` says that a filter or a mask keeps some values from this caller.

    The `unasked` conditions are left alone: a better value would only help the model to keep one.
    """
    skipped = {id(node) for condition in unasked for node in condition.walk()}
    tools, check, said = state.tools, LiteralCheck(), f"{state.question.said}\n{glossary}"
    compared = [
        (scope, column, literal, _may_repair(tree, literal))
        for scope in scopes(tree, tools.schema)
        for column in scope.columns
        for literal in _compared_with(column)
        if id(literal) not in skipped
    ]
    for scope, column, literal, may_repair in compared[:_MOST_LITERALS]:
        name, text = None if scope.may_be_alias(column) else scope.name_of(column), literal.name
        if not (name and (name.is_text or name.is_number) and _is_equality(literal) and re.search(r"[^\W\d]", text)):
            if not _is_backed(text, said, state.question.now.year):
                check.doubts.append(f"nothing in the question gives {text!r}")
        elif await tools.holds(name, exp.Literal.string(text)) is False:
            stored, is_whole = await _stored(tools, name, text)
            alike = [value for value in stored if plain(value) == plain(text)]
            # Among values that were not all read, another may differ in its accents too.
            meant = [value for value in alike if is_whole or fold(value.strip()) == fold(text.strip())]
            if may_repair and meant and len(alike) == 1 and is_respelling(text, alike[0]):
                literal.set("this", alike[0])
                check.repairs.append(f"Read {text!r} as {alike[0]!r}.")
            else:
                place = "what you may read of " * partial + tools.schema.label(name)
                hint = _did_you_mean(alike or _near(text, stored)) or await _elsewhere(tools, scope, name, text)
                labels = f" {describe_type(tools.schema, name)}" if name.labels else ""
                check.findings.append(f"There is no such value in {place}: {text!r}.{hint}{labels}")
    return check


async def _stored(tools: Toolbox, name: Name, text: str) -> tuple[list[str], bool]:
    """Values of the column, and whether they are all. Any that is `text` but for case and padding is among them."""
    if not name.is_text:
        return [], False
    stored = await tools.values(name, limit=_MOST_VALUES + 1)
    if stored is not None and len(stored) < _MOST_VALUES:  # one row may have been NULL
        return stored, True
    return list(dict.fromkeys([*(stored or []), *(await tools.values(name, like=text) or [])])), False


def _may_repair(tree: exp.Expr, literal: exp.Literal) -> bool:
    """Not where the draft tells spellings apart, as in `lower(code) = 'us' AND code <> 'us'`."""
    alike = (other for other in tree.find_all(exp.Literal) if plain(other.name) == plain(literal.name))
    return all(
        other.name == literal.name and _is_equality(other) and other.parent and _has_column(other.parent)
        for other in alike
    )


def _has_column(comparison: exp.Expr) -> bool:
    return any(isinstance(side, exp.Column) for side in comparison.iter_expressions())


def _near(text: str, stored: list[str]) -> list[str]:
    """Stored values an edit or two away, or that hold its words. INV-1001 is no misspelling of INV-1002."""
    most_edits = min(len(text) // 4, 2)
    found = process.extract(text, stored, scorer=DamerauLevenshtein.distance, processor=plain, score_cutoff=most_edits)
    near = [value for value, _, _ in found if re.findall(r"\d+", value) == re.findall(r"\d+", text)]
    return near or [value for value in stored if f" {plain(text)} " in f" {plain(value)} "]


def _did_you_mean(values: list[str]) -> str:
    shown = [repr(value) for value in values if len(value) <= _LONGEST_SUGGESTION][:_MOST_SUGGESTIONS]
    return f" Did you mean {' or '.join(shown)}?" if shown else ""


async def _elsewhere(tools: Toolbox, scope: SelectScope, name: Name, text: str) -> str:
    """Names a nearby column that holds the value."""
    pointed_at = [key.far for key in scope.schema.keys(name.table) if name.column in dict(key.pairs)]
    tables = [*(pointed_at if name.is_number else []), name.table, *(source.table for source in scope.sources)]
    tables += [neighbour for table in tables for neighbour in scope.schema.neighbours(table)]
    nearby = [other for table in dict.fromkeys(tables) for other in names_in(table) if other != name and other.is_text]
    for other in nearby[:_MOST_COLUMNS]:
        if found := await tools.values(other, like=text, limit=1):
            return f" Did you mean {found[0].strip()!r} in {tools.schema.label(other)}?"
    return ""


def _compared_with(column: exp.Column) -> list[exp.Literal]:
    parent = column.parent
    if not isinstance(parent, exp.Predicate):
        return []
    return [child for child in parent.iter_expressions() if isinstance(child, exp.Literal)]


def _is_equality(literal: exp.Literal) -> bool:
    """Not `'a' IN (this, that)`, which asks several columns at once."""
    is_listed = isinstance(literal.parent, exp.In) and literal.arg_key == "expressions"
    return literal.is_string and (is_listed or isinstance(literal.parent, exp.EQ | exp.NEQ))


def _is_backed(text: str, said: str, year: int) -> bool:
    """Whether each word and number of a literal comes from the question, or is a date near today."""
    dated = re.match(r"(\d{4})(-\d\d|$)", text)
    if dated and (dated[1] in said or abs(int(dated[1]) - year) <= 1):
        return True
    given = {"0", "1", *words(said), *words(said.replace(",", ""))}
    given |= {str(n) for n, word in enumerate(words(_NUMBER_WORDS), start=2) if word in given}
    return given.issuperset(words(text))
