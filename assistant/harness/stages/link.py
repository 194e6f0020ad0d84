"""Choose what the model is shown: the tables that matter, beside what was recalled for the question."""

from collections.abc import Iterator
from dataclasses import replace

from assistant.harness.context import PromptContext, QuestionState
from assistant.harness.retrieval.bm25 import words
from assistant.harness.retrieval.recall import RecalledNotes
from assistant.harness.schema import Name
from assistant.harness.settings import LinkSettings
from assistant.text import counted
from policy import Table

_BYTES_PER_TOKEN = 3  # on the low side for identifiers and for Korean, so that the budget holds for any tokenizer
_SEARCHED = 30
_NEIGHBOURS = 6


def link(state: QuestionState, recalled: RecalledNotes) -> PromptContext:
    everything = state.tools.schema.catalog.tables
    context = PromptContext(everything, recalled.glossary, recalled.lessons, recalled.verified, recalled.examples)
    if (settings := state.harness.stages.link) is None:
        return context
    tables = _choose_tables(state, context, settings)
    notes = len(context.glossary + context.lessons + context.verified + context.examples)
    known = counted(len(everything), "table")
    state.note("link", f"{len(tables):,} of {known}, {counted(notes, 'note')}")
    return replace(context, tables=tuple(tables))


def _choose_tables(state: QuestionState, context: PromptContext, settings: LinkSettings) -> list[Table]:
    """The whole schema where it fits, since every question then shares one cached prefix."""

    def size(table: Table) -> int:
        return len(state.writer.table(table).encode()) + 1

    budget = settings.schema_tokens * _BYTES_PER_TOKEN
    everything = state.tools.schema.catalog.tables
    left = budget
    if all((left := left - size(table)) >= 0 for table in everything):
        return list(everything)

    query = " ".join([state.question.said, *(meaning for _, meaning in context.glossary)])
    chosen, left = [], budget
    for table in dict.fromkeys(_ranked(state, query, context)):
        if size(table) > budget // 2:
            table = _narrowed(state, table, set(words(query)), budget // 2 / size(table))
        if size(table) <= left:
            chosen.append(table)
            left -= size(table)
    return sorted(chosen, key=lambda table: table.key)


def _ranked(state: QuestionState, query: str, context: PromptContext) -> Iterator[Table]:
    schema = state.tools.schema
    found = schema.index.search(query, _SEARCHED) or list(schema.catalog.tables[:_SEARCHED])
    yield from found[:3]
    for example in context.verified[:1]:
        yield from (name.table for name in schema.read_by(state.tools.check(example.sql)))
    for table in found[1:3]:
        yield from (key.far for key in schema.path(found[:1], table) or [])
    for table in found:
        yield table
        yield from schema.neighbours(table)[:_NEIGHBOURS]


def _narrowed(state: QuestionState, table: Table, asked: set[str], share: float) -> Table:
    """A very wide table with a share of its columns: its keys, then those nearest to the question."""
    schema = state.tools.schema
    keys = schema.key_columns(table)

    def relevance(column: str) -> tuple[bool, int]:
        return column in keys, len(asked.intersection(words(f"{column} {schema.describe(Name(table, column))}")))

    kept = set(sorted(table.column_names, key=relevance, reverse=True)[: max(int(len(table.columns) * share), 1)])
    return replace(table, columns=tuple(column for column in table.columns if column.name in kept))
