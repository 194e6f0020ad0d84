"""The notes and the playbook's entries that match a question, as far as its asker may see them."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from sqlglot import exp

from assistant.harness import literals
from assistant.harness.context import QuestionState
from assistant.harness.dates import validity_period
from assistant.harness.notes import AcceptedExample, Example, Lesson, PlaybookExample
from assistant.harness.repair.quoting import DATE_MODIFIER
from assistant.harness.retrieval.bm25 import words
from assistant.harness.schema import Name, names_in
from assistant.harness.toolbox import Toolbox
from policy import Verdict

T = TypeVar("T")

_SEARCHED = 30
_LOOKUPS = 16
_QUOTED = re.compile(r"(?<!\w)'([^']+)'")


@dataclass(frozen=True)
class RecalledNotes:
    glossary: tuple[tuple[str, str], ...] = ()
    lessons: tuple[str, ...] = ()
    verified: tuple[Example, ...] = ()
    examples: tuple[Example, ...] = ()
    known: Example | None = None
    """The verified query for this very question."""
    refusal: Verdict | None = None
    """In its place when the asker may not run it: the guard's refusal, without the query."""


async def recall(state: QuestionState) -> RecalledNotes:
    tools, playbook, text = state.tools, state.harness.playbook, state.question.text
    conceals, here, entry_filter = tools.clearance.conceals, (None, tools.name), _EntryFilter(tools)

    def names_nothing_hidden(example: Example) -> bool:
        return not conceals(f"{example.question} {example.sql}")

    def shown(example: Example) -> Example:
        """Without its comments, which may hold any value."""
        return example.model_copy(update={"sql": tools.check(example.sql).query})

    for example in filter(names_nothing_hidden, tools.notes.answers_to(text)):
        is_accepted = isinstance(example, AcceptedExample)
        verdict = tools.check(example.sql)
        if (state.question.turns and not is_accepted) or entry_filter.excludes(example) or verdict.unresolved:
            continue
        if verdict.withheld or verdict.reason == "attribute_missing":
            return RecalledNotes(refusal=replace(verdict, query="", references=[]))
        if await entry_filter.admits(example, said=state.question.said):
            return RecalledNotes(verified=(shown(example),), known=shown(example))
    if state.harness.stages.link is None:
        return RecalledNotes()

    most, glossary, asked = state.harness.stages.link.recall, tools.notes.glossary, set(words(text))
    terms = tools.notes.terms.search(text, _SEARCHED, lambda term: not conceals(f"{term} {glossary[term]}"))
    lessons = playbook.lesson_index.search(
        text, _SEARCHED, lambda lesson: lesson.database in here and not conceals(lesson.text)
    )
    examples = playbook.example_index.search(
        text, _SEARCHED, lambda example: example.database in here and names_nothing_hidden(example)
    )
    verified = tools.notes.queries.search(text, _SEARCHED, names_nothing_hidden)
    return RecalledNotes(
        glossary=tuple((term, glossary[term]) for term in terms if asked.issuperset(words(term)))[:most],
        lessons=tuple(lesson.text for lesson in await _first(most, lessons, entry_filter.admits_lesson)),
        verified=tuple(map(shown, await _first(most, verified, entry_filter.admits))),
        examples=tuple(map(shown, await _first(most, examples, entry_filter.admits))),
    )


async def _first(count: int, entries: Iterable[T], admits: Callable[[T], Awaitable[bool]]) -> tuple[T, ...]:
    kept: list[T] = []
    for entry in entries:
        if len(kept) < count and await admits(entry):
            kept.append(entry)
    return tuple(kept)


