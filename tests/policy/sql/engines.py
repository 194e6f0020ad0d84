"""The four engines behind one interface, each with a database of its own."""

import sqlite3
from collections import Counter
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from threading import Timer

import duckdb
import pytest

from policy import Catalog, Guard, Policy
from tests.servers import MariaDB, MySQL

DIALECTS = ("postgres", "mysql", "sqlite", "duckdb")
JUDGES = (*DIALECTS, "mysql8")  # "mysql" is MariaDB
PERMISSIONS = Path(__file__).parents[2] / "permissions"
SCHEMA = (PERMISSIONS / "schema.sql").read_text(encoding="utf-8")
POLICY = (PERMISSIONS / "policy.yaml").read_text(encoding="utf-8")

_users = count(1)


@dataclass(frozen=True)
class Result:
    labels: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()
    error: str | None = None
    is_refused: bool = False  # the error is the engine's own refusal of a privilege

    @property
    def unordered(self):
        return self.labels, Counter(self.rows), self.error


class Engine:
    def __init__(self, dialect, server=None):
        self.dialect, self._server = dialect, server
        self.flavor = {MariaDB: "mariadb", MySQL: "mysql"}.get(type(server))
        self.database = server.create_database().rpartition("/")[2] if server else None
        self._connections = [self._connect()]
        self._admin = self._connections[0]

    def _connect(self, user=None):
        if self.dialect == "sqlite":
            return sqlite3.connect(":memory:", isolation_level=None)
        if self.dialect == "duckdb":
            return duckdb.connect(config={"threads": 1, "memory_limit": "500MB", "enable_external_access": False})
        if self.dialect == "postgres":
            import psycopg

            url = self._server.url(self.database).replace("+psycopg", "")
            return psycopg.connect(url, autocommit=True, prepare_threshold=None, options=f"-c role={user or 'none'}")
        import pymysql

        login = {"host": "127.0.0.1", "port": self._server.port, "user": user or "root", "database": self.database}
        return pymysql.connect(**login, autocommit=True, client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS)

    def sibling(self):
        """Another, empty database on the same engine."""
        return Engine(self.dialect, self._server)

    def native(self, sql):
        """SQL that quotes names with double quotes, in this engine's spelling."""
        return sql.replace('"', "`") if self.dialect == "mysql" else sql

    def execute(self, script):
        if self.dialect == "sqlite":
            self._admin.executescript(script)
        elif self.dialect == "mysql":
            cursor = self._admin.cursor()
            cursor.execute(self.native(script))
            while cursor.nextset():
                pass
        else:
            self._admin.execute(script)

    def guard(self, policy, ddl=SCHEMA):
        schema = self.database if self.dialect == "mysql" else None
        return Guard(Catalog.from_ddl(self.native(ddl), self.dialect, schema, self.flavor), Policy.from_yaml(policy))

    def user(self, grants):
        """A connection of a new account, with SELECT on these columns of these tables, and the account's name."""
        name = f"reader_{next(_users)}"
        script = [f"CREATE USER {name}"]
        if self.dialect == "mysql":  # it lets nobody enter a database in which they have no right
            script += ["CREATE TABLE IF NOT EXISTS entrance (n INTEGER)", f"GRANT SELECT ON entrance TO {name}"]
        for table, columns in grants.items():
            listed = ", ".join(f'"{column}"' for column in columns)
            script.append(f'GRANT SELECT ({listed}) ON "{table}" TO {name}')
        self.execute(";".join(script))
        self._connections.append(self._connect(name))
        return self._connections[-1], name

    def disconnect(self, connection):
        self._connections.remove(connection)
        connection.close()

    def run(self, sql, connection=None):
        connection = connection or self._admin
        cursor = connection if self.dialect == "duckdb" else connection.cursor()
        try:
            cursor.execute(sql)
            return Result(tuple(column[0] for column in cursor.description), tuple(map(repr, cursor.fetchall())))
        except Exception as error:
            is_refused = getattr(error, "sqlstate", None) == "42501" or error.args[:1] in ((1142,), (1143,))
            return Result(error=str(error), is_refused=is_refused)

    def run_briefly(self, sql):
        """For a statement that may never end. Past a second or so, the result is an error."""
        if self.dialect == "postgres":
            self._admin.execute("SET statement_timeout = 1000")
        if self.flavor == "mysql":
            self.execute("SET max_execution_time = 1000")
        if self.flavor == "mariadb":
            sql = f"SET STATEMENT max_statement_time = 1 FOR {sql}"
        if self._server:
            return self.run(sql)
        timer = Timer(1, self._admin.interrupt)
        timer.start()
        try:
            return self.run(sql)
        finally:
            timer.cancel()
            timer.join()

    def close(self):
        for connection in self._connections:
            connection.close()
        if self.dialect == "mysql":
            self._server.drop_database(self.database)


def expect_none(errors):
    if errors := list(filter(None, errors)):
        pytest.fail(f"{len(errors)} errors:\n" + "\n".join(errors[:200]), pytrace=False)
