"""Connections to the state store, on SQLite or PostgreSQL."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, Executable, Table, create_engine, event, exc, make_url

from assistant.databases.urls import server_of
from assistant.errors import SetupError, Unavailable
from assistant.state import migrations

WAIT_SECONDS = 10
"""For a connection, a lock or a statement. After that the request fails; it does not hang."""

log = logging.getLogger(__name__)


class Store:
    def __init__(self, url: str) -> None:
        address = _parse(url)
        self.is_sqlite = address.get_backend_name() == "sqlite"
        shown = address.set(query={}).render_as_string()
        try:
            self._engine = _open_sqlite(address) if self.is_sqlite else _open_postgres(address)
            with self._engine.connect() as connection:
                current = migrations.is_current(connection)
            if not current:
                with self._engine.begin() as connection:
                    self._lock(connection)
                    migrations.upgrade(connection)
        except (exc.DBAPIError, OSError) as error:
            raise Unavailable(f"Cannot open the state store {shown}: {_cause(error)}. Check `state`.") from None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except exc.IntegrityError:
            raise  # A lost race, which the writer explains.
        except (exc.DBAPIError, exc.TimeoutError) as error:
            # The cause names hosts and files, which are for the operator and not for every caller.
            log.error("The state store failed: %s", _cause(error))
            raise Unavailable("The state store cannot be reached or written. Try again shortly.") from None

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction, durable once the block ends."""
        with self.read() as connection, connection.begin():
            self._lock(connection)
            yield connection

    def upsert(self, table: Table) -> Any:
        """An INSERT that takes an ON CONFLICT clause. Importing both dialects would slow every command."""
        return import_module(f"sqlalchemy.dialects.{self._engine.dialect.name}").insert(table)

    def close(self) -> None:
        self._engine.dispose()

    def _lock(self, connection: Connection) -> None:
        # SQLite fails a transaction that reads and then finds another writer; one that locks first waits its turn.
        if self.is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")


def changes(connection: Connection, statement: Executable) -> bool:
    """Runs a write, and says whether it changed a row. RETURNING would need SQLite 3.35, which RHEL 9 lacks."""
    return connection.execute(statement, execution_options={"preserve_rowcount": True}).rowcount > 0


def _parse(url: str) -> URL:
    try:
        address = make_url(url)
        if address.get_backend_name() in {"postgresql", "postgres"}:
            return server_of(url).set(drivername="postgresql+psycopg")
        if address.get_backend_name() == "sqlite" and address.database not in {None, "", ":memory:"}:
            return address.set(drivername="sqlite")
    except (exc.ArgumentError, ValueError):
        pass
    raise SetupError("`state` must be a SQLite file, as in sqlite:///.rolesql/state.db, or a postgresql:// URL.")


def _open_sqlite(address: URL) -> Engine:
    file = Path(address.database or "")
    file.parent.mkdir(parents=True, exist_ok=True)
    engine = create_engine(address, connect_args={"timeout": WAIT_SECONDS, "isolation_level": None})

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")

    # Changing the journal mode does not wait for other processes as a write does.
    with FileLock(f"{file}.lock", mode=0o600):
        if not file.exists():
            file.touch(mode=0o600)  # It holds every question asked.
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    return engine


def _open_postgres(address: URL) -> Engine:
    waits = {"connect_timeout": WAIT_SECONDS, "tcp_user_timeout": WAIT_SECONDS * 1000, "keepalives_idle": WAIT_SECONDS}
    arguments = {name: value for name, value in waits.items() if name not in address.query}
    try:
        engine = create_engine(
            address,
            pool_pre_ping=True,
            pool_timeout=WAIT_SECONDS,
            client_encoding="utf8",
            isolation_level="READ COMMITTED",  # under a stricter default, whoever waited for a lock reads stale rows
            connect_args=arguments,
        )
    except ImportError:
        raise SetupError(
            "A state store on PostgreSQL needs its driver. Run `pip install '.[postgres]'` in rolesql's source folder."
        ) from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(f"SET statement_timeout = '{WAIT_SECONDS}s'")
        connection.execute("SET DateStyle = ISO")  # psycopg reads a time with its zone in no other style
        # Any other setting is durable already, and may be stricter than this one.
        connection.execute(
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        )
        connection.commit()

    return engine


def _cause(error: Exception) -> str:
    """The driver's first line, without SQLAlchemy's copy of the statement and its values."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]
