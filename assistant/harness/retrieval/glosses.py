"""Entries that code adds to the glossary, for a model too small to work them out or to find them in a long schema."""

import re
from collections.abc import Callable, Iterable
from datetime import date, timedelta

from assistant.harness.periods import PERIOD, Period, read_period
from assistant.harness.retrieval.bm25 import words
from assistant.harness.retrieval.phrases import OPERATIONS
from assistant.harness.schema import SchemaIndex, names_in
from policy import Table

Gloss = tuple[str, str]

_MOST_PERIODS = 3
_LONGEST_DESCRIPTION = 160
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_COUNTS = {word: count for count, word in enumerate(_NUMBERS.split(), 1)}
_ROLLING = rf"(?:last|past) (?P<count>[1-9]\d?|{'|'.join(_COUNTS)}) (?P<unit>week|month|year)s"
_PHRASE = re.compile(rf"(?<![\w-])(?:{_ROLLING}|{PERIOD})(?![A-Za-z\d-])", re.IGNORECASE)
_YEARS_ONLY = re.compile(r"(?:from|between|since|to|through|and|in|during|for|on|over|\d{4}| )+", re.IGNORECASE)


def period_glosses(question: str, today: date) -> list[Gloss]:
    """The bounds of each period that the question names. A bare year gets none, since it may well be a number.

    >>> period_glosses("Sales of 2000 units in the past two months", date(2026, 3, 14))
    [('past two months', ">= '2026-01-14' AND < '2026-03-15'")]
    """
    periods = {
        found[0]: _rolling(found, today) if found["unit"] else read_period(found[0], today)
        for found in _PHRASE.finditer(question)
        if not _YEARS_ONLY.fullmatch(found[0])
    }
    bounds = [(phrase, f">= '{period.start}' AND < '{period.end}'") for phrase, period in periods.items() if period]
    return bounds[:_MOST_PERIODS]


def _rolling(found: re.Match[str], today: date) -> Period:
    count, unit = _COUNTS.get(found["count"].lower()) or int(found["count"]), found["unit"].lower()
    if unit == "week":
        return Period(today - timedelta(weeks=count), today + timedelta(1))
    year, month = divmod(today.year * 12 + today.month - 1 - count * (12 if unit == "year" else 1), 12)
    next_month = date(year + (month + 1) // 12, (month + 1) % 12 + 1, 1)
    return Period(min(date(year, month + 1, 1) + timedelta(today.day - 1), next_month), today + timedelta(1))


def description_glosses(
    question: str, tables: Iterable[Table], schema: SchemaIndex, conceals: Callable[[str], bool], most: int
) -> list[Gloss]:
    """The descriptions with most of those words of the question that are in no name."""
    names = [name for table in tables for name in names_in(table)]
    unexplained = set(words(question)) - OPERATIONS - set(words(" ".join(map(schema.label, names))))
    texts = {name: " ".join(schema.describe(name).split()) for name in names}
    shared = {name: len(unexplained.intersection(words(text))) for name, text in texts.items() if text}
    matching = [name for name, count in shared.items() if count and not conceals(texts[name])]
    best = sorted(matching, key=lambda name: (-shared[name], len(texts[name])))[:most]
    return [(schema.label(name), texts[name][:_LONGEST_DESCRIPTION]) for name in best]
