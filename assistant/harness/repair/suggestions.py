"""What may be meant by a value that is not stored. Only values that the caller may read are suggested."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations

from rapidfuzz import process
from rapidfuzz.distance import DamerauLevenshtein
from sqlglot import exp

from assistant.harness.context import QuestionState
from assistant.harness.repair.scopes import SelectScope
from assistant.harness.repair.spelling import plain
from assistant.harness.retrieval.search import search
from assistant.harness.retrieval.values import LIKELY
from assistant.harness.schema import Name, names_in
from assistant.harness.toolbox import Toolbox, select_column
from policy import Table

_MOST_COLUMNS = 30
_MOST_PAIRS = 8
_MOST_SUGGESTIONS = 3
_LONGEST_SUGGESTION = 100


async def suggest(state: QuestionState, scope: SelectScope, name: Name, text: str, stored: list[str]) -> str:
    """A sentence to append, or nothing. `stored` has values of the column."""
    tools, tables = state.tools, _nearby(scope, name)
    alike = [value for value in stored if plain(value) == plain(text)]
    return (
        _did_you_mean(alike or _near(text, stored))
        or await _elsewhere(tools, tables, name, text)
        or await _in_two_columns(tools, tables, text)
        or _did_you_mean(await _by_meaning(state, name, text))
    )


def _near(text: str, stored: list[str]) -> list[str]:
    """Stored values an edit or two away, or that hold its words. INV-1001 is no misspelling of INV-1002."""
    most_edits = min(len(text) // 4, 2)
    found = process.extract(text, stored, scorer=DamerauLevenshtein.distance, processor=plain, score_cutoff=most_edits)
    near = [value for value, _, _ in found if re.findall(r"\d+", value) == re.findall(r"\d+", text)]
    return near or [value for value in stored if f" {plain(text)} " in f" {plain(value)} "]


def _did_you_mean(values: list[str]) -> str:
    shown = [repr(value) for value in values if len(value) <= _LONGEST_SUGGESTION][:_MOST_SUGGESTIONS]
    return f" Did you mean {' or '.join(shown)}?" if shown else ""


def _nearby(scope: SelectScope, name: Name) -> list[Table]:
    pointed_at = [key.far for key in scope.schema.keys(name.table) if name.column in dict(key.pairs)]
    tables = [*(pointed_at if name.is_number else []), name.table, *(source.table for source in scope.sources)]
    return list(dict.fromkeys([*tables, *(other for table in tables for other in scope.schema.neighbours(table))]))


async def _elsewhere(tools: Toolbox, tables: Iterable[Table], name: Name, text: str) -> str:
    """Names a nearby column that holds the value."""
    nearby = [other for table in tables for other in names_in(table) if other != name and other.is_text]
    for other in nearby[:_MOST_COLUMNS]:
        if found := await tools.values(other, like=text, limit=1):
            return f" Did you mean {found[0].strip()!r} in {tools.schema.label(other)}?"
    return ""


async def _in_two_columns(tools: Toolbox, tables: Iterable[Table], text: str) -> str:
    """As 'Ann Lee' is a first and a last name."""
    parts = text.lower().split()
    splits = [(" ".join(parts[:end]), " ".join(parts[end:])) for end in range(1, min(len(parts), 4))]
    named = (
        [name for name in names_in(table) if name.is_text and "name" in (name.column or "").lower()] for table in tables
    )
    pairs = [pair for names in named for pair in combinations(filter(tools.can_read, names), 2)] if splits else []
    for pair in pairs[:_MOST_PAIRS]:
        columns = [exp.column(name.column or "", quoted=True) for name in pair]
        matches = (
            exp.and_(
                *(
                    exp.Lower(this=column.copy()).eq(exp.Literal.string(part))
                    for column, part in zip(columns, order, strict=True)
                )
            )
            for split in splits
            for order in (split, split[::-1])
        )
        if rows := await tools.rows(select_column(pair[0], tools.dialect).select(columns[1]).where(exp.or_(*matches))):
            equal = (
                f"{tools.schema.label(name)} = {exp.convert(value).sql(tools.dialect)}"
                for name, value in zip(pair, rows[0], strict=True)
            )
            return f" It is stored in two columns: use `{' AND '.join(equal)}`."
    return ""


async def _by_meaning(state: QuestionState, name: Name, text: str) -> list[str]:
    """As 'United States' for 'USA', where the profile has the column's values."""
    if not state.tools.profile.column(name.table, name.column or ""):
        return []
    found = await asyncio.to_thread(search, state.tools, replace(state.question, text=text, hint="", turns=()), "")
    return [match.value for match in found.values if match.name == name and match.score >= LIKELY]