class _EntryFilter:
    """Judges entries by the policy as it is now, so one that has narrowed takes them out of an earlier release."""

    def __init__(self, tools: Toolbox) -> None:
        self._tools = tools
        self._found: dict[tuple[Name, type, str], bool] = {}

    def excludes(self, example: Example) -> bool:
        return bool(self._tools.exclude and self._tools.exclude(example))

    async def admits(self, example: Example, said: str = "") -> bool:
        """Whether the caller may run it, and learns no value from it. What they have `said`, they know."""
        if self.excludes(example):
            return False
        verdict = self._tools.check(example.sql)
        if isinstance(example, AcceptedExample):
            if verdict.allowed and example.is_cleared:
                return True
        elif validity_period(example.question, example.sql, self._tools.dialect) != "lasting":
            return False
        is_generic = _is_generic(example, verdict)
        if not (verdict.allowed or is_generic):
            return False
        if not (verdict.filtered or verdict.masked or is_generic):
            return True
        try:
            found = list(literals.parsed(verdict, self._tools.schema).find_all(*literals.LITERALS))
        except Exception:  # sqlglot reads less than the guard does, and raises more than its own errors
            return False
        if not said and literals.values_in(example.question, but=[literal.name for literal in found]):
            return False
        for literal in found:
            if not await self._is_known(literal, said):
                return False
        return True

    async def admits_lesson(self, lesson: Lesson) -> bool:
        """Not if it quotes a value beside a column that the caller reads in part or not at all."""
        values = [value for value in _QUOTED.findall(lesson.text) if not self._is_published(value)]
        tables = self._tools.schema.index.search(lesson.text, _SEARCHED) if values else []
        guarded = [
            name
            for table in tables
            for name in names_in(table)
            if name.column and re.search(literals.mentions(name.column), lesson.text) and not self._reads_whole(name)
        ]
        for value in values if guarded else ():
            if not any([await self._sees(name, exp.Literal.string(value)) for name in guarded]):
                return False
        return True

    async def _is_known(self, literal: exp.Expr, said: str) -> bool:
        text, compared = literal.name, literals.compared_with(literal, self._tools.schema)
        names = [name for name in compared if name]
        is_key = any(name.column in self._tools.schema.key_columns(name.table) for name in names)
        if literals.shapes(literal) or _is_said(text, said):
            return True
        if not is_key and (text in literals.TELL_NOTHING or self._is_published(text)):
            return True
        if literal.is_string and isinstance(literal.parent, exp.Func) and DATE_MODIFIER.fullmatch(text):
            return True
        if not compared:
            return literals.is_small_constant(literal)
        if names == compared and all(map(self._reads_whole, names)):
            return True
        return names == compared and len(names) == 1 and await self._sees(names[0], literal)

    def _is_published(self, value: str) -> bool:
        return bool(re.search(literals.mentions(value), self._published))

    @cached_property
    def _published(self) -> str:
        notes = self._tools.notes
        written = (*notes.descriptions.values(), *notes.glossary.values())
        return "\n".join(text for text in written if not self._tools.clearance.conceals(text))

    def _reads_whole(self, name: Name) -> bool:
        access, column = self._tools.clearance.access(name.table), name.column or ""
        return not (access.withheld(column) or access.is_filtered([column]) or access.is_masked(column))

    async def _sees(self, name: Name, literal: exp.Expr) -> bool:
        """Whether some cell of the column, as the caller sees it, holds the value or fits the pattern."""
        comparison = type(literal.parent) if isinstance(literal.parent, exp.Like | exp.ILike) else exp.EQ
        key = name, comparison, literal.sql(self._tools.dialect)
        if key not in self._found and len(self._found) < _LOOKUPS:
            self._found[key] = bool(await self._tools.holds(name, literal, comparison))
        return self._found.get(key, False)


def _is_generic(example: Example, verdict: Verdict) -> bool:
    """An example for every database, on another one's tables. It shows the form of an answer."""
    for_all = isinstance(example, PlaybookExample) and example.database is None
    return for_all and not verdict.reads and any(name.kind == "table" for name in verdict.unresolved)


def _is_said(text: str, said: str) -> bool:
    """A question that says "9,100" says 9100, and one that says 2020 says that year's bounds."""
    if literals.says(said, text) or literals.says(said.replace(",", ""), text):
        return True
    years = map(int, re.findall(r"(?<!\d)\d{4}(?!\d)", said))
    return any(text in (f"{year}-01-01", f"{year}-12-31", f"{year + 1}-01-01") for year in years)
