"""Reads a verified query's parameters from a question, and binds them in its SQL."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from zoneinfo import ZoneInfo

import sqlglot
from sqlglot import exp

from assistant.harness.notes import SLOT, Example, Parameter, VerifiedQuery
from assistant.harness.periods import PERIOD, PREPOSITION, Period, read_period
from assistant.harness.prompting.cues import speaks_of_asker_or_team
from assistant.harness.toolbox import Toolbox
from policy.catalog import fold
from policy.dialects import DIALECTS
from policy.sql.limits import Refusal
from policy.sql.syntax.nodes import Word
from policy.sql.syntax.parse import parse_query
from policy.sql.syntax.printer import Printer

Value = str | Decimal | Period
Synonyms = tuple[tuple[str, ...], ...]
"""Groups of names that mean the same."""

_NUMBER_WORDS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
# 1.000 is a thousand to some and one to others.
_NUMBER = r"-?(?![1-9]\d?\d?\.\d{3}(?!\d))(?:[1-9]\d?\d?(?:,\d{3}){1,5}|\d{1,18})(?:\.\d{1,9})?"
_PATTERNS = {"text": ".{1,100}?", "number": "|".join([_NUMBER, *_NUMBER_WORDS]), "date": PERIOD, "period": PERIOD}
# Not a bare "list", as in "list price".
_OPENING = re.compile(
    r"(please )?((can|could) you )?((show|give|tell) me |show |list (?=the )|what( is| was| are| were|['’]s) )?(the )?",
    re.IGNORECASE,
)
_ROW_COUNT = re.compile(r"\b(?:limit|offset|first|next)\s+:(\w+)", re.IGNORECASE)
# In an example, these stand for what the question does not give. Text is its name: a model would copy a stored value.
_SAMPLES = {"number": "5", "date": "on 2020-01-31", "period": "in 2020"}


@dataclass(frozen=True)
class Argument:
    said: str
    value: Value


async def arguments_in(
    question: str, now: datetime, query: VerifiedQuery, synonyms: Synonyms, tools: Toolbox
) -> dict[str, Argument] | None:
    """None unless the whole question is one of the query's wordings, and each parameter has one certain value."""
    asked, types = _plain(question), tuple((name, parameter.type) for name, parameter in query.parameters.items())
    for wording in query.wordings:
        # Compiling takes milliseconds, so most wordings are ruled out without it.
        if not all(word in asked.lower() for word in _fixed_words(wording, synonyms)):
            continue
        if found := _pattern(wording, types, synonyms).fullmatch(asked):
            values = {name: await _read(found[name], query.parameters[name], now, tools) for name in query.parameters}
            counts = (values.get(name) for name in _ROW_COUNT.findall(query.sql))
            if None not in values.values() and all(count is None or str(count).isdigit() for count in counts):
                return {name: Argument(found[name], value) for name, value in values.items() if value is not None}
    return None


def interchangeable(names: Iterable[Iterable[str]]) -> Synonyms:
    """Each term's names, but for those that it shares. One that is left alone still keeps its words together.

    >>> interchangeable([("revenue", "sales", "income"), ("profit", "Income"), ("net revenue",)])
    (('revenue', 'sales'), ('profit',), ('net revenue',))
    """
    groups = [{name.lower(): name for name in group} for group in names]
    uses = Counter(name for group in groups for name in group)
    return tuple(tuple(name for folded, name in group.items() if uses[folded] == 1) for group in groups)


def sample_arguments(question: str, now: datetime, query: VerifiedQuery) -> dict[str, Argument]:
    """To show the query as an example. Its period is the question's own, where that has just one."""
    periods = [found[0] for found in re.finditer(rf"(?i)(?<!\w){PERIOD}(?!\w)", _plain(question))]
    arguments = {}
    for name, parameter in query.parameters.items():
        for said in [*(periods if len(periods) == 1 else ()), _SAMPLES.get(parameter.type, name.upper())]:
            value = said if parameter.type == "text" else _read_typed(said, parameter, now)
            if value is not None and (said not in periods or isinstance(value, Period)):
                arguments[name] = Argument(said, value)
                break
    return arguments


