"""The report of each evolution run, kept in the store so that the console on any replica can show it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from sqlalchemy import delete, select

from assistant.errors import BadRequest, NotFound
from assistant.state import tables
from assistant.state.store import Store

KEPT = 30
"""Runs of each database."""
MAX_CHARS = 16 << 20

_table = tables.evolution_reports


@dataclass(frozen=True)
class Report:
    database: str
    run: str
    summary: str
    """A sentence of plain text: what came of the run."""
    release: str = ""
    """The release that the run offered, if any."""
    time: datetime = field(default_factory=lambda: datetime.now(UTC))


class ReportStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, report: Report, html: str) -> None:
        """Replaces the run's earlier report. The page must hold its own styles and images, and need no script."""
        if len(html) > MAX_CHARS:
            raise BadRequest(f"A report may have {MAX_CHARS:,} characters, and this has {len(html):,}. Shorten it.")
        values = vars(report) | {"html": html}
        row = self._store.upsert(_table).values(values)
        its_own = _table.c.database == report.database
        newest = select(_table.c.run).where(its_own).order_by(_table.c.time.desc()).limit(KEPT)
        with self._store.write() as connection:
            connection.execute(row.on_conflict_do_update(index_elements=["database", "run"], set_=values))
            connection.execute(delete(_table).where(its_own, _table.c.run.not_in(newest)))

    def of(self, database: str) -> list[Report]:
        """Newest first."""
        query = select(*(column for column in _table.c if column.name != "html")).where(_table.c.database == database)
        with self._store.read() as connection:
            return [Report(**row) for row in connection.execute(query.order_by(_table.c.time.desc())).mappings()]

    def html(self, database: str, run: str) -> str:
        with self._store.read() as connection:
            html: str | None = connection.scalar(select(_table.c.html).filter_by(database=database, run=run))
        if html is None:
            raise NotFound(f"{database} has no report of the run {run[:64]!r}. Only the last {KEPT} are kept.")
        return html
