"""Choose what the model is shown: the tables that matter, and the notes and lessons that match the question."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from assistant.harness.inquiry import Inquiry
from assistant.harness.notes import Example
from assistant.harness.recall import Recalled
from assistant.harness.schema import Name
from assistant.harness.settings import Link
from assistant.harness.words import words
from assistant.plain import counted
from policy import Table

_BYTES_PER_TOKEN = 3  # on the low side for identifiers and for Korean, so that the budget holds for any tokenizer
_SEARCHED = 30
_NEIGHBOURS = 6


@dataclass(frozen=True)
class Context:
    """It depends on the question and the database, and on the caller only through hidden names."""

    tables: tuple[Table, ...]
    glossary: tuple[tuple[str, str], ...] = ()
    lessons: tuple[str, ...] = ()
    verified: tuple[Example, ...] = ()
    examples: tuple[Example, ...] = ()


def link(inquiry: Inquiry, recalled: Recalled | None = None) -> Context:
    settings = inquiry.harness.stages.link
    if settings is None:
        return Context(inquiry.tools.schema.catalog.tables)
    context = (
        Context((), recalled.glossary, recalled.lessons, recalled.verified, recalled.examples)
        if recalled
        else _recall(inquiry, settings.recall)
    )
    tables = _choose_tables(inquiry, context, settings)
    notes = len(context.glossary + context.lessons + context.verified + context.examples)
    known = counted(len(inquiry.tools.schema.catalog.tables), "table")
    inquiry.note("link", f"{len(tables):,} of {known}, {counted(notes, 'note')}")
    return replace(context, tables=tuple(tables))


def _recall(inquiry: Inquiry, most: int) -> Context:
    tools, playbook, text = inquiry.tools, inquiry.harness.playbook, inquiry.question.text
    conceals, here = tools.clearance.conceals, (None, tools.name)

    def usable(examples: Iterable[Example]) -> tuple[Example, ...]:
        kept = (one for one in examples if not (tools.exclude and tools.exclude(one)))
        return tuple(islice((one for one in kept if not conceals(f"{one.question} {one.sql}")), most))

    asked = set(words(text))
    terms = (term for term in tools.notes.terms.search(text, _SEARCHED) if asked.issuperset(words(term)))
    entries = ((term, tools.notes.glossary[term]) for term in terms)
    lessons = (one.text for one in playbook.lesson_index.search(text, _SEARCHED) if one.database in here)
    return Context(
        tables=(),
        glossary=tuple(islice((entry for entry in entries if not conceals(" ".join(entry))), most)),
        lessons=tuple(islice((lesson for lesson in lessons if not conceals(lesson)), most)),
        # A hidden column may share its name with one that the caller knows, and then only the guard can tell.
        verified=usable(
            one for one in tools.notes.queries.search(text, _SEARCHED) if not tools.check(one.sql).unresolved
        ),
        examples=usable(one for one in playbook.example_index.search(text, _SEARCHED) if one.database in here),
    )


def _choose_tables(inquiry: Inquiry, context: Context, settings: Link) -> list[Table]:
    """The whole schema where it fits, since every question then shares one cached prefix."""

    def size(table: Table) -> int:
        return len(inquiry.writer.table(table).encode()) + 1

    budget = settings.schema_tokens * _BYTES_PER_TOKEN
    everything = inquiry.tools.schema.catalog.tables
    left = budget
    if all((left := left - size(table)) >= 0 for table in everything):
        return list(everything)

    query = " ".join([inquiry.question.said, *(meaning for _, meaning in context.glossary)])
    chosen, left = [], budget
    for table in dict.fromkeys(_ranked(inquiry, query, context)):
        if size(table) > budget // 2:
            table = _narrowed(inquiry, table, set(words(query)), budget // 2 / size(table))
        if size(table) <= left:
            chosen.append(table)
            left -= size(table)
    return sorted(chosen, key=lambda table: table.key)


def _ranked(inquiry: Inquiry, query: str, context: Context) -> Iterator[Table]:
    schema = inquiry.tools.schema
    found = schema.index.search(query, _SEARCHED) or list(schema.catalog.tables[:_SEARCHED])
    yield from found[:3]
    for example in context.verified[:1]:
        yield from (name.table for label in inquiry.tools.check(example.sql).reads if (name := schema.named(label)))
    for table in found[1:3]:
        yield from (key.far for key in schema.path(found[:1], table) or [])
    for table in found:
        yield table
        yield from schema.neighbours(table)[:_NEIGHBOURS]


def _narrowed(inquiry: Inquiry, table: Table, asked: set[str], share: float) -> Table:
    """A very wide table with a share of its columns: its keys, then those nearest to the question."""
    schema = inquiry.tools.schema
    keys = schema.key_columns(table)

    def relevance(column: str) -> tuple[bool, int]:
        return column in keys, len(asked.intersection(words(f"{column} {schema.describe(Name(table, column))}")))

    kept = set(sorted(table.column_names, key=relevance, reverse=True)[: max(int(len(table.columns) * share), 1)])
    return replace(table, columns=tuple(column for column in table.columns if column.name in kept))
