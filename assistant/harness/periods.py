"""Reads the days that a phrase such as "last month" stands for. A phrase that people mean in two ways is not read."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

_DAY = timedelta(1)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3])}
_OFFSETS = {"last": -1, "this": 0, "next": 1, "지난": -1, "저번": -1, "이번": 0, "다음": 1}
_NAMED = {"yesterday": -1, "today": 0, "tomorrow": 1, "어제": -1, "오늘": 0, "내일": 1}
_NAMED_YEARS = {"작년": -1, "지난해": -1, "올해": 0, "금년": 0, "내년": 1}
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12, "달": 1, "분기": 3}
_YEAR, _MONTH, _NTH = r"((?:19|20)\d\d)", f"({'|'.join(_MONTHS)})", r"(\d\d?)(?:st|nd|rd|th)?"


class Period(NamedTuple):
    start: date
    end: date
    """The first day after it."""

    def __str__(self) -> str:
        last = self.end - _DAY
        return str(last) if last == self.start else f"{self.start} to {last}"


def _days(start: date, count: int = 1) -> Period:
    return Period(start, start + count * _DAY)


def _months(year: int, first: int, count: int) -> Period:
    """`first` counts from 0, and may lie in another year."""
    return Period(*(date(year + month // 12, month % 12 + 1, 1) for month in (first, first + count)))


def _month(year: str, month: str) -> Period:
    return _months(int(year), _day(year, month, "1").start.month - 1, 1)


def _day(year: str, month: str, day: str) -> Period:
    return _days(date(int(year), _MONTHS.get(month) or int(month), int(day)))


def _quarter(year: str, quarter: str) -> Period:
    return _months(int(year), 3 * int(quarter) - 3, 3)


def _relative(today: date, which: str, unit: str) -> Period:
    if months := _MONTHS_IN.get(unit):
        return _months(today.year, ((today.month - 1) // months + _OFFSETS[which]) * months, months)
    return _days(today + (7 * _OFFSETS[which] - today.weekday()) * _DAY, 7)


def _last_days(today: date, count: str) -> Period:
    return _days(today - (int(count) - 1) * _DAY, int(count))


# Each reader takes today's date, then the pattern's groups.
_DAYS: dict[str, Callable[..., Period]] = {
    f"({'|'.join(_NAMED)})": lambda today, name: _days(today + _NAMED[name] * _DAY),
    rf"{_YEAR}-(\d\d)-(\d\d)": lambda _, *parts: _day(*parts),
    rf"(?<!/){_YEAR}/(\d\d?)/(\d\d?)(?!/)": lambda _, *parts: _day(*parts),  # not in a number such as INV/2024/03/12
    rf"{_YEAR}년 ?(\d\d?)월 ?(\d\d?)일": lambda _, *parts: _day(*parts),
    f"{_NTH} {_MONTH},? {_YEAR}": lambda _, day, month, year: _day(year, month, day),
    f"{_MONTH} {_NTH},? {_YEAR}": lambda _, month, day, year: _day(year, month, day),
}
_SPANS: dict[str, Callable[..., Period]] = _DAYS | {
    "(last|this|next) (week|month|quarter|year)": _relative,
    "(지난|저번|이번|다음) ?(주|달|분기)": _relative,
    f"({'|'.join(_NAMED_YEARS)})": lambda today, name: _months(today.year + _NAMED_YEARS[name], 0, 12),
    r"(?:the )?(?:last|past) ([1-9]\d{0,3}) days": _last_days,
    r"(?:최근|지난) ?([1-9]\d{0,3})일": _last_days,
    "year[ -]to[ -]date": lambda today: Period(today.replace(month=1, day=1), today + _DAY),
    f"{_MONTH},? (?:of )?{_YEAR}": lambda _, month, year: _month(year, month),
    rf"{_YEAR}년 ?(\d\d?)월": lambda _, year, month: _month(year, month),
    f"q([1-4]) (?:of )?{_YEAR}": lambda _, quarter, year: _quarter(year, quarter),
    f"{_YEAR}[ -]?q([1-4])": lambda _, year, quarter: _quarter(year, quarter),
    f"{_YEAR}년 ?([1-4])분기": lambda _, year, quarter: _quarter(year, quarter),
    f"{_YEAR}년?": lambda _, year: _months(int(year), 0, 12),
}
_SPAN = f"(?:{'|'.join(_SPANS)})"
_RANGE = rf"(?:from|between) (?P<first>{_SPAN}) (?:to|through|and) (?P<last>{_SPAN})|since (?P<since>{_SPAN})"

PREPOSITION = r"(?:in|during|for|on|over(?! \d)) "  # "orders over 2000" are not that year's
_PARTICLE = "(?:에|의| ?동안)"
PERIOD = rf"(?:{re.sub(r'[?]P<[a-z]+>', '?:', _RANGE)}|(?:{PREPOSITION})?{_SPAN}{_PARTICLE}?)"
"""A pattern for the phrases that `read_period` knows, to be used with re.IGNORECASE."""


def read_period(phrase: str, today: date) -> Period | None:
    """Months, quarters and years are the calendar's, a week starts on Monday, and "the last 7 days" end with today.

    >>> str(read_period("in Q1 2025", date(2026, 3, 14))), read_period("the last month", date(2026, 3, 14))
    ('2025-01-01 to 2025-03-31', None)
    """
    phrase = phrase.lower()
    if found := re.fullmatch(_RANGE, phrase):
        first = _read_span(found["first"] or found["since"], today)
        last = _read_span(found["last"] or "today", today)
        return Period(first.start, last.end) if first and last and first.start <= last.start else None
    return _read_span(re.sub(f"^{PREPOSITION}|{_PARTICLE}$", "", phrase), today)


def _read_span(phrase: str, today: date) -> Period | None:
    for pattern, read in _SPANS.items():
        if found := re.fullmatch(pattern, phrase):
            try:
                return read(today, *found.groups())
            except ValueError:  # no such day
                return None
    return None
