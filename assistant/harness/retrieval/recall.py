"""The notes and the playbook's entries that match a question, as far as its asker may see them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from assistant.harness.context import QuestionState
from assistant.harness.notes import AcceptedExample, Example, Lesson, Metric, VerifiedQuery
from assistant.harness.retrieval import templates
from assistant.harness.retrieval.corrections import UNPASSED, searchable, without_sender
from assistant.harness.retrieval.definitions import filter_query, without_comments
from assistant.harness.retrieval.entry_filter import EntryFilter
from assistant.harness.retrieval.ranking import mentioned, similar
from assistant.harness.toolbox import Toolbox
from assistant.harness.types import Question
from assistant.text import wording
from policy import Verdict

T = TypeVar("T")
Shown = TypeVar("Shown")
Entry = TypeVar("Entry", bound=Example)

_SEARCHED = 30


@dataclass(frozen=True)
class RecalledNotes:
    glossary: tuple[tuple[str, str], ...] = ()
    """Metrics too."""
    lessons: tuple[str, ...] = ()
    """Usual filters too."""
    verified: tuple[Example, ...] = ()
    examples: tuple[Example, ...] = ()
    known: Example | None = None
    """The verified query for this very question."""
    remarks: tuple[str, ...] = ()
    """How its parameters were read."""
    refusal: Verdict | None = None
    """In its place when the asker may not run it: the guard's refusal, without the query."""


async def recall(state: QuestionState) -> RecalledNotes:
    tools, playbook, settings = state.tools, state.harness.playbook, state.harness.stages.link
    recaller = _Recaller(state.question, tools)
    known = await recaller.known()
    if known.known or known.refusal or settings is None:
        return known
    most, here = settings.recall, (None, tools.name)
    glossary = await recaller.definitions(most)
    lessons = await recaller.lessons(most, [lesson for lesson in playbook.lessons if lesson.database in here])
    return RecalledNotes(
        glossary=glossary,
        lessons=lessons + await recaller.filters(most, [meaning for _, meaning in glossary]),
        verified=await recaller.examples(most, [*tools.notes.accepted, *tools.notes.verified]),
        examples=await recaller.examples(most, [example for example in playbook.examples if example.database in here]),
    )


async def recall_known(question: Question, tools: Toolbox) -> RecalledNotes:
    """What a person has already answered to this very question. It is empty if nobody has."""
    return await _Recaller(question, tools).known()


