"""Reads a database, one table after another, and writes its profile."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from assistant.databases import Database, DatabaseUnavailable, QueryError, QueryTimeout, Rows
from assistant.profile.joins import measure_joins
from assistant.profile.plan import ProfilePlan, TablePlan
from assistant.profile.sampling import SAMPLE_ROWS, TableReader, is_opaque
from assistant.profile.store import Facts, Profile, ProfileWriter, write_profile
from assistant.profile.tally import summarize
from assistant.profile.types import TableProfile, definition_of
from policy import Column

SECONDS = 20.0

_COLUMNS_PER_QUERY = 24  # bounds the memory that a wide table takes
_FEW_ROWS = 1000

Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
"""Given what is counted and how many there are, it provides the function to call after each."""

T = TypeVar("T")


def no_progress(what: str, total: int) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


async def collect(
    database: Database,
    plan: ProfilePlan,
    path: Path,
    *,
    source: str = "",
    seconds: float = SECONDS,
    progress: Progress = no_progress,
) -> Profile:
    """`seconds` is for each query. A table that fails is left out; if the database does, the earlier file stays.

    It keeps the event loop busy, so a server runs it in a process of its own.
    """

    async def run(sql: str, max_rows: int) -> Rows:
        return await _unless_down(database, database.run(sql, max_rows=max_rows, seconds=seconds))

    facts = Facts(source, plan=plan.digest, aliases=list(plan.aliases.items()))
    facts.definitions = [(table.key, definition_of(table)) for table in plan.catalog.tables]
    with write_profile(path, facts) as writer, progress("tables", len(plan.tables)) as advance:
        for key, table in plan.tables.items():
            try:
                await _collect_table(database, table, writer, seconds)
            except QueryError as error:
                facts.errors.append((key, str(error)))
            advance()
        facts.joins = await measure_joins(plan.catalog, run, plan.reads)
    return Profile.load(path)


async def _collect_table(database: Database, plan: TablePlan, writer: ProfileWriter, seconds: float) -> None:
    reader, key, guarded = TableReader(database, plan, seconds), plan.table.key, partial(_unless_down, database)
    rows = await guarded(reader.count())
    writer.facts.tables.append((key, TableProfile(rows, complete=rows <= SAMPLE_ROWS)))
    query = await guarded(reader.sample(rows))

    def add(columns: Sequence[Column], tallies: list[Counter[Any]], complete: bool) -> None:
        for column, cells in zip(columns, tallies, strict=True):
            found, labels = summarize(cells, complete=complete)
            if is_opaque(column) and found.distinct:
                found = replace(found, kind="other", distinct=0, unique=False, values=(), range=None)
            writer.add_column((key, column.name), found, labels)

    wanted = [column for column in plan.table.columns if column.name in plan.columns]
    pending = [wanted[start : start + _COLUMNS_PER_QUERY] for start in range(0, len(wanted), _COLUMNS_PER_QUERY)]
    while pending:
        columns = pending.pop(0)
        try:
            add(columns, await guarded(reader.cells(query, columns)), rows <= SAMPLE_ROWS)
        except QueryTimeout:
            add(columns, await guarded(reader.cells(reader.first(_FEW_ROWS), columns)), rows <= _FEW_ROWS)
        except QueryError as error:
            # One cell that cannot be read must not cost the other columns, whose readers may not read that one.
            if len(columns) > 1:
                pending[:0] = [[column] for column in columns]
            else:
                writer.facts.errors.append((key, f"Column {columns[0].name}: {error}"))


async def _unless_down(database: Database, work: Awaitable[T]) -> T:
    """A lock on one table looks like an outage, and is only that table's error."""
    try:
        return await work
    except DatabaseUnavailable:
        await database.ping()
        raise QueryError("The query lost its connection, or gave way to a lock.") from None
