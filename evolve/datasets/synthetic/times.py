"""Periods that hold rows, as people name them, and the buckets of a date in each dialect."""

import calendar
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from assistant.harness.periods import read_period
from evolve.datasets.source import BENCHMARK_DATE
from evolve.datasets.synthetic.composer import Composer, NoQuestion
from evolve.datasets.synthetic.entities import Attribute, Entity
from evolve.datasets.synthetic.graph import Route, Select

_TRUNCATED = {unit: f"DATE_TRUNC('{unit}', {{}})" for unit in ("week", "month", "quarter")}
_STANDARD = {**_TRUNCATED, "day": "CAST({} AS DATE)", "year": "EXTRACT(YEAR FROM {})"}
_BUCKETS = {
    "sqlite": {"day": "DATE({})", "month": "STRFTIME('%Y-%m', {})", "year": "STRFTIME('%Y', {})"},
    "mysql": {"day": "DATE({})", "month": "DATE_FORMAT({}, '%Y-%m')", "year": "YEAR({})"},
}
_MONTHS_KEPT = 240
_KINDS = {
    "year": 8,
    "month": 6,
    "quarter": 2,
    "day": 2,
    "since": 1,
    "before": 1.5,
    "after": 1.5,
    "years": 0.7,
    "relative": 5,
}


@dataclass(frozen=True)
class Period:
    said: str
    """With its preposition."""
    sql: str
    kind: str


def bucket(dialect: str, unit: str, sql: str) -> str:
    if not (pattern := _BUCKETS.get(dialect, _STANDARD).get(unit)):
        raise NoQuestion
    return pattern.format(sql)


def event_date(composer: Composer, root: Entity) -> tuple[Route, Attribute] | None:
    """When a row happened: its own date, or that of what it is part of, as for the line of an order."""
    if root.event_date:
        return Route(root), root.event_date
    parents = (route for route in composer.graph.routes(root) if len(route.steps) == 1 and not root.label)
    return next(((route, route.end.event_date) for route in parents if route.end.event_date), None)


async def period(composer: Composer, route: Route, attribute: Attribute, *kinds: str) -> Period:
    """A relative one sets the day on which the question is asked. Recent months are the likeliest."""
    column = composer.graph.column(route, attribute.sql)
    month = bucket(composer.dialect, "month", column)
    select = Select(
        route.root, [month], [f"{column} IS NOT NULL"], order=month, descending=True, limit=_MONTHS_KEPT, distinct=True
    )
    rows = await composer.reader.remembered(composer.graph.sql(select))
    months = [found for (cell,) in rows if (found := re.match(r"((?:19|20)\d\d)-(0[1-9]|1[0-2])", str(cell)))]
    chosen = composer.choose(months[:24] if composer.chance(0.5) else months)
    day = date(int(chosen[1]), int(chosen[2]), composer.random.randint(1, 28))
    may_be_relative = composer.now == BENCHMARK_DATE and "birth" not in attribute.words[0]
    kind = composer.choose(kinds or list(_KINDS), lambda kind: _KINDS[kind] * (may_be_relative or kind != "relative"))
    preposition, phrase = _relative(composer, day) if kind == "relative" else _named(composer, kind, day)
    if not (span := read_period(phrase, composer.now.date())):
        raise NoQuestion
    start, end = (f"DATE '{bound}'" if composer.dialect == "trino" else f"'{bound}'" for bound in span)
    open_ended = {"since": f"{column} >= {start}", "before": f"{column} < {start}", "after": f"{column} >= {end}"}
    sql = open_ended.get(kind, f"{column} >= {start} AND {column} < {end}")
    return Period(f"{preposition} {composer.quote(phrase, route, attribute.sql)}".strip(), sql, kind)


def _named(composer: Composer, kind: str, day: date) -> tuple[str, str]:
    name = calendar.month_name[day.month]
    month, within = f"{name[:3] if composer.chance(0.1) else name} {day.year}", composer.say("{in|in|in|in|during}")
    match kind:
        case "year":
            return within, str(day.year)
        case "month":
            return within, month
        case "quarter":
            return within, f"Q{(day.month + 2) // 3} {composer.say('{||of}')} {day.year}".replace("  ", " ")
        case "day":
            spelled = f"{name} {day.day}, {day.year}", f"{day.day} {name} {day.year}"
            return "on", composer.choose([*spelled, str(day), f"{day.year}/{day.month}/{day.day}"])
        case "years":
            return "", f"from {day.year - composer.random.randint(1, 3)} to {day.year}"
    return kind, str(day.year) if composer.chance(0.7) else month


def _relative(composer: Composer, day: date) -> tuple[str, str]:
    days_on = {"last month": 30, "this month": 0, "last year": 365, "this year": 0, "last quarter": 91, "yesterday": 1}
    days_on |= {f"the last {count} days": 0 for count in (7, 30, 90)}
    phrase = composer.choose(list(days_on), lambda phrase: 3 if phrase.endswith(("month", "year")) else 1)
    today = day + timedelta(days_on[phrase])
    composer.now = datetime(today.year, today.month, min(today.day, 28), 12, tzinfo=UTC)
    return "in" * phrase.startswith("the"), phrase
