"""The texts that stand for one caller's tables, columns and listed values, and how near a question is to each."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, takewhile
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from assistant.harness.retrieval.bm25 import words
from assistant.harness.retrieval.encoder import Matrix
from assistant.harness.retrieval.phrases import phrases
from assistant.harness.schema import Name, SchemaIndex, names_in
from assistant.harness.toolbox import Toolbox
from assistant.profile import ColumnProfile, VisibleProfile
from policy import Table

SAME_NAME = 0.86
"""The cosine from which a phrase stands for a name."""

# Each text costs milliseconds once, and then time and memory at every question.
_MOST_VALUES = 10_000
_MOST_COLUMN_NAMES = 4_000
_LONGEST_LABEL = 50
_FEW_VALUES = 100
_LONGEST_DESCRIPTION = 160
_VIEW_SHARE = 0.7
_UNGRANTED_SHARE = 0.6
_EMPTY_SHARE = 0.9  # hardly less: a table that is empty today may still be the one to ask
_SEPARATOR = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
# A phrase that is nearer to one of these than to a value says what to do, in whatever language.
_OPERATIONS = """average count total sum many most highest lowest top number list show tell what who which each name
year month date last please"""


def spoken(name: str) -> str:
    """
    >>> spoken("unitPrice_USD")
    'unit price usd'
    """
    return _SEPARATOR.sub(" ", name).strip().lower()


def listed_texts(column: ColumnProfile | None) -> list[str]:
    """All of a column's texts, where they are few."""
    return [value for value in column.values + column.elements if isinstance(value, str)] if column else []


class Corpus:
    """It is made from what the caller may know, so nothing else can move a score."""

    def __init__(self, schema: SchemaIndex, profile: VisibleProfile) -> None:
        self.schema, self.profile = schema, profile
        self.tables = schema.catalog.tables
        self.positions = {table: position for position, table in enumerate(self.tables)}
        self.redundant = {table for table in self.tables if schema.is_staging(table) or self._is_redundant(table)}
        """Partitions, aliases, copies and staging tables."""

    @cached_property
    def priors(self) -> Matrix:
        """The share of its score that each table keeps."""

        def prior(table: Table) -> float:
            known = self.profile.table(table)
            share = 0 if table in self.redundant else _VIEW_SHARE if table.is_view else 1
            return share * (_EMPTY_SHARE if known and known.is_empty else 1)

        return np.array(list(map(prior, self.tables)), np.float32)

    @cached_property
    def grant_shares(self) -> Matrix:
        """A table that no role may read ranks lower. A question about it still finds it, and is then denied."""
        ungranted = self.schema.ungranted
        return np.array([_UNGRANTED_SHARE if table.key in ungranted else 1 for table in self.tables], np.float32)

    @cached_property
    def bonuses(self) -> Matrix:
        """For tables of keys and amounts. They record what happened, and are needed far more often than named."""

        def bonus(table: Table) -> float:
            keys = self.schema.key_columns(table)
            amounts = sum(column.holds_numbers and column.name not in keys for column in table.columns)
            pointing = len(self.schema.foreign_keys(table))
            return 0.015 * min(len(self.schema.keys(table)), 10) + 0.02 * min(amounts, 3) * min(pointing, 2)

        return np.array(list(map(bonus, self.tables)), np.float32)

    @cached_property
    def table_names(self) -> list[str]:
        return [spoken(table.name) for table in self.tables]

    @cached_property
    def table_stems(self) -> frozenset[str]:
        return frozenset(words(" ".join(self.table_names)))

    @cached_property
    def name_stems(self) -> frozenset[str]:
        return self.table_stems.union(words(" ".join(self.column_names)))

    @cached_property
    def column_names(self) -> dict[str, int]:
        """Those that most tables have, with their positions."""
        counts = Counter(column for table in self.tables for column in table.column_names)
        names = dict.fromkeys(spoken(column) for column, _ in counts.most_common(_MOST_COLUMN_NAMES))
        return {name: position for position, name in enumerate(names)}

    @cached_property
    def values(self) -> list[tuple[str, list[Name]]]:
        """Values that are words, each with the columns that hold it. The shortest lists come first."""
        lists = [
            (name, labels)
            for table in self.tables
            if table not in self.redundant
            for name in names_in(table)[1:]
            if (labels := list(filter(_is_label, listed_texts(self.profile.column(table, name.column or "")))))
        ]
        holders: defaultdict[str, list[Name]] = defaultdict(list)
        for name, labels in takewhile(lambda _: len(holders) < _MOST_VALUES, sorted(lists, key=lambda i: len(i[1]))):
            for label in labels:
                holders[label].append(name)
        return list(holders.items())

    @cached_property
    def values_of(self) -> dict[Name, list[int]]:
        """Positions in `values`."""
        found = defaultdict(list)
        for position, (_, names) in enumerate(self.values):
            for name in names:
                found[name].append(position)
        return found

    @cached_property
    def by_initials(self) -> dict[str, list[tuple[str, list[Name]]]]:
        found = defaultdict(list)
        for value, names in self.values:
            if len(initials := "".join(word[0] for word in value.split() if word[0].isupper())) > 1:
                found[initials].append((value, names))
        return found

    @cached_property
    def parts(self) -> list[list[str]]:
        """The texts to embed, in the order of `Nearness`'s fields."""
        # The model knows "Overnight" far better than "OVERNIGHT", and "USA" better than "Usa".
        values = [value.title() if value.isupper() and len(value) > 4 else value for value, _ in self.values]
        summaries = list(map(self._summary, self.tables))
        return [summaries, self.table_names, list(self.column_names), _OPERATIONS.split(), values]

    @cached_property
    def texts(self) -> list[str]:
        return [text for part in self.parts for text in part]

    def fewness(self, name: Name) -> float:
        """1 for a column of few values, and less for one of so many that some match any question by chance."""
        column = self.profile.column(name.table, name.column or "")
        return 1 / (1 + math.log10(max(column.distinct / _FEW_VALUES if column else 0, 1)) / 8)

    def _summary(self, table: Table) -> str:
        described = self.schema.describe(Name(table))[:_LONGEST_DESCRIPTION]
        return f"{spoken(table.name)}: {described} {', '.join(map(spoken, table.column_names))}"

    def _is_redundant(self, table: Table) -> bool:
        parents = (self.schema.catalog.table(name, schema) for schema, name in table.parents)
        is_partition = any(parent and set(parent.column_names) == set(table.column_names) for parent in parents)
        return is_partition or bool(self.profile.alias_of(table) or self.profile.copy_of(table))


