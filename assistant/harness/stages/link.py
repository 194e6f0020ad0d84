"""Choose what the model is shown: the tables and stored values that matter, beside what was recalled."""

import asyncio
import re
from dataclasses import replace

from assistant.harness.context import PromptContext, QuestionState
from assistant.harness.prompting.formats import KEYS_HEADING, SchemaWriter
from assistant.harness.prompting.values import ValueWriter
from assistant.harness.retrieval.bm25 import words
from assistant.harness.retrieval.glosses import description_glosses, period_glosses
from assistant.harness.retrieval.recall import RecalledNotes
from assistant.harness.retrieval.search import SearchResult
from assistant.harness.retrieval.tables import by_priority, join_up
from assistant.harness.schema import Name
from assistant.harness.settings import LinkSettings
from assistant.text import counted
from policy import Table
from policy.catalog import fold

_BYTES_PER_TOKEN = 3  # on the low side for identifiers and for Korean, so that the budget holds for any tokenizer
_DESCRIPTIONS_SHARE = 0.25  # of the budget: one more table helps more than the descriptions of an unlikely one
_MOST_MISFITS = 10


async def link(state: QuestionState, recalled: RecalledNotes) -> PromptContext:
    everything = state.tools.schema.catalog.tables
    context = PromptContext(everything, recalled.glossary, recalled.lessons, recalled.verified, recalled.examples)
    if (settings := state.harness.stages.link) is None:
        return context
    usual = replace(context, tables=state.tools.schema.usual_tables)
    context = await asyncio.to_thread(_choose, state, usual, settings)
    if settings.periods or settings.descriptions:
        context = await asyncio.to_thread(_glossed, state, context, settings)
    notes = len(context.glossary + context.lessons + context.verified + context.examples)
    shown = [f"{len(context.tables):,} of {counted(len(everything), 'table')}", counted(notes, "note")]
    if context.values:
        shown.append(f"values of {counted(len(context.values), 'column')}")
    state.note("link", ", ".join(shown))
    return context


def _choose(state: QuestionState, context: PromptContext, settings: LinkSettings) -> PromptContext:
    """The whole schema where it fits, since every question then shares one cached prefix."""
    profile, question = state.tools.profile, state.question
    left = budget = settings.schema_tokens * _BYTES_PER_TOKEN - len(KEYS_HEADING) * state.writer.lists_keys
    fits = all((left := left - _size(state.writer, table)) >= 0 for table in context.tables)
    if fits and not (settings.value_tokens and profile.scope):
        return context
    found = state.search(context)
    if not fits:
        context = _cut(state, context, found, budget)
    writer = ValueWriter(state.writer, profile, found, f"{question.text} {question.hint}")
    values = writer.lines(context.tables, settings.value_tokens * _BYTES_PER_TOKEN)
    return replace(context, values=values, cache_salt=profile.scope or None)


def _glossed(state: QuestionState, context: PromptContext, settings: LinkSettings) -> PromptContext:
    question, tools = state.question, state.tools
    glosses = description_glosses(
        question.text, context.tables, tools.schema, tools.clearance.conceals, settings.descriptions
    )
    if settings.periods:
        glosses += period_glosses(question.text, question.now.date())
    return replace(context, glossary=(*context.glossary, *glosses))


def _cut(state: QuestionState, context: PromptContext, found: SearchResult, budget: int) -> PromptContext:
    """The likeliest tables, the descriptions of the first of them, and then more tables until the budget is spent."""
    scores = found.scores.favouring_granted()
    joined = join_up(state.tools.schema, scores, _known_tables(state, context, found))
    core = [_narrowed(state, found, table, budget // 2) for table in joined]
    rest = by_priority(found.corpus, scores, joined)
    chosen: dict[Table, int] = {}

    def add(tables: list[Table], limit: float) -> None:
        left, misfits = limit - sum(chosen.values()), 0
        for table in (table for table in tables if table not in chosen):
            if (size := _size(state.writer.brief, table)) <= left:
                chosen[table], left = size, left - size
            elif (misfits := misfits + 1) > _MOST_MISFITS:
                break

    add(core, budget)
    add(rest, budget * (1 - _DESCRIPTIONS_SHARE))
    described, left = set(), budget - sum(chosen.values())
    for table, size in chosen.items():
        if (more := _size(state.writer, table) - size) <= left:
            described.add(table)
            chosen[table], left = size + more, left - more
    add(rest, budget)
    tables = tuple(sorted(chosen, key=lambda table: table.key))
    return replace(context, tables=tables, brief=frozenset(chosen.keys() - described))


def _known_tables(state: QuestionState, context: PromptContext, found: SearchResult) -> list[Table]:
    """A copy that the question names, those of the last turn and a verified query, and one for each sure value."""
    schema, spelled = state.tools.schema, set(re.findall(r"\w+(?:\.\w+)*", fold(state.question.said)))
    queries = [turn.query for turn in state.question.turns[-1:]] + [example.sql for example in context.verified[:1]]
    named = [table for table in found.corpus.redundant if fold(schema.label(Name(table))) in spelled]
    read = (name.table for query in queries for name in schema.read_by(state.tools.check(query)))
    sure = sorted(
        (value for value in found.values if value.score == 1), key=lambda value: found.scores[value.name.table]
    )
    holders = {value.asked: value.name.table for value in sure}
    return [*sorted(named, key=lambda table: table.key), *dict.fromkeys(read), *holders.values()]


def _narrowed(state: QuestionState, found: SearchResult, table: Table, limit: int) -> Table:
    """A table that is over the limit keeps a share of its columns: its keys, then those nearest to the question."""
    if (size := _size(state.writer.brief, table)) <= limit:
        return table
    keys, valued = state.tools.schema.key_columns(table), {value.name for value in found.values}

    def relevance(column: str) -> tuple[bool, int]:
        name = Name(table, column)
        asked = found.stems.intersection(words(f"{column} {state.tools.schema.describe(name)}"))
        return column in keys, len(asked) + found.names(name) + (name in valued)

    kept = set(sorted(table.column_names, key=relevance, reverse=True)[: max(len(table.columns) * limit // size, 1)])
    return replace(table, columns=tuple(column for column in table.columns if column.name in kept))


def _size(writer: SchemaWriter, table: Table) -> int:
    return sum(len(line.encode()) + 1 for line in (writer.table(table), *writer.key_lines(table).values()))
