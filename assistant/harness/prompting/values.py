"""The lines that tell the model what columns hold. They are few, since a model tends to use whatever it is shown."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from sqlglot import exp

from assistant.harness.prompting.cues import speaks_of_time
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.retrieval.bm25 import words
from assistant.harness.retrieval.corpus import listed_texts
from assistant.harness.retrieval.search import SearchResult
from assistant.harness.retrieval.tables import lookups
from assistant.harness.retrieval.values import LIKELY, FoundValue
from assistant.harness.schema import Name
from assistant.profile import ColumnProfile, VisibleProfile
from policy import Table
from policy.catalog import TableKey

HEADING = "How values are stored:"

_LONGEST_VALUE = 100
_COLUMNS_PER_PHRASE = 3
_RIVAL_SHARE = 0.55
_MATCHES_PER_COLUMN = 4
_SURE = 0.7
_SHORT_LIST = 6  # is shown whole beside a match that the question does not spell out
_LONG_LIST = 20
_MEAN_CHARACTERS = 15
_LONGEST_CATEGORY = 40
_LOOKUP_COLUMNS = 6
_MOST_RIVALS = 50
_MOST_KEYS = 16
_LIKELY_TABLES = 4
_SAMPLED_TABLES = 2
_LIKELY_SCORE = 0.5
_NAMED_SCORE = 0.3
_MOST_SAMPLES = 3
_BOOKKEEPING = re.compile("modif|update", re.IGNORECASE)


@dataclass(frozen=True)
class _Line:
    priority: float
    name: Name
    text: str


class ValueWriter:
    def __init__(self, writer: SchemaWriter, profile: VisibleProfile, found: SearchResult, question: str) -> None:
        self._writer, self._profile, self._found = writer, profile, found
        self._asks_time, self._asks_number = speaks_of_time(question), bool(re.search(r"\d", question))
        # A question that spells one value out mostly spells them all. If not, a finding lists the column's values.
        self._guesses = max(question) >= "\u0370" or all(value.score < 1 for value in found.values)
        best = islice(found.scores.items(), _LIKELY_TABLES)
        self._likely = [table for table, score in best if score >= _LIKELY_SCORE]
        self._looked_up = [table for table in lookups(writer.schema, self._likely[:2]) if table not in self._likely]

    def lines(self, tables: Sequence[Table], budget: int) -> tuple[str, ...]:
        """For columns of `tables`, within `budget` bytes: what the question mentions, then samples near to it."""
        shown = {table.key: table for table in tables}
        matched = list(self._matches(shown))
        taken = {line.name for line in matched}
        samples = [line for line in self._samples(shown) if line.text and line.name not in taken]
        kept, left = [], budget - len(HEADING)
        for line in [*_by_priority(matched), *_by_priority(samples)[:_MOST_SAMPLES]]:
            column = self._writer.identifier(line.name.column or "")
            text = f"{self._writer.table_name(line.name.table)}.{column}: {line.text}"
            if (size := len(text.encode()) + 1) <= left:
                kept.append(text)
                left -= size
        return tuple(kept)

    def _matches(self, shown: dict[TableKey, Table]) -> Iterator[_Line]:
        scores = self._found.scores
        values: defaultdict[Name, list[str]] = defaultdict(list)
        priorities: dict[Name, float] = {}
        guessed: set[Name] = set()
        rivals: defaultdict[frozenset[str], list[float]] = defaultdict(list)  # the score of each one's table

        def priority(found: FoundValue) -> float:
            return found.score * self._found.corpus.fewness(found.name) + scores[found.name.table] / 2

        for found in sorted(self._found.values, key=priority, reverse=True):
            name, table = found.name, shown.get(found.name.table.key)
            if not (table and table.column(name.column or "") and _is_plain(found.value)):
                continue
            if found.score < LIKELY and (rivals[found.asked] or name in values or not self._is_plausible(found)):
                continue
            if found.score < _SURE and scores[name.table] < _NAMED_SCORE and found.asked & set(words(found.value)):
                continue  # a common word, in a table that nothing else points at
            if name not in values:
                earlier, score = rivals[found.asked], scores[name.table]
                if len(earlier) == _COLUMNS_PER_PHRASE or score < _RIVAL_SHARE * max(earlier, default=0):
                    continue
                priorities[name] = priority(found) - len(earlier) / 5
                earlier.append(score)
            values[name].append(found.value)
            if found.score < 1:
                guessed.add(name)
        for name, matches in values.items():
            column = self._profile.column(name.table, name.column or "")
            everything = listed_texts(column)
            rest = everything if name in guessed and _is_short(everything, _SHORT_LIST) else []
            yield _Line(priorities[name], name, self._listing(column, [*matches[:_MATCHES_PER_COLUMN], *rest]))

    def _is_plausible(self, found: FoundValue) -> bool:
        """Of a weak match. "Budget" means the table of that name, unless the question names the value's column too."""
        is_table = found.asked <= self._found.corpus.table_stems
        is_near = found.name.table in self._likely or found.name.table in self._looked_up
        known = self._profile.column(found.name.table, found.name.column or "")
        is_one_of_few = known is not None and known.distinct <= _MOST_RIVALS
        is_spelled = not found.asked.isdisjoint(words(found.value))
        if found.name.table.is_view or not (is_one_of_few or (is_spelled and found.name.table in self._likely)):
            return False
        return self._guesses and is_near and (not is_table or self._found.names(found.name))

    def _samples(self, shown: dict[TableKey, Table]) -> Iterator[_Line]:
        """Of the columns that the question names, or may concern, in the likely tables and those that they look up."""
        for rank, table in enumerate([*self._likely, *self._looked_up]):
            keys, score = self._writer.schema.key_columns(table), self._found.scores[table]
            may_guess = self._guesses and not table.is_view
            for column in shown[table.key].columns if table.key in shown else ():
                name, known = Name(table, column.name), self._profile.column(table, column.name)
                # An enum's labels are in the schema.
                if not known or column.name in keys or column.labels or "bool" in column.stored_type.lower():
                    continue
                is_named = (rank < len(self._likely) or score >= _NAMED_SCORE) and self._found.names(name)
                is_first = rank < min(_SAMPLED_TABLES, len(self._likely)) and not table.is_view
                if known.json_keys or known.kind == "number" or _is_time(known):
                    if is_named or is_first:
                        yield _Line(score + is_named + 0.5, name, self._format(name, known, is_named))
                elif is_named and self._found.unexplained:
                    yield _Line(score + 1, name, self._texts(known))
                elif may_guess and _is_categories(table, known) and (concern := self._found.concern(name)):
                    yield _Line(score / 2 + 5 * concern, name, self._texts(known))

    def _format(self, name: Name, known: ColumnProfile, is_named: bool) -> str:
        """The keys of JSON, the form of a time, or the range of numbers. A model would filter by a range of times."""
        if keys := list(filter(_is_plain, known.json_keys)):
            return f"JSON with the keys {', '.join(map(self._literal, keys[:_MOST_KEYS]))}"
        if _is_time(known):
            # A query depends on how a time is written only where it is stored as text.
            is_typed = known.kind == "time" and not name.is_text and self._writer.schema.catalog.rules.has_time_types
            if is_typed or not self._asks_time or (not is_named and _BOOKKEEPING.search(name.column or "")):
                return ""
            examples = map(str, (*listed_texts(known), *known.examples, *(known.range or ())))
            return self._listing(None, list(filter(_is_plain, examples))[:1])
        if not (is_named and self._asks_number and known.range and known.complete):
            return ""  # a sample's range would pass for the column's
        return "from {} to {}".format(*map(self._literal, known.range))

    def _texts(self, known: ColumnProfile) -> str:
        """A short list, or two examples of a code."""
        if _is_short(everything := listed_texts(known), _LONG_LIST):
            return self._listing(known, everything)
        examples = list(filter(_is_plain, (*everything, *known.examples)))[:2]
        return "" if known.format in ("", "email") else self._listing(known, examples)

    def _listing(self, column: ColumnProfile | None, values: Sequence[object]) -> str:
        """It ends in dots unless it is known to be the whole list."""
        values = list(dict.fromkeys(values))
        is_whole = column is not None and column.complete and set(listed_texts(column)) == set(values)
        listed = ", ".join([*map(self._literal, values), *["..."] * (not is_whole)]) if values else ""
        return f"arrays of {listed}" if listed and column and column.kind == "array" else listed

    def _literal(self, value: object) -> str:
        return exp.convert(value).sql(self._writer.schema.catalog.dialect, copy=False)


def _by_priority(lines: Iterable[_Line]) -> list[_Line]:
    return sorted(lines, key=lambda line: -line.priority)


def _is_time(column: ColumnProfile) -> bool:
    return column.kind == "time" or column.format.startswith(("YY", "DD", "MM"))


def _is_categories(table: Table, column: ColumnProfile) -> bool:
    """A list that never repeats holds names or notes, unless its table is hardly more than that list."""
    texts = listed_texts(column)
    is_label = len(table.columns) <= _LOOKUP_COLUMNS or column.kind == "array" or not column.unique
    return is_label and len(texts) > 1 and max(map(len, texts)) <= _LONGEST_CATEGORY and _is_short(texts, _LONG_LIST)


def _is_short(values: Sequence[str], most: int) -> bool:
    return 0 < len(values) <= most and sum(map(len, values)) <= most * _MEAN_CHARACTERS and all(map(_is_plain, values))


def _is_plain(value: str) -> bool:
    """A value with a line break or a control character could pass for a part of the prompt, so it is never shown."""
    visible = (character.isprintable() or unicodedata.category(character) == "Zs" for character in value)
    return len(value) <= _LONGEST_VALUE and all(visible)