@cached(LRUCache(64), lock=Lock())
def corpus_of(schema: SchemaIndex, profile: VisibleProfile) -> Corpus:
    return Corpus(schema, profile)


@dataclass(frozen=True)
class Nearness:
    """Cosines, with a column for each text of that part of the corpus. Row 0 is the question, the rest its phrases."""

    phrases: list[str]
    summaries: Matrix
    table_names: Matrix
    column_names: Matrix
    operations: Matrix
    values: Matrix

    @cached_property
    def names(self) -> Matrix:
        """For each phrase, the cosine of the nearest name."""
        nearest: Matrix = np.hstack([self.table_names[1:], self.column_names[1:]]).max(axis=1, initial=0)
        return nearest

    @cached_property
    def others(self) -> Matrix:
        """For each phrase, the cosine of the nearest name or operation."""
        nearest: Matrix = np.maximum(self.names, self.operations[1:].max(axis=1))
        return nearest


def nearness(tools: Toolbox, corpus: Corpus, question: str, skipped: Set[str]) -> Nearness | None:
    """None without the embedding model. Phrases with a `skipped` stem are not embedded. It blocks."""
    asked = [phrase for phrase in phrases(question) if skipped.isdisjoint(words(phrase))]
    if (cosines := tools.compare([question, *asked], corpus.texts)) is None:
        return None
    return Nearness(asked, *np.split(cosines, list(accumulate(map(len, corpus.parts[:-1]))), axis=1))


def _is_label(value: str) -> bool:
    return (
        len(value) <= _LONGEST_LABEL
        and not re.search(r"\d\d|[@_]\w+\.|://", value)
        and sum(map(str.isalpha, value)) > 1
    )
