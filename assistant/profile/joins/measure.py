"""Measure how far columns' values lie in other tables' keys, with queries whose cost does not grow with a table."""

import asyncio
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from sqlglot import exp

from assistant.databases import QueryError, Rows
from assistant.profile.joins.names import LIKELY, candidates, keys_of, may_be_key, open_columns
from assistant.profile.joins.queries import joins_in
from assistant.profile.joins.types import Join, JoinEvidence, Overlap, Side
from policy.catalog import Catalog, Table, TableKey
from policy.sql.table_nodes import table_node

Run = Callable[[str, int], Awaitable[Rows]]
"""Runs a query, and gives at most so many rows."""

_Value = tuple[str, ...]

_SAMPLE_ROWS = 1000
_SAMPLE_VALUES = 50
_KEY_ROWS = 10_000
_MOST_COLUMNS = 100
_LONGEST_TEXT = 80
_LEAST_DISTINCTIVE = 3
_DENSEST = 0.25  # the share of the numbers up to a sample's greatest that a distinctive key holds


@dataclass(frozen=True, slots=True)
class _Sample:
    values: frozenset[_Value]
    repeats: bool | None


async def measure_joins(catalog: Catalog, run: Run, may_read: Callable[[Table, str], bool]) -> JoinEvidence:
    """Only columns that pass `may_read` are read. A query that fails leaves its table without evidence."""
    named = await asyncio.to_thread(candidates, catalog)
    sides: defaultdict[TableKey, list[tuple[str, ...]]] = defaultdict(list)
    pointing: defaultdict[Side, list[Side]] = defaultdict(list)
    for side, keys in named.items():
        sides[side[0]].append(side[1])
        for candidate in keys:
            pointing[candidate.key].append(side)

    samples: dict[Side, _Sample] = {}
    # The columns that no name settles, by schema and value.
    unsettled: defaultdict[tuple[str, _Value], list[Side]] = defaultdict(list)
    for table in catalog.tables:
        plain = [] if table.is_view else [(column.name,) for column in open_columns(table)]
        wanted = [names for names in dict.fromkeys(sides[table.key] + plain) if all(may_read(table, n) for n in names)]
        with suppress(QueryError):
            for names, sample in await _sample(table, wanted[:_MOST_COLUMNS], catalog.dialect, run):
                samples[side := (table.key, names)] = sample
                if names in plain and not any(key.strength >= LIKELY for key in named.get(side, ())):
                    for value in sample.values:
                        unsettled[table.schema, value].append(side)

    overlaps: list[Overlap] = []
    for table in catalog.tables:
        for key in keys_of(table):
            if all(may_read(table, name) and (column := table.column(name)) and may_be_key(column) for name in key):
                sources = {side: samples[side] for side in pointing[table.key, key] if side in samples}
                with suppress(QueryError):
                    overlaps += await _overlaps(table, key, sources, samples, unsettled, catalog.dialect, run)
    return JoinEvidence(overlaps=tuple(overlaps), views=await asyncio.to_thread(lambda: tuple(_view_joins(catalog))))


def _view_joins(catalog: Catalog) -> Iterator[tuple[TableKey, Join]]:
    for view in catalog.tables:
        yield from ((view.key, join) for join in (joins_in(view.view_sql, catalog) if view.view_sql else ()))


