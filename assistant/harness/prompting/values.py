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
from assistant.harness.retrieval.corpus import listed_texts
from assistant.harness.retrieval.search import SearchResult
from assistant.harness.retrieval.values import LIKELY
from assistant.harness.schema import Name
from assistant.profile import ColumnProfile, VisibleProfile
from policy import Table
from policy.catalog import Column, TableKey

HEADING = "How values are stored:"

_LONGEST_VALUE = 100
_COLUMNS_PER_PHRASE = 3
_RIVAL_SHARE = 0.55
_MATCHES_PER_COLUMN = 4
_SHORT_LIST = 6
_NAMED_LIST = 16  # for a column that the question names
_LIST_CHARACTERS = 160
_MOST_KEYS = 16
_LIKELY_TABLES = 4
_SAMPLED_TABLES = 2
_LIKELY_SCORE = 0.5
_MOST_SAMPLES = 4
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
        best = islice(found.scores.items(), _LIKELY_TABLES)
        self._likely = [table for table, score in best if score >= _LIKELY_SCORE]

    def lines(self, tables: Sequence[Table], budget: int) -> tuple[str, ...]:
        """For columns of `tables`, within `budget` bytes: what the question mentions, then samples near to it."""
        shown = {table.key: table for table in tables}
        matched = list(self._matches(shown))
        taken = {line.name for line in matched}
        samples = [line for line in self._samples(shown) if line.name not in taken]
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
        rivals: defaultdict[frozenset[str], list[float]] = defaultdict(list)  # the score of each one's table
        for found in sorted(self._found.values, key=lambda found: -found.score - scores[found.name.table] / 2):
            name, table = found.name, shown.get(found.name.table.key)
            if not (table and table.column(name.column or "") and _is_plain(found.value)):
                continue
            if found.score < LIKELY and (name.table not in self._likely or rivals[found.asked] or name in values):
                continue
            if name not in values:
                earlier, score = rivals[found.asked], scores[name.table]
                if len(earlier) == _COLUMNS_PER_PHRASE or score < _RIVAL_SHARE * max(earlier, default=0):
                    continue
                priorities[name] = found.score + score / 2 - len(earlier) / 5
                earlier.append(score)
            values[name].append(found.value)
        for name, matches in values.items():
            column = self._profile.column(name.table, name.column or "")
            everything = listed_texts(column)
            rest = everything if _is_short(everything, _SHORT_LIST) else []
            yield _Line(priorities[name], name, self._listing(column, [*matches[:_MATCHES_PER_COLUMN], *rest]))

    def _samples(self, shown: dict[TableKey, Table]) -> Iterator[_Line]:
        """Of the columns that the question names, and of those in the likeliest tables that cannot be guessed."""
        for rank, table in enumerate(table for table in self._likely if table.key in shown):
            keys = self._writer.schema.key_columns(table)
            for column in shown[table.key].columns:
                name, known = Name(table, column.name), self._profile.column(table, column.name)
                is_named = self._found.names(name)
                if column.name in keys or column.labels:  # an enum's labels are in the schema
                    continue
                if known and (is_named or (rank < _SAMPLED_TABLES and not table.is_view)):
                    text = self._format(name, known, is_named) or self._texts(column, known, is_named)
                    if text:
                        yield _Line(self._found.scores[table] + is_named + (known.kind != "text") / 2, name, text)

    def _format(self, name: Name, known: ColumnProfile, is_named: bool) -> str:
        """The keys of JSON, or the range of times or numbers where the question may set a bound."""
        if keys := list(filter(_is_plain, known.json_keys)):
            return f"JSON with the keys {', '.join(map(self._literal, keys[:_MOST_KEYS]))}"
        if _is_time(known):
            is_wanted = self._asks_time and (is_named or not _BOOKKEEPING.search(name.column or ""))
        else:
            is_wanted = is_named and self._asks_number
        if not is_wanted:
            return ""
        if known.range is None or not known.complete:  # a sample's range would pass for the column's
            examples = map(str, (*listed_texts(known), *known.examples, *(known.range or ())))
            return self._listing(known, list(filter(_is_plain, examples))[:1]) if _is_time(known) else ""
        # Only where the time is stored as text does a query depend on how it is written.
        is_typed = known.kind == "time" and not name.is_text and self._writer.schema.catalog.dialect != "sqlite"
        return "from {} to {}".format(*(self._literal(str(end)[:10] if is_typed else end) for end in known.range))

    def _texts(self, column: Column, known: ColumnProfile, is_named: bool) -> str:
        """A short list of categories, or two examples of a code."""
        everything = listed_texts(known)
        if _is_time(known) or "bool" in column.stored_type.lower():
            return ""
        # A list that never repeats holds names or notes, and is no set of categories.
        is_wanted = is_named or (len(everything) > 1 and not known.unique)
        if is_wanted and _is_short(everything, _NAMED_LIST if is_named else _SHORT_LIST):
            return self._listing(known, everything)
        is_code = known.format not in ("", "email")
        examples = list(filter(_is_plain, (*everything, *known.examples)))[:2]
        return self._listing(known, examples) if is_named and is_code else ""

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


def _is_short(values: Sequence[str], most: int) -> bool:
    return 0 < len(values) <= most and sum(map(len, values)) <= _LIST_CHARACTERS and all(map(_is_plain, values))


def _is_plain(value: str) -> bool:
    """A value with a line break or a control character could pass for a part of the prompt, so it is never shown."""
    visible = (character.isprintable() or unicodedata.category(character) == "Zs" for character in value)
    return len(value) <= _LONGEST_VALUE and all(visible)