async def bound(query: VerifiedQuery, arguments: Mapping[str, Argument], now: datetime, tools: Toolbox) -> Example:
    """The question and the SQL with these values."""
    zoned = await _zoned_placeholders(query, tools) if arguments else set()
    literals: dict[str, exp.Expr] = {}
    for name, argument in arguments.items():
        if isinstance(value := argument.value, Period):
            for placeholder, day in zip(query.parameters[name].placeholders(name), value, strict=False):
                literals[placeholder] = Word(this=_day_sql(day, now, tools, is_zoned=placeholder in zoned))
        elif isinstance(value, Decimal):
            literals[name] = Word(this=f"({value:f})" if value < 0 else f"{value:f}")
        else:
            literals[name] = exp.Literal.string(value)
    pieces = _pieces(query.question, {name: parameter.type for name, parameter in query.parameters.items()})
    question = "".join(arguments[piece].said if index % 2 else piece for index, piece in enumerate(pieces))
    return Example(question=question, sql=_with_literals(query.sql, literals, tools.dialect))


@lru_cache(4096)
def _blank_sql(sql: str, placeholders: tuple[str, ...], dialect: str) -> str:
    return _with_literals(sql, dict.fromkeys(placeholders, Word(this="NULL")), dialect)


def blank(query: VerifiedQuery, dialect: str) -> Example:
    """With NULL for each parameter, which leaves just what the query itself would tell its reader."""
    if not query.parameters:
        return query
    placeholders = tuple(p for name, parameter in query.parameters.items() for p in parameter.placeholders(name))
    return Example(question=SLOT.sub("…", query.question), sql=_blank_sql(query.sql, placeholders, dialect))


def remark(arguments: Mapping[str, Argument]) -> Iterable[str]:
    """How the question's periods were read, since a week or "the last 7 days" can begin on another day."""
    periods = (argument for argument in arguments.values() if isinstance(argument.value, Period))
    return (f'Read "{argument.said}" as {argument.value}.' for argument in periods)


