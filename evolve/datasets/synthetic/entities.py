"""What each table is to somebody who asks about it: its nouns, what names a row, and what its columns are good for."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from assistant.harness import Notes
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.schema import Name
from assistant.profile import ColumnProfile, VisibleProfile
from assistant.profile.tally import countable, summarize
from evolve.datasets.synthetic import english
from evolve.datasets.synthetic.english import Scale, head, in_words
from evolve.datasets.synthetic.reader import MOST_ROWS, GuardedReader
from policy import Table

OWNER = "\1"
"""Stands for the table in an attribute's SQL, until a query gives that an alias."""

Kind = Literal["category", "text", "number", "year", "date", "flag", "list"]

_BOOKKEEPING = re.compile(
    r"\b(updated?|modified|guid|uuid|password|hash|salt|token|fulltext|revision|version|etl|loaded|synced|ingested"
    r"|created by|deleted at|thumbnail|photo|picture|node|id|key|sk)\b|\b[2-9]$"
)
_IDENTIFYING = re.compile(r"\b(code|number|zip|phone|fax|latitude|longitude|lat|lon|lng|ssn|month|day)$")
_CLASSIFYING = re.compile(r"\b(status|type|category|kind|level|tier|class|priority|segment|gender|channel|method)$")
_FREE_TEXT = re.compile(
    r"\b(description|notes?|comments?|summary|address|email|phone|fax|url|username|middle|zip|postal)\b"
)
_BOUNDARY = re.compile(r"\b(start|end|due|last|from|to|expir\w+)\b")
_COMPLETION = re.compile(r"(return|ship|deliver|end|clos|resol|complet)\w* date")
_DAYS_BETWEEN = {
    "sqlite": "JULIANDAY({1}) - JULIANDAY({0})",
    "mysql": "DATEDIFF({1}, {0})",
    "trino": "DATE_DIFF('day', {0}, {1})",
}
_FLAG_VALUES = (("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("1", "0"))
_FIRST_NAMES, _LAST_NAMES = ("first name", "given name", "forename"), ("last name", "family name", "surname")


@dataclass(eq=False)
class Attribute:
    sql: str
    words: list[str]
    """Its name as people say it, then other names."""
    kind: Kind
    profile: ColumnProfile
    column: str = ""
    """Empty for one that is computed."""
    scale: Scale | None = None

    @property
    def is_place(self) -> bool:
        return head(self.words[0]) in english.PLACES and self.kind == "category"

    @property
    def flag_values(self) -> dict[bool, object]:
        """As they are stored."""
        yes = {pair[0] for pair in _FLAG_VALUES}
        return {str(value).lower() in yes: value for value in self.profile.values}


@dataclass(eq=False)
class Entity:
    table: Table
    sql: str
    nouns: list[str]
    rows: int
    key: tuple[str, ...]
    """Like `label`, as SQL."""
    label: tuple[str, ...] = ()
    """What names a row: one column, or a first and a last name."""
    label_word: str = "name"
    has_unique_label: bool = False
    attributes: list[Attribute] = field(default_factory=list)
    filled_columns: frozenset[str] = frozenset()
    """Those in which the reader finds a value."""
    unique_columns: frozenset[str] = frozenset()
    nullable_columns: frozenset[str] = frozenset()
    weight: float = 1.0

    def of_kind(self, *kinds: Kind) -> list[Attribute]:
        return [attribute for attribute in self.attributes if attribute.kind in kinds]

    @property
    def is_person(self) -> bool:
        return len(self.label) == 2 or head(self.nouns[0]) in english.PEOPLE

    @property
    def is_staff(self) -> bool:
        return self.is_person and not english.STAFF.isdisjoint(self.nouns[0].split())

    @property
    def is_place(self) -> bool:
        return head(self.nouns[0]) in {*english.PLACES, "address"} or self.nouns[0] in ("zip code", "postal code")

    @property
    def is_lookup(self) -> bool:
        """Whether it is little more than a list of names."""
        return bool(self.label) and not self.is_person and not self.of_kind("number", "date", "year")

    @property
    def action(self) -> tuple[str, str] | None:
        return next((english.ACTIONS[word] for word in self.nouns[0].split() if word in english.ACTIONS), None)

    @property
    def event_date(self) -> Attribute | None:
        """The date that "in 2024" means, with no more said."""
        dates = self.of_kind("date")
        own = (date for date in dates if date.words[0].removesuffix(" date") in ("date", *self.nouns[0].split()))
        other = (date for date in dates if not (self.label or self.is_person or _BOUNDARY.search(date.words[0])))
        return next(own, None) or next(other, None)


async def read_entity(
    table: Table, writer: SchemaWriter, profile: VisibleProfile, reader: GuardedReader, notes: Notes
) -> Entity | None:
    """None for a table in which the reader finds no row."""
    columns, rows = await _column_profiles(table, writer, profile, reader)
    if not rows:
        return None
    schema = writer.schema
    noun = english.noun_of(in_words(table.name, schema.catalog))
    spoken = {name: in_words(name, schema.catalog) for name in columns}
    keys = schema.key_columns(table)
    own_id = [name for name in columns if spoken[name] in ("id", f"{noun} id") and columns[name].unique]
    key = tuple(_owned(name, writer) for name in table.primary_key or own_id[:1])
    entity = Entity(table, writer.table_name(table), names_for(Name(table), noun, writer, notes), rows, key)
    entity.filled_columns = frozenset(name for name, column in columns.items() if column.kind != "empty")
    entity.nullable_columns = frozenset(name for name, column in columns.items() if column.null_share)
    entity.unique_columns = frozenset(name for name, column in columns.items() if column.unique)
    texts = {spoken[name]: name for name, column in columns.items() if column.kind == "text"}
    if label := _label(noun, {words: name for words, name in texts.items() if not _BOOKKEEPING.search(words)}):
        entity.label = tuple(_owned(name, writer) for name in label)
        entity.label_word = "title" if head(spoken[label[0]]) == "title" else "name"
        entity.has_unique_label = any(columns[name].unique for name in label)
    attributes: dict[str, Attribute] = {}
    for name, column in columns.items():
        words = spoken[name]
        is_key = name in keys and column.kind != "time"
        if not is_key and name not in label and not _BOOKKEEPING.search(words) and (kind := _kind(words, column, rows)):
            words = re.sub(r"^is | (flag|bool)$", "", words) if kind == "flag" else english.without_unit(words)
            words = re.sub(r" (at|on)$", " date", words) if kind == "date" else words
            words = f"amount {words}" if kind == "number" and words in ("spent", "remaining", "paid", "due") else words
            if words not in attributes or attributes[words].profile.distinct < column.distinct:
                said = names_for(Name(table, name), words, writer, notes)
                attributes[words] = Attribute(_owned(name, writer), said, kind, column, name)
    entity.attributes = list(attributes.values())
    for attribute in entity.attributes:
        attribute.words[1:] = [words for words in attribute.words[1:] if words not in attributes]
    _give_scales(entity)
    _add_days_taken(entity, schema.catalog.dialect)
    return entity


def names_for(name: Name, words: str, writer: SchemaWriter, notes: Notes) -> list[str]:
    """`words`, then what the glossary, the description and everyday English call it."""
    label = writer.schema.label(name).casefold()
    terms = [term for term, meaning in notes.glossary.items() if meaning.strip().casefold() == label]
    described = english.synonym_in(writer.schema.describe(name)) if name.column else ""
    described = described.removeprefix(f"{english.noun_of(in_words(name.table.name, writer.schema.catalog))} ")
    taken = english.nouns_in(writer.schema.catalog)
    everyday = [synonym for synonym in english.SYNONYMS.get(words, ()) if synonym not in taken]
    others = (other for other in (*terms, described, *everyday) if other and not writer.conceals(other))
    return list(dict.fromkeys([words, *others]))


def _owned(column: str, writer: SchemaWriter) -> str:
    return f"{OWNER}.{writer.identifier(column)}"


async def _column_profiles(
    table: Table, writer: SchemaWriter, profile: VisibleProfile, reader: GuardedReader
) -> tuple[dict[str, ColumnProfile], int]:
    """The profile says nothing of what the reader sees under a row filter, so that is tallied from their own rows."""
    access = reader.clearance.access(table)
    names = [
        name
        for name in table.column_names
        if name.isprintable() and reader.clearance.can_read(table, name) and not access.is_masked(name)
    ]
    known = {name: column for name in names if (column := profile.column(table, name))}
    rows = size.rows if (size := profile.table(table)) else 0
    if unknown := [name for name in names if name not in known]:
        listed = ", ".join(map(writer.identifier, unknown))
        sample = await reader.rows(f"SELECT {listed} FROM {writer.table_name(table)} LIMIT {MOST_ROWS}")
        for name, cells in zip(unknown, zip(*sample, strict=True), strict=False):
            known[name], _ = summarize(Counter(countable(cells)), complete=len(sample) < MOST_ROWS)
        rows = rows or len(sample)
    return {name: known[name] for name in names if name in known}, rows


def _label(noun: str, by_words: dict[str, str]) -> tuple[str, ...]:
    first, last = (
        [name for words, name in by_words.items() if words.endswith(ends)] for ends in (_FIRST_NAMES, _LAST_NAMES)
    )
    if first and last:
        return first[0], last[0]
    own = [f"{start} {end}".strip() for end in ("name", "title") for start in (noun, head(noun), "", "full", "company")]
    bare = [] if head(noun) == "address" else [noun, head(noun), "label"]
    named = [by_words[words] for words in (*own, *bare) if words in by_words]
    return tuple(named[:1] or [name for words, name in by_words.items() if head(words) == "name"][:1])


def _kind(words: str, column: ColumnProfile, rows: int) -> Kind | None:
    values = {str(value).lower() for value in column.values}
    is_pair = any(values <= set(pair) for pair in _FLAG_VALUES) and (len(values) == 2 or column.kind == "text")
    if column.kind == "boolean" or (values and is_pair):
        return "flag"
    if column.kind == "time":
        return "date" if column.range and re.match(r"\d{4}-", str(column.range[0])) else "text"
    if column.kind == "array":
        return "list" if column.elements else None
    if column.kind == "number" and column.range:
        if "year" in words.split() and 1000 < float(column.range[0]) <= float(column.range[1]) < 2200:
            return "year"
        return (
            "category" if values and _CLASSIFYING.search(words) else "text" if _IDENTIFYING.search(words) else "number"
        )
    if column.kind != "text" or not (column.values or column.examples or _FREE_TEXT.search(words)):
        return None
    if head(words) in english.PLACES or _CLASSIFYING.search(words):
        return "category"
    repeats = 1 < column.distinct <= 0.6 * min(rows * (1 - column.null_share), 2000)
    return "category" if repeats and not _FREE_TEXT.search(words) else "text"


def _add_days_taken(entity: Entity, dialect: str) -> None:
    dates = entity.of_kind("date")
    start = entity.event_date or next((date for date in dates if date.words[0] == "start date"), None)
    end = next((date for date in dates if date is not start and _COMPLETION.fullmatch(date.words[0])), None)
    if start and end:
        sql = _DAYS_BETWEEN.get(dialect, "CAST({1} AS DATE) - CAST({0} AS DATE)").format(start.sql, end.sql)
        words = f"duration in days from {start.words[0].removesuffix(' date')} to {end.words[0]}"
        nulls = ColumnProfile("number", null_share=end.profile.null_share)
        entity.attributes.append(Attribute(sql, ["duration in days", words], "number", nulls))


def _give_scales(entity: Entity) -> None:
    """Of a price and a cost, only one is what "cheapest" means."""
    numbers = {english.scale_word(number.words[0]): number for number in entity.of_kind("number")}
    given = set()
    for word, scale in english.SCALES.items():
        if word in numbers and scale not in given:
            numbers[word].scale = scale
            given.add(scale)
