import logging
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import duckdb
import pytest

from assistant.databases import Database, open_database
from tests.servers import Server

DIALECTS = ["sqlite", "duckdb", "postgres", "mysql"]
_SERVERS = {"postgres": "postgres", "mysql": "mariadb", "mysql8": "mysql8"}


def on(*dialects: str):
    return pytest.mark.parametrize("instance", dialects, indirect=True)


@dataclass
class DatabaseInstance:
    """An empty database, with an owner's way to change it."""

    url: str
    database: Database
    execute: Callable[[str], None]
    server: Server | None = None

    @property
    def dialect(self) -> str:
        return self.database.dialect

    async def rows(self, sql: str) -> list[tuple]:
        return (await self.database.run(sql, max_rows=10_000, seconds=60)).rows


@pytest.fixture(params=DIALECTS)
def instance(request, tmp_path, caplog):
    dialect, server, path = request.param, None, tmp_path / "shop.db"
    if dialect in _SERVERS:
        server = request.getfixturevalue(_SERVERS[dialect])
        url = request.getfixturevalue(f"{dialect}_url").replace("+psycopg", "").replace("+pymysql", "")
    else:
        url = f"{dialect}:///{path}"

    def execute(script: str) -> None:
        if server:
            server.execute(script, url.rpartition("/")[2])
        elif dialect == "sqlite":
            with closing(sqlite3.connect(path)) as connection:
                connection.executescript(f"PRAGMA synchronous = OFF; {script}")
        else:
            database._engine.close()  # rather than wait for it to let go of the file
            with closing(duckdb.connect(path)) as connection:
                connection.execute(script)

    with open_database(url) as database:
        execute("SELECT 1")
        yield DatabaseInstance(url, database, execute, server)
    assert not [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.WARNING]