def _plain(question: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", question).rstrip(" ?.!。").split())
    return _OPENING.sub("", re.sub(r"(?i),? please$", "", text), count=1)


def _pieces(wording: str, types: Mapping[str, str]) -> list[str]:
    """Text and parameters' names in turn. A period brings its own preposition, or none."""
    pieces = SLOT.split(wording) if types else [wording]
    for index in range(1, len(pieces), 2):
        if types[pieces[index]] in ("date", "period"):
            pieces[index - 1] = re.sub(rf"(?i)(?<!\w){PREPOSITION}$", "", pieces[index - 1])
    return pieces


@lru_cache(16384)
def _fixed_words(wording: str, synonyms: Synonyms) -> tuple[str, ...]:
    loose = {
        word for group in synonyms if len(group) > 1 for name in group for word in re.findall(r"\w+", name.lower())
    }
    words = re.findall(r"\w+", SLOT.sub(" ", _plain(wording)).lower())
    return tuple(word for word in words if word not in loose and not re.fullmatch(f"{PREPOSITION}|the ", f"{word} "))


@lru_cache(1024)
def _pattern(wording: str, types: tuple[tuple[str, str], ...], synonyms: Synonyms) -> re.Pattern[str]:
    groups = {name.lower(): group for group in synonyms for name in group}
    names = "".join(rf"\b{re.escape(name)}\b|" for name in sorted(groups, key=len, reverse=True))

    def loosened(token: re.Match[str]) -> str:
        if group := groups.get(token[0].lower()):
            return f"(?:{'|'.join(map(re.escape, group))})"
        # Without "the" at the end, where it would turn "the last month" into "last month".
        is_inner = token.end() < len(token.string)
        return " (?:the )?" if token[0].startswith(" ") and is_inner else re.escape(token[0])

    pieces = _pieces(_plain(wording), dict(types))
    parts = (
        f"(?P<{piece}>{_PATTERNS[dict(types)[piece]]})"
        if index % 2
        else re.sub(f"(?i){names} the | |.", loosened, piece)
        for index, piece in enumerate(pieces)
    )
    return re.compile("".join(parts), re.IGNORECASE)


async def _read(said: str, parameter: Parameter, now: datetime, tools: Toolbox) -> Value | None:
    if parameter.type != "text":
        return _read_typed(said, parameter, now)
    if speaks_of_asker_or_team(said) and not (said.isupper() or " " in said):  # "for me" is not for Maine
        return None
    name = tools.schema.named(parameter.column)
    if not (name and name.column and tools.can_read(name)):
        return None
    column, profile = name.table.column(name.column), tools.profile.column(name.table, name.column)
    listed = [*(column.labels if column else ()), *((*profile.values, *profile.elements) if profile else ())]
    bare = re.sub(r"(?i)^the ", "", said).strip("'\"‘’“”")
    # The full stop of "Acme Inc." has gone with the question's own.
    for text in dict.fromkeys((said, bare, f"{said}.")):
        meant = [value for value, synonyms in parameter.synonyms.items() if fold(text) in map(fold, synonyms)]
        if len(meant) > 1:
            return None
        sought = meant[0] if meant else text
        stored = {value for value in listed if isinstance(value, str) and fold(value.strip()) == fold(sought)}
        if stored := stored or set(await tools.values(name, like=sought, limit=2) or ()):
            return stored.pop() if len(stored) == 1 else None  # of two spellings, either would miss some rows
    return None


def _read_typed(said: str, parameter: Parameter, now: datetime) -> Value | None:
    if parameter.type == "number":
        if said.lower() in _NUMBER_WORDS:
            return Decimal(_NUMBER_WORDS.index(said.lower()) + 1)
        return Decimal(said.replace(",", "")) if re.fullmatch(_NUMBER, said) else None
    period = read_period(said, now.date())
    return period if period and (parameter.type == "period" or (period.end - period.start).days == 1) else None


async def _zoned_placeholders(query: VerifiedQuery, tools: Toolbox) -> set[str]:
    """Those that are compared with a column of instants, whose days begin where the asker is."""
    verdict = await tools.verdict(blank(query, tools.dialect).sql)
    zoned = {
        fold(column.name)
        for name in tools.schema.read_by(verdict)
        if (column := name.table.column(name.column or ""))
        and re.match(DIALECTS[tools.dialect].instant_type, column.stored_type, re.IGNORECASE)
    }
    with suppress(Exception):  # sqlglot reads less than the guard does, and raises more than its own errors
        return {
            placeholder.name
            for placeholder in sqlglot.parse_one(query.sql, tools.dialect).find_all(exp.Placeholder)
            if (comparison := placeholder.find_ancestor(exp.Predicate))
            and any(
                fold(column.name) in zoned and _keeps_instant(column, comparison)
                for column in comparison.find_all(exp.Column)
            )
        }
    return set()


def _keeps_instant(node: exp.Expr, comparison: exp.Expr) -> bool:
    while isinstance(node.parent, exp.Paren | exp.Coalesce | exp.Min | exp.Max):
        node = node.parent
    return node.parent is comparison


def _day_sql(day: date, now: datetime, tools: Toolbox, *, is_zoned: bool) -> str:
    midnight, dialect = datetime.combine(day, time(), now.tzinfo), DIALECTS[tools.dialect]
    if not dialect.has_time_types:
        return f"'{day}'"
    if is_zoned and not dialect.drops_utc_offsets:
        return f"CAST('{midnight.isoformat(' ')}' AS TIMESTAMP WITH TIME ZONE)"
    if is_zoned and tools.database:
        return f"TIMESTAMP '{midnight.astimezone(ZoneInfo(tools.database.time_zone)):%Y-%m-%d %H:%M:%S}'"
    return f"DATE '{day}'"


def _with_literals(sql: str, literals: Mapping[str, exp.Expr], dialect: str) -> str:
    """By the guard's parser and printer, which change nothing else. What they refuse is left for the check."""
    with suppress(Refusal, RecursionError):
        tree = parse_query(sql, dialect)
        for placeholder in list(tree.find_all(exp.Placeholder)):
            if placeholder.name in literals:
                placeholder.replace(literals[placeholder.name].copy())
        return Printer(DIALECTS[dialect]).sql(tree)
    return sql
