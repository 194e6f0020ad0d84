"""One database, whatever its engine."""

import asyncio
import re
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import Any, Self

from assistant.databases.engines import CONNECT_SECONDS, CONNECTIONS, Engine, open_engine
from assistant.databases.errors import DatabaseUnavailable, QueryError
from assistant.databases.introspection.listing import SchemaListing, build_catalog
from assistant.databases.query import RunningQuery
from assistant.databases.rows import Row, Rows
from policy.catalog import Catalog

_MAX_BYTES = 64 << 20
_CLOSED = "The connection to the database has been closed. Try again."


def open_database(url: str, *, time_zone: str = "UTC") -> "Database":
    """Check the URL and its driver. Connections are made when needed, and again after they are lost."""
    return Database(open_engine(url, time_zone), time_zone)


class Database:
    """Runs SQL that the guard has printed; it checks no permissions itself.

    A failed query raises QueryError, whose message is safe to show to any caller. A database that cannot be reached
    raises Unavailable. Cancelling the task that waits for a query stops the engine's work on it.
    """

    def __init__(self, engine: Engine[Any], time_zone: str) -> None:
        self.dialect = engine.dialect
        self.time_zone = time_zone
        self._engine = engine
        self._workers = ThreadPoolExecutor(CONNECTIONS, thread_name_prefix="rolesql-query")
        # Pings have a thread of their own: a busy database is not a dead one.
        self._pinger = ThreadPoolExecutor(1, thread_name_prefix="rolesql-ping")
        self._queries: dict[RunningQuery, None] = {}
        self._known: tuple[SchemaListing, Catalog] | None = None
        self._change_token: object = None  # the engine's, from before the catalog was read

    def catalog(self) -> Catalog:
        """Read the schema as it is now. This blocks. While nothing changes, it returns the same object."""
        change_token = self._engine.change_token()
        if self._known and change_token is not None and change_token == self._change_token:
            return self._known[1]
        try:
            with self._engine.connect() as connection:
                listing = self._engine.listing(connection)
        except QueryError as error:  # no caller's query caused it
            raise self._engine.unavailable(f"its schema cannot be read. {error}") from None
        if self._known is None or self._known[0] != listing:
            self._known = listing, build_catalog(self.dialect, listing)
        self._change_token = change_token
        return self._known[1]

    async def run(self, sql: str, *, max_rows: int, seconds: float, max_bytes: int = _MAX_BYTES) -> Rows:
        rows: list[Row] = []
        async with aclosing(self.stream(sql, max_rows=max_rows, seconds=seconds, max_bytes=max_bytes)) as batches:
            async for batch in batches:
                rows += batch.rows
        return Rows(batch.columns, rows, batch.truncated)

    def stream(
        self, sql: str, *, max_rows: int, seconds: float, max_bytes: int = _MAX_BYTES
    ) -> AsyncGenerator[Rows, None]:
        """At least one batch; the last says whether the result was truncated. A slow reader uses up `seconds` too."""
        return self._batches(self._workers, sql, max_rows, max_bytes, seconds)

    async def ping(self) -> None:
        """Raise Unavailable unless the database answers."""
        if self._change_token is not None and self._change_token == await asyncio.to_thread(self._engine.change_token):
            return
        try:
            async with asyncio.timeout(3 * CONNECT_SECONDS):  # an earlier ping may still hold the thread
                async for _ in self._batches(self._pinger, "SELECT 1", 1, _MAX_BYTES, CONNECT_SECONDS):
                    pass
        except (QueryError, TimeoutError):
            raise self._engine.unavailable("it does not answer a trivial query") from None

    def close(self) -> None:
        """Stop the running queries, and let go of the connections."""
        self._workers.shutdown(wait=False)
        self._pinger.shutdown(wait=False)
        for query in reversed(list(self._queries)):  # the newest first, or they would take over the freed threads
            query.stop(DatabaseUnavailable(_CLOSED))
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _batches(
        self, workers: ThreadPoolExecutor, sql: str, max_rows: int, max_bytes: int, seconds: float
    ) -> AsyncGenerator[Rows, None]:
        # PostgreSQL's client library would end the statement at a NUL, and run the part before it.
        if re.search("[\0\ud800-\udfff]", sql):
            raise QueryError("The query holds a NUL or half a Unicode character. Remove it.")
        query = RunningQuery(self._engine, sql, max_rows, max_bytes, seconds)
        try:
            workers.submit(query.work)
        except RuntimeError:
            raise DatabaseUnavailable(_CLOSED) from None
        self._queries[query] = None
        try:
            last = False
            while not last:
                batch, last = await query.next()
                yield batch
        finally:
            del self._queries[query]
            query.stop()
