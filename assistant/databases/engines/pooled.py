"""Engines whose connections SQLAlchemy makes, tests and pools.

Statements go to the driver's own cursor with no parameters, so that `:word` and `%` in them are only text.
"""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, cast

from sqlalchemy import URL, QueuePool, create_engine, event
from sqlalchemy.exc import SQLAlchemyError

from assistant.databases.engines import CONNECTIONS, Connection, Engine
from assistant.errors import RolesqlError, SetupError

_RECYCLE_SECONDS = 1800


class PooledEngine(Engine[Connection]):
    driver_error: ClassVar[type[Exception]]

    def __init__(self, url: URL, **options: Any) -> None:
        self.place = url.set(drivername=url.get_backend_name(), query={}).render_as_string(hide_password=True)
        self._discarded: set[Connection] = set()
        try:
            # The worker threads bound the connections. The pool itself must never make a cancellation wait.
            self._source = create_engine(
                url,
                poolclass=QueuePool,
                pool_size=CONNECTIONS,
                max_overflow=-1,
                pool_use_lifo=True,
                pool_pre_ping=True,
                pool_recycle=_RECYCLE_SECONDS,
                pool_reset_on_return=None,
                **options,
            )
        except (SQLAlchemyError, ValueError, TypeError):
            raise SetupError(f"An option in the URL of {self.place} is malformed. Check what follows the ?.") from None
        event.listen(self._source, "connect", lambda connection, _: self.prepare(connection))

    @abstractmethod
    def prepare(self, connection: Connection) -> None:
        """Set up a new connection."""

    @abstractmethod
    def translate(self, error: Any, connection: Connection) -> RolesqlError:
        """Our error for one that the driver raised on an open connection."""

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        try:
            pooled = self._source.raw_connection()
        except RolesqlError:
            raise
        except Exception as error:  # a driver fails on a URL's options with errors of any type
            raise self.unavailable(getattr(error, "orig", error)) from None
        connection = cast(Connection, pooled.driver_connection)
        try:
            yield connection
        except self.driver_error as error:
            raise self.translate(error, connection) from None
        finally:
            if self._reset(connection):
                pooled.close()
            else:
                pooled.invalidate()

    def lost(self) -> RolesqlError:
        return self.unavailable("the connection was lost", "Try again.")

    def contended(self) -> RolesqlError:
        return self.unavailable("the query gave way to a lock or to another transaction", "Try again.")

    def discard(self, connection: Connection) -> None:
        """Have a connection closed when it is given back, with whatever state it is in."""
        self._discarded.add(connection)

    def _reset(self, connection: Any) -> bool:
        if connection in self._discarded:
            self._discarded.remove(connection)
            return False
        try:
            connection.rollback()
        except self.driver_error:
            return False
        return True

    def close(self) -> None:
        self._source.dispose()
