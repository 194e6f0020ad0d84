"""Whether a query holds only for the day it was written, since it has a fixed date where its question has none."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal

import sqlglot
from sqlglot import exp

ValidityPeriod = Literal["lasting", "day", "moment"]

_SPAN = r"(?:hour|minute|day|night|week|weekend|fortnight|month|quarter|season|year|decade|period)s?"
_RELATIVE = re.compile(
    rf"""\b(?: today | tonight | yesterday | tomorrow | now | ago | current(?:ly)? | present | recent(?:ly)? | lately
      | so\ far | to[- ]date | [ymq]td | overdue | past\ due | upcoming | still | years?\ old | (?:older|younger)\ than
      | (?:this|last|next|past|previous|prior|coming|trailing) (?:\ [\w-]+){{0,2}} \ {_SPAN}
      | (?:this|last|next) \ (?:\w+day|morning|afternoon|evening|spring|summer|autumn|fall|winter)
      | hoy | ayer | ahora | hace | hoje | ontem | aujourd.hui | hier | il\ y\ a | heute | gestern | jetzt | bisher
      | (?:est[ae]|ce|cette|diese[mnrs]?|letzte[mnrs]?) \ (?:semana|semaine|woche|m[eê]s|mois|monat|a[nñ]o|année|jahr)
      | pasad[oa] | passad[oa] | dernier | dernière )\b
    | 오늘 | 어제 | 내일 | 지금 | 현재 | 최근 | 올해 | 금년 | 작년 | 내년 | 이번 | 지난 | 저번 | 다음\ ?[주달]
    | [일주월달년]\ 전 | [今昨去明本][日天年月週周] | [先上来下][月週周] | [上这這]个?個?月 | [现現]在 | 最近""",
    re.IGNORECASE | re.VERBOSE,
)
_CLOCK = re.compile(
    r"\b(?:current_(?:date|time|timestamp)|localtimestamp)\b|\b(?:now|today|curdate|utc_\w+)\s*\(|'now'", re.IGNORECASE
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR = r"(?:19|20)\d\d"
_DATE = re.compile(rf"(?<!\d)({_YEAR})[-/.](?:([01]?\d)(?:[-/.]([0-3]?\d))?(?!\d)|[QW%])|^({_YEAR})(\d\d)(\d\d)?$")
_YEAR_LAST = re.compile(rf"\b(?:\d\d?|[A-Za-z]{{3,9}})[-/. ](?:\d\d?|[A-Za-z]{{3,9}}),?[-/. ]({_YEAR})\b")
_TIME_OF_DAY = re.compile(r"(?<=\d[ T])(?!00:00|23:59)\d\d:\d\d")
_YEAR_WORDS = {"year", "yr", "y", "yyyy", "date"}
_TIME_WORDS = {*_YEAR_WORDS, "day", "month", "time", "timestamp", "epoch", "unixepoch", "at", "ts"}
_PART_WORDS = {"month", "m", "quarter", "week", "w", "d", "doy"}


@dataclass(frozen=True)
class _FixedDate:
    """A date in a query. One that names a whole year or month stands at its first day."""

    day: date
    has_time: bool = False

    @property
    def opens_year(self) -> bool:
        return (self.day.month, self.day.day) == (1, 1)


def is_relative(question: str) -> bool:
    """Whether it speaks from the present, as "last month" does."""
    return bool(_RELATIVE.search(question))


def reads_clock(sql: str) -> bool:
    return bool(_CLOCK.search(sql))


def validity_period(question: str, sql: str, dialect: str, written: datetime | None = None) -> ValidityPeriod:
    """How long the SQL answers the question: for good, or only on the day or at the moment that it was `written`.

    Without `written`, the SQL is an admin's, and a date counts as meant unless the question speaks from the present.
    """
    relative = is_relative(question)
    if not (relative or written):
        return "lasting"
    try:
        literals = list(sqlglot.parse_one(sql, dialect).find_all(exp.Literal))
    except Exception:  # sqlglot reads less than the guard does, and raises more than its own errors
        return "moment" if re.search(_YEAR, sql) else "lasting"
    numbers = {int(number) for number in re.findall(r"(?<!\d)\d{1,4}(?!\d)", question)}
    dates = {
        fixed
        for literal in literals
        if literal.name not in question
        for fixed in _dates_in(literal, relative)
        if not _is_spelled(fixed, question, numbers)
    }
    if written and not relative:
        dates = _unexplained(dates, numbers, written.date())
    else:
        dates = {fixed for fixed in dates if not (fixed.opens_year and fixed.day.year in numbers)}
    if any(fixed.has_time for fixed in dates):
        return "moment"
    parts = (literal for literal in literals if relative and _is_calendar_part(literal))
    return "day" if dates or any(int(part.name) not in numbers for part in parts) else "lasting"


def _unexplained(dates: set[_FixedDate], years: set[int], today: date) -> set[_FixedDate]:
    """A year that the question names explains its months' bounds, or else one other day, as in "Easter 2024"."""
    one_day = timedelta(1)
    named = {fixed for fixed in dates if {fixed.day.year, (fixed.day - one_day).year} & years and not fixed.has_time}
    near = {today, today + one_day}
    bounds = {fixed for fixed in named if 1 in (fixed.day.day, (fixed.day + one_day).day)}
    year_bounds = {fixed for fixed in bounds if fixed.opens_year or _FixedDate(fixed.day + one_day).opens_year}
    explained = named if len(dates) == 1 else bounds
    return dates - year_bounds - {fixed for fixed in explained if fixed.day not in near}