class _Recaller:
    def __init__(self, question: Question, tools: Toolbox) -> None:
        self._question = question
        self._tools = tools
        self._filter = EntryFilter(tools)
        self._conceals = tools.clearance.conceals

    async def known(self) -> RecalledNotes:
        """Accepted feedback comes before the notes, which it may well correct."""
        question, tools = self._question, self._tools
        for example in self._visible(example for example in tools.notes.accepted if example.is_asked):
            if example.is_own:
                return await self._answer(example, example) or RecalledNotes()
            shared = await self._shared(example) if example.has_same_roles else None
            if shared and shared[1]:
                return RecalledNotes(verified=(shared[0],), known=shared[0])
        if question.turns:
            return RecalledNotes()
        verified, text = self._visible(tools.notes.verified), wording(question.text)
        for query in verified:
            is_exact = not query.parameters and text in map(wording, query.wordings)
            if is_exact and (found := await self._answer(query, query)):
                return found
        synonyms = templates.interchangeable(metric.names for metric in self._metrics())
        answers = []
        for query in verified:
            arguments = await templates.arguments_in(question.text, question.now, query, synonyms, tools)
            if arguments is not None:
                bound = await templates.bound(query, arguments, question.now, tools)
                if found := await self._answer(bound, templates.blank(query, tools.dialect)):
                    answers.append(replace(found, remarks=tuple(templates.remark(arguments))))
        is_certain = len({found.known and found.known.sql for found in answers}) == 1
        return answers[0] if is_certain else RecalledNotes()

    async def definitions(self, most: int) -> tuple[tuple[str, str], ...]:
        """Up to `most` of the glossary's entries, and as many metrics."""
        glossary = [entry for entry in self._tools.notes.glossary.items() if not self._conceals(" ".join(entry))]
        entries = await self._ranked(mentioned, glossary, lambda entry: entry[0])
        names = [(name, metric) for metric in self._metrics() for name in metric.names]
        named = await self._ranked(mentioned, names, lambda entry: entry[0])
        best_names = {metric: name for name, metric in reversed(named)}

        async def defined(metric: Metric) -> tuple[str, str] | None:
            if not await self._filter.admits_metric(metric):
                return None
            name, sql = best_names[metric], without_comments(metric.sql, self._tools.dialect)
            parts = [metric.name if name != metric.name else "", metric.description.rstrip("."), sql]
            return _one_line(name), _one_line(". ".join(filter(None, parts)))

        return (*entries[:most], *await _first(most, dict.fromkeys(metric for _, metric in named), defined))

    async def filters(self, most: int, meanings: Iterable[str]) -> tuple[str, ...]:
        """The usual conditions on the tables that are nearest to the question."""
        tools = self._tools
        if not tools.notes.filters:
            return ()
        usual = {name.table: text for label, text in tools.notes.filters.items() if (name := tools.schema.named(label))}
        lines = []
        for table in tools.schema.index.search(" ".join([self._question.said, *meanings]), most):
            if table in usual and not self._conceals(usual[table]):
                label = tools.schema.catalog.label(table)
                example = Example(question="…", sql=filter_query(table, usual[table], tools.dialect))
                if await self._filter.admits(example):
                    condition = _one_line((await self._shown(example)).sql.partition(" WHERE ")[2])
                    lines.append(f"Unless the question says otherwise, read {label} only where {condition}.")
        return tuple(lines)

    async def lessons(self, most: int, lessons: Iterable[Lesson]) -> tuple[str, ...]:
        async def shown(lesson: Lesson) -> str | None:
            return lesson.text if await self._filter.admits_lesson(lesson) else None

        visible = [lesson for lesson in lessons if not self._conceals(lesson.text)]
        return await _first(most, await self._ranked(similar, visible, lambda lesson: lesson.text), shown)

    async def examples(self, most: int, examples: Iterable[Example]) -> tuple[Example, ...]:
        visible = self._visible(examples)
        asked = [example for example in visible if isinstance(example, AcceptedExample) and example.is_asked]
        return await _first(most, [*asked, *await self._ranked(similar, visible, self._searchable)], self._example)

    async def _answer(self, example: Example, judged: Example) -> RecalledNotes | None:
        """`judged` is the example without the values that came from the question."""
        verdict = await self._tools.verdict(example.sql)
        if self._filter.excludes(example) or verdict.unresolved:
            return None
        if verdict.withheld or verdict.reason == "attribute_missing":
            return RecalledNotes(refusal=replace(verdict, query="", references=[]))
        if verdict.allowed and await self._filter.admits(judged, said=self._question.said):
            shown = await self._shown(example, self._question.text if isinstance(example, AcceptedExample) else "")
            return RecalledNotes(verified=(shown,), known=shown)
        return None

    async def _example(self, example: Example) -> Example | None:
        if isinstance(example, AcceptedExample):
            shared = await self._shared(example)
            return shared[0] if shared else None
        judged, now = example, self._question.now
        if isinstance(example, VerifiedQuery) and example.parameters:
            judged = templates.blank(example, self._tools.dialect)
            example = await templates.bound(
                example, templates.sample_arguments(self._question.text, now, example), now, self._tools
            )
            if self._filter.excludes(example):
                return None
        return await self._shown(example) if await self._filter.admits(judged) else None

    async def _shared(self, example: AcceptedExample) -> tuple[Example, bool] | None:
        """Accepted feedback as this asker may see it, and whether its SQL is free of its sender's attributes."""
        said, verdict = self._question.said, await self._tools.verdict(example.sql)
        if not verdict.allowed:
            return None
        if not (rewritten := await asyncio.to_thread(without_sender, example, verdict, said, self._tools)):
            return None
        judged = example.model_copy(update={"sql": rewritten[0]})
        if not await self._filter.admits(judged, said, is_foreign=True):
            return None
        question = self._question.text if example.is_asked else example.passed_question or UNPASSED
        return await self._shown(judged, question), rewritten[1]

    async def _shown(self, example: Example, question: str = "") -> Example:
        """Without its comments, which may hold any value."""
        return Example(question=question or example.question, sql=(await self._tools.verdict(example.sql)).query)

    def _searchable(self, example: Example) -> str:
        if isinstance(example, AcceptedExample):
            return searchable(example, self._tools)
        return " ".join(example.wordings)

    def _visible(self, examples: Iterable[Entry]) -> list[Entry]:
        return [example for example in examples if not self._conceals(" ".join([*example.wordings, example.sql]))]

    def _metrics(self) -> list[Metric]:
        metrics = self._tools.notes.metrics
        return [
            metric
            for metric in metrics
            if not self._conceals(" ".join([*metric.names, metric.description, metric.sql]))
        ]

    async def _ranked(
        self,
        rank: Callable[[Toolbox, str, Sequence[str]], Awaitable[list[int]]],
        entries: list[T],
        text: Callable[[T], str],
    ) -> list[T]:
        texts = await asyncio.to_thread(lambda: list(map(text, entries))) if entries else []
        positions = await rank(self._tools, self._question.text, texts)
        return [entries[position] for position in positions[:_SEARCHED]]


def _one_line(text: str) -> str:
    """Imported text with a line break could pass for another part of the prompt."""
    return " ".join(text.splitlines())


async def _first(count: int, entries: Iterable[T], shown: Callable[[T], Awaitable[Shown | None]]) -> tuple[Shown, ...]:
    kept: list[Shown] = []
    for entry in entries:
        if len(kept) < count and (found := await shown(entry)) and found not in kept:
            kept.append(found)
    return tuple(kept)
