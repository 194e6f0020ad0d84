"""Reads the cells of a table: all of a small one, and the same sample every time of a large one."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from typing import Any

from sqlglot import exp

from assistant.databases import Database, QueryError
from assistant.profile.plan import TablePlan
from assistant.profile.tally import LABEL_CHARS, countable
from assistant.profile.types import LARGE_ROWS
from policy import Column
from policy.dialects import Dialect, dialect_named
from policy.sql.table_nodes import table_node

SAMPLE_ROWS = 50_000

_DOCUMENT_CHARS = 2000
_SLICES = 50
_AS_STORED = re.compile(r"bool|date|time|year|struct|map|row\(", re.IGNORECASE)
_OPAQUE = re.compile(r"blob|bytea|binary|xml|geo|point|polygon|raster|vector|money", re.IGNORECASE)
_ARRAY = re.compile(r"(.*?)(\[\d*\])+|array\((.*)\)", re.IGNORECASE)

_Query = Callable[[Sequence[exp.Expr]], exp.Query]


class TableReader:
    """Each query has `seconds`. Its methods raise QueryError."""

    def __init__(self, database: Database, plan: TablePlan, seconds: float) -> None:
        self._database = database
        self._dialect = dialect_named(database.dialect)
        self._plan = plan
        self._seconds = seconds
        self._table = table_node(plan.table, database.dialect)

    async def count(self) -> int:
        """It stops at a large table's size. A view may be dear to compute, so there it stops at a sample's."""
        return await self._count(self._table, SAMPLE_ROWS + 1 if self._plan.table.is_view else LARGE_ROWS)

    def first(self, rows: int) -> _Query:
        return lambda cells: exp.select(*cells).from_(self._table).limit(rows)

    async def sample(self, rows: int) -> _Query:
        """About SAMPLE_ROWS of a table of `rows` or more, from all over it where the engine can find them unscanned."""
        if rows > SAMPLE_ROWS and not self._plan.table.is_view:
            with suppress(QueryError):  # a foreign table has no pages, and some tables have no row id
                if self._dialect.sample_clause:
                    return await self._pages(rows)
                if key := self._key():
                    return await self._slices(key)
        return self.first(SAMPLE_ROWS)

    async def cells(self, query: _Query, columns: Sequence[Column]) -> list[Counter[Any]]:
        """How often each cell occurs, for each column. No cap on bytes applies, since it would tie one to another."""
        tallies: list[Counter[Any]] = [Counter() for _ in columns]
        read = [exp.alias_(_cell(column, self._dialect), f"c{number}") for number, column in enumerate(columns)]
        sql = query(read).sql(self._dialect.name)
        batches = self._database.stream(sql, max_rows=2 * SAMPLE_ROWS, seconds=self._seconds, max_bytes=2**62)
        async with aclosing(batches):
            async for batch in batches:
                for tally, column, cells in zip(tallies, columns, zip(*batch.rows, strict=True), strict=False):
                    tally.update(cells if column.holds_text or column.holds_numbers else countable(cells))
        return tallies

    async def _pages(self, rows: int) -> _Query:
        if rows >= LARGE_ROWS and not self._dialect.sample_scans:
            for percent in (0.0001, 0.001, 0.01, 0.1, 1, 10):
                if (found := await self._count(self._sampled(percent), LARGE_ROWS)) >= SAMPLE_ROWS / 10:
                    break
            rows = max(round(100 * found / percent), LARGE_ROWS)
        # Rounded, so that a few new rows leave the sample as it is.
        table = self._sampled(float(f"{100 * SAMPLE_ROWS / rows:.1g}"))
        return lambda cells: exp.select(*cells).from_(table).limit(2 * SAMPLE_ROWS)

    def _sampled(self, percent: float) -> exp.Expr:
        clause = self._dialect.sample_clause.format(percent=f"{percent:f}")
        return exp.Var(this=f"{self._table.sql(self._dialect.name)} {clause}")

    def _key(self) -> exp.Column | None:
        """A number by which the engine finds rows. The choice of rows must not depend on what a reader cannot read."""
        table, row_id = self._plan.table, self._dialect.row_locator
        key = table.column(table.primary_key[0]) if table.primary_key else None
        if key and key.holds_numbers and key.name not in self._plan.common:
            return None  # in SQLite it is the row id too
        if row_id and not table.columns_like(row_id):
            return exp.column(row_id)
        return exp.column(key.name, quoted=True) if key and key.holds_numbers else None

    async def _slices(self, key: exp.Column) -> _Query:
        keys = exp.select(key).from_(self._table)
        low, high = [await self._number(keys.select(end(this=key.copy()), append=False)) for end in (exp.Min, exp.Max)]
        bounds = [low + (high + 1 - low) * step // _SLICES for step in range(_SLICES + 1)]

        def query(cells: Sequence[exp.Expr]) -> exp.Query:
            ranges = (key.between(bounds[step], bounds[step + 1] - 1) for step in range(_SLICES))
            rows = (
                exp.select(*cells).from_(self._table).order_by(key.sql(self._dialect.name), dialect=self._dialect.name)
            )
            slices = (rows.where(within).limit(SAMPLE_ROWS // _SLICES).subquery("slice") for within in ranges)
            return exp.union(*(exp.select("*").from_(part) for part in slices), distinct=False)

        return query

    async def _count(self, source: exp.Expr, most: int) -> int:
        one: exp.Expr = exp.convert(1)
        if self._dialect.sample_scans:  # with no column to read, a connector may scan to the end before the LIMIT acts
            one = exp.column(min(self._plan.columns), quoted=True).is_(exp.null())
        rows = exp.select(exp.alias_(one, "one")).from_(source).limit(most).subquery("counted")
        return await self._number(exp.select("COUNT(one)").from_(rows))

    async def _number(self, query: exp.Select) -> int:
        [(number,)] = (await self._database.run(query.sql(self._dialect.name), max_rows=1, seconds=self._seconds)).rows
        if number is None or isinstance(number, str | bytes):
            raise QueryError("The table's key holds no numbers.")
        return int(number)


def is_opaque(column: Column) -> bool:
    """Only whether its cells are NULL is read."""
    kind = column.stored_type
    if array := _ARRAY.fullmatch(kind):
        return not (column.labels or Column("", array[1] or array[3]).holds_text)
    return not (column.labels or column.holds_text or _AS_STORED.match(kind)) and bool(_OPAQUE.search(kind))


def _cell(column: Column, dialect: Dialect) -> exp.Expr:
    """Texts are cut in the database, so that a column of documents costs no more than one of names."""
    cell: exp.Expr = exp.column(column.name, quoted=True)
    kind = column.stored_type
    if is_opaque(column):
        return exp.case().when(cell.is_(exp.null()).not_(), "1")
    if _ARRAY.fullmatch(kind):
        return exp.cast(cell, "ARRAY<TEXT>")
    if not kind or column.holds_numbers or (_AS_STORED.match(kind) and not column.labels):
        return cell
    if kind == "json" and dialect.json_as_text:
        cell = exp.Anonymous(this=dialect.json_as_text, expressions=[cell])
    text = exp.Cast(this=cell, to=exp.DataType.build("TEXT"))
    start = exp.Substring(this=text.copy(), start=exp.convert(1), length=exp.convert(1))
    length = exp.case().when(start.isin("{", "["), str(_DOCUMENT_CHARS)).else_(str(LABEL_CHARS + 1))
    return exp.Substring(this=text, start=exp.convert(1), length=length)