def _is_spelled(fixed: _FixedDate, question: str, numbers: set[int]) -> bool:
    """Whether the question gives this day, or the day before, which it may be the open end of."""
    return any(
        {day.year, day.day} <= numbers and (day.month in numbers or _MONTHS[day.month - 1] in question.lower())
        for day in (fixed.day, fixed.day - timedelta(1))
    )


def _dates_in(literal: exp.Literal, relative: bool) -> Iterator[_FixedDate]:
    text = literal.name
    if re.fullmatch(r"\d+", text):
        beside = _words_beside(literal)
        if re.fullmatch(_YEAR, text):
            # A column of years can have any name, but "this year" is never a threshold.
            is_matched = relative and isinstance(literal.parent, exp.EQ | exp.In | exp.Between)
            is_age = isinstance(literal.parent, exp.Sub) and literal.arg_key == "this"  # as in `2026 - born`
            if beside & _YEAR_WORDS or is_matched or is_age:
                yield _FixedDate(date(int(text), 1, 1))
        elif not (beside & _TIME_WORDS or (literal.is_string and len(text) == 8)):
            return
        elif re.fullmatch(r"[12]\d{9}(?:\d{3})?", text):
            yield _FixedDate(datetime.fromtimestamp(int(text[:10]), UTC).date(), has_time=int(text[:10]) % 900 > 0)
    elif not literal.is_string:
        return
    for found in _DATE.finditer(text):
        year, month, day = (*(int(part) for part in found.groups() if part), 1, 1)[:3]
        with suppress(ValueError):
            yield _FixedDate(date(year, month, day), bool(_TIME_OF_DAY.search(text)))
    for year in _YEAR_LAST.findall(text):  # day and month may stand in either order, so no question spells it
        yield _FixedDate(date(int(year), 7, 15))


def _is_calendar_part(literal: exp.Literal) -> bool:
    """As in `month(placed) = 3`."""
    compared = isinstance(literal.parent, exp.Predicate) and re.fullmatch(r"\d{1,3}", literal.name)
    return bool(compared and _words_beside(literal) & _PART_WORDS)


def _words_beside(literal: exp.Literal) -> set[str]:
    """Those of the names, functions and formats in the comparison or the call that the literal stands in."""
    around = literal.find_ancestor(exp.Predicate, exp.Select)
    around = around if isinstance(around, exp.Predicate) else literal.parent or literal
    names = (
        f"{node.sql_name() if isinstance(node, exp.Func) else ''} {node.name}"
        for node in around.walk(prune=lambda node: isinstance(node, exp.Query))
        if node.arg_key not in ("table", "db") and not isinstance(node, exp.Query)
    )
    return {word.lower() for name in names for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