async def _sample(
    table: Table, sides: list[tuple[str, ...]], dialect: str, run: Run
) -> list[tuple[tuple[str, ...], _Sample]]:
    if not sides:
        return []
    names = list(dict.fromkeys(name for side in sides for name in side))
    rows = (await run(_select(table, names, dialect).limit(_SAMPLE_ROWS).sql(dialect), _SAMPLE_ROWS)).rows
    samples = []
    for side in sides if rows else ():
        positions = [names.index(name) for name in side]
        counts = Counter(tuple(row[position] for position in positions) for row in _hashable(rows, positions))
        cells = [cell for cell in counts if None not in cell]
        repeats = any(counts[cell] > 1 for cell in cells) or (None if len(rows) == _SAMPLE_ROWS else False)
        if values := frozenset(map(_value, cells[:: len(cells) // _SAMPLE_VALUES + 1])) - {("",)}:
            samples.append((side, _Sample(values, repeats)))
    return samples


async def _overlaps(
    table: Table,
    key: tuple[str, ...],
    named: dict[Side, _Sample],
    samples: dict[Side, _Sample],
    unsettled: dict[tuple[str, _Value], list[Side]],
    dialect: str,
    run: Run,
) -> list[Overlap]:
    """With the sides whose names point at this key, and with any other that it holds nearly all of."""
    rows = (await run(_select(table, list(key), dialect).limit(_KEY_ROWS).sql(dialect), _KEY_ROWS)).rows
    cells = [_value(row) for row in rows if None not in row]
    stored = set(cells)
    if not stored:
        return []
    numbers = sorted(_numbers(stored))

    def overlap(side: Side, found: int) -> Overlap:
        sample, repeats = samples[side], len(stored) < len(cells)
        greatest = max(_numbers(sample.values), default=None)
        is_sparse = greatest is None or bisect_right(numbers, greatest) <= _DENSEST * min(
            greatest, numbers[-1] if numbers else 0
        )
        is_distinctive = is_sparse and found >= _LEAST_DISTINCTIVE
        sampled = len(sample.values)
        return Overlap(side, (table.key, key), sampled, found, sample.repeats, len(stored), repeats, is_distinctive)

    overlaps = []
    for side, sample in named.items():
        if len(rows) < _KEY_ROWS or sample.values <= stored:
            overlaps.append(overlap(side, len(sample.values & stored)))
        elif table.is_unique(key):  # so it has an index
            with suppress(QueryError):  # a value may not be of the key's type
                found = await run(_look_up(table, key, sample.values, dialect).sql(dialect), _SAMPLE_VALUES)
                overlaps.append(overlap(side, len(found.rows)))
    if not table.is_view and (not numbers or len(numbers) <= _DENSEST * numbers[-1]):
        shared = Counter(side for value in stored for side in unsettled.get((table.schema, value), ()))
        overlaps += (
            overlap(side, found)
            for side, found in sorted(shared.items())
            if found >= max(0.9 * len(samples[side].values), _LEAST_DISTINCTIVE)
            and side not in named
            and side != (table.key, key)
        )
    return overlaps


def _select(table: Table, names: list[str], dialect: str) -> exp.Select:
    """Long texts are cut, or one column's cells could decide how many of another's are read."""
    outputs = (
        exp.Substring(this=read, start=exp.Literal.number(1), length=exp.Literal.number(_LONGEST_TEXT))
        if (column := table.column(name)) and column.holds_text
        else read
        for name in names
        if (read := exp.column(name, quoted=True))
    )
    return exp.select(*outputs, copy=False).from_(table_node(table, dialect))


def _look_up(table: Table, key: tuple[str, ...], values: frozenset[_Value], dialect: str) -> exp.Select:
    def literal(name: str, text: str) -> exp.Literal:
        is_number = (column := table.column(name)) and column.holds_numbers and text.isascii() and text.isdecimal()
        return exp.Literal(this=text, is_string=not is_number)

    conditions = (
        exp.and_(
            *(exp.column(name, quoted=True).eq(literal(name, text)) for name, text in zip(key, value, strict=True))
        )
        for value in sorted(values)
    )
    return _select(table, list(key), dialect).where(exp.or_(*conditions, copy=False), copy=False)


def _numbers(values: Iterable[_Value]) -> list[int]:
    return [int(value[0]) for value in values if value[0].isdecimal() and len(value[0]) <= _LONGEST_TEXT]


def _hashable(rows: list[tuple[Any, ...]], positions: list[int]) -> list[tuple[Any, ...]]:
    """None of them where a column of an unknown type turns out to hold lists or documents."""
    return [] if any(isinstance(row[i], list | dict) for row in rows for i in positions) else rows


def _value(cells: tuple[Any, ...]) -> _Value:
    """Equal for 7, 7.0 and '7', which SQLite keeps in one column, and for texts that differ only in padding."""
    return tuple(
        str(cell).removesuffix(".0") if isinstance(cell, float | Decimal) else str(cell).rstrip() for cell in cells
    )
