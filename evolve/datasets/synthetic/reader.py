"""Runs queries through one role's guard."""

from functools import cache
from typing import Any

from assistant.databases import Database, QueryError
from policy import Clearance, Guard

MOST_ROWS = 1000

_SECONDS = 5

Row = tuple[Any, ...]


class GuardedReader:
    def __init__(self, guard: Guard, clearance: Clearance, database: Database) -> None:
        self.guard, self.clearance, self._database = guard, clearance, database
        self._remembered: dict[str, list[Row]] = {}
        self.whole_readers = cache(self._whole_readers)

    async def rows(self, sql: str) -> list[Row]:
        """Up to one more than MOST_ROWS. No rows if the query is refused, reads a mask or fails."""
        verdict = self.clearance.check(sql)
        if verdict.sql is None or verdict.masked:
            return []
        try:
            return list((await self._database.run(verdict.sql, max_rows=MOST_ROWS + 1, seconds=_SECONDS)).rows)
        except QueryError:
            return []

    async def remembered(self, sql: str) -> list[Row]:
        if sql not in self._remembered:
            self._remembered[sql] = await self.rows(sql)
        return self._remembered[sql]

    def _whole_readers(self, sql: str) -> frozenset[str]:
        """The reader's own roles, and those that may run this with no filter and no mask."""
        verdicts = {role: self.guard.check(sql, [role], self.clearance.attributes) for role in self.guard.policy.roles}
        whole = (
            role for role, verdict in verdicts.items() if verdict.allowed and not (verdict.filtered or verdict.masked)
        )
        return frozenset({*self.clearance.roles, *whole})
