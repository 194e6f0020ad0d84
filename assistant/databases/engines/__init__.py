"""The blocking side of each kind of database. A driver is imported only when its kind is opened."""

import stat
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from assistant.databases.errors import DatabaseUnavailable
from assistant.databases.introspection.listing import SchemaListing
from assistant.databases.rows import Row
from assistant.databases.urls import kind_of
from assistant.errors import SetupError

CONNECTIONS = 16
CONNECT_SECONDS = 5
CATALOG_SECONDS = 60
# A row is refused before it is read, since the caps on a result count only what has arrived.
MAX_ROW_BYTES = 16 << 20
# A server also keeps the time limit itself, a little later than we do, in case this process dies.
SERVER_GRACE_SECONDS = 2

UNKNOWN_ZONE = "Give the server its time zone data, or choose another `time_zone`."

Connection = TypeVar("Connection")


class Engine(ABC, Generic[Connection]):
    dialect: ClassVar[str]
    advice: ClassVar[str] = "Check the URL, and that the database is running."
    place: str  # for messages: never with a password

    @abstractmethod
    def connect(self) -> AbstractContextManager[Connection]:
        """Lend a working connection. The driver's errors leave the block as QueryError or Unavailable."""

    @abstractmethod
    def select(self, connection: Connection, sql: str, seconds: float) -> Generator[Row, None, None]:
        """Yield the column labels, then each row as it is asked for. Closing the generator ends the query."""

    @abstractmethod
    def interrupt(self, connection: Connection) -> None:
        """Make a running `select` fail. Called from another thread."""

    @abstractmethod
    def listing(self, connection: Connection) -> SchemaListing: ...

    @abstractmethod
    def close(self) -> None: ...

    def change_token(self) -> object:
        """Where looking has a cost for others: a value that stays equal while there is nothing new to see."""
        return None

    def unavailable(self, cause: object, advice: str | None = None) -> DatabaseUnavailable:
        first_line = str(cause).strip().partition("\n")[0].rstrip(".")
        return DatabaseUnavailable(f"Cannot use the database at {self.place}: {first_line}. {advice or self.advice}")


def open_engine(url: str, time_zone: str) -> Engine[Any]:
    kind = kind_of(url)
    dialect = kind.dialect
    try:
        module = import_module(f"{__name__}.{dialect}")
    except ImportError as error:
        if kind.is_file:  # its driver is no extra
            raise
        raise SetupError(
            f"The driver for {dialect} is missing. Run `pip install '.[{dialect}]'` in rolesql's source folder."
        ) from error
    engine: Engine[Any] = getattr(module, kind.engine)(url, time_zone)
    return engine


def file_identity(path: Path) -> tuple[int, int, int]:
    """Changes when the file is replaced or rewritten, which an open connection would not notice."""
    try:
        status = path.stat()
    except OSError as error:
        raise DatabaseUnavailable(
            f"Cannot use the database at {path}: {error.strerror}. Check the path in the URL."
        ) from None
    if not stat.S_ISREG(status.st_mode):
        raise DatabaseUnavailable(f"Cannot use the database at {path}: it is not a file. Check the path in the URL.")
    return status.st_dev, status.st_ino, status.st_mtime_ns
