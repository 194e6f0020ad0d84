"""Private PostgreSQL, MariaDB and MySQL servers, run from the installed binaries in a temporary folder."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import ClassVar, Self

import pytest

_NOT_ROOT = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
_CI_MYSQL = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rolesql-ci/mysql/bin"


def _program(name: str) -> str | None:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = (shutil.which(name, path=folder) for folder in (*debian, *os.get_exec_path(), "/usr/sbin", _CI_MYSQL))
    # MariaDB installs a link named mysqld.
    return next((path for path in found if path and (name, Path(path).resolve().name) != ("mysqld", "mariadbd")), None)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server(ABC):
    """Use as a context manager. `stop` and `start` keep the port and the data, as a real restart does."""

    programs: ClassVar[tuple[str, ...]]
    driver: ClassVar[str]
    stop_signal: ClassVar[signal.Signals]
    account: ClassVar[dict] = _NOT_ROOT  # PostgreSQL and MariaDB refuse to run as root

    def __init__(self) -> None:
        for name in self.programs:
            if not _program(name):
                pytest.skip(f"{name} is not installed")
        if not find_spec(self.driver):
            pytest.skip(f"{self.driver} is not installed")
        self.port = free_port()
        self._numbers = count(1)
        self._process: subprocess.Popen | None = None

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="rolesql-server-"))
        if self.account:
            os.chown(self.folder, self.account["user"], self.account["group"])
        try:
            if self._spawn(self._install_command()).wait():
                raise RuntimeError(self._log.read_text())
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        self._process = self._spawn(self._serve_command())
        deadline = time.monotonic() + 120
        while True:
            try:
                return self.execute("SELECT 1")
            except Exception as error:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(self._log.read_text()) from error
                time.sleep(0.1)

    def stop(self) -> None:
        if self._process:
            self._process.send_signal(self.stop_signal)
            self._process.wait()
            self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def create_database(self) -> str:
        """Make an empty database, and return a superuser's URL for it that SQLAlchemy takes as it is."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    @abstractmethod
    def url(self, database: str) -> str: ...

    @abstractmethod
    def execute(self, script: str, database: str | None = None) -> None:
        """Run statements as the superuser."""

    @abstractmethod
    def _install_command(self) -> list[str]: ...

    @abstractmethod
    def _serve_command(self) -> list[str]: ...

    @property
    def _log(self) -> Path:
        return self.folder / "log"

    def _spawn(self, command: list[str]) -> subprocess.Popen:
        with self._log.open("ab") as log:
            program = _program(command[0])
            return subprocess.Popen([program, *command[1:]], cwd=self.folder, stdout=log, stderr=log, **self.account)


class Postgres(Server):
    """Trusts `postgres`; any other login needs its password."""

    programs = ("initdb", "postgres")
    driver = "psycopg"
    stop_signal = signal.SIGINT

    def url(self, database: str) -> str:
        return f"postgresql+psycopg://postgres@127.0.0.1:{self.port}/{database}"

    def execute(self, script: str, database: str | None = None) -> None:
        import psycopg

        with psycopg.connect(self.url(database or "postgres").replace("+psycopg", ""), autocommit=True) as connection:
            connection.execute(script)

    def _install_command(self) -> list[str]:
        return ["initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]

    def _serve_command(self) -> list[str]:
        rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (self.folder / "data/pg_hba.conf").write_text(rules)
        settings = ["--unix_socket_directories=", "--jit=off", "--autovacuum=off", "--max_locks_per_transaction=256"]
        settings.append("--shared_preload_libraries=pg_stat_statements")
        return ["postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-F", *settings]


class MySQLFamily(Server):
    driver = "pymysql"
    stop_signal = signal.SIGTERM

    def url(self, database: str) -> str:
        return f"mysql+pymysql://root@127.0.0.1:{self.port}/{database}"

    def drop_database(self, name: str) -> None:
        import pymysql

        # A connection that a test left in a transaction would make the drop wait.
        with self._connect() as connection:
            cursor = connection.cursor()
            cursor.execute("SELECT id FROM information_schema.processlist WHERE db = %s", [name])
            for (other,) in cursor.fetchall():
                with suppress(pymysql.Error):
                    cursor.execute(f"KILL {other}")
            cursor.execute("SET foreign_key_checks = 0, lock_wait_timeout = 10")
            cursor.execute(f"DROP DATABASE IF EXISTS {name}")

    def execute(self, script: str, database: str | None = None) -> None:
        with self._connect(database) as connection:
            cursor = connection.cursor()
            cursor.execute(script)
            while cursor.nextset():
                pass

    def _connect(self, database: str | None = None):
        import pymysql

        login = {"host": "127.0.0.1", "port": self.port, "user": "root", "database": database}
        return pymysql.connect(**login, autocommit=True, client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS)

    def _options(self) -> list[str]:
        return [
            "--no-defaults",
            f"--datadir={self.folder}/data",
            f"--tmpdir={self.folder}",
            "--innodb-buffer-pool-size=32M",
            "--innodb-flush-log-at-trx-commit=0",
            "--innodb-file-per-table=0",
        ]

    def _network(self) -> list[str]:
        return ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]


class MariaDB(MySQLFamily):
    programs = ("mariadb-install-db", "mariadbd")

    def _options(self) -> list[str]:
        return [*super()._options(), "--innodb-log-file-size=8M", "--debug-no-sync"]

    def _install_command(self) -> list[str]:
        return ["mariadb-install-db", *self._options(), "--auth-root-authentication-method=normal", "--skip-test-db"]

    def _serve_command(self) -> list[str]:
        return ["mariadbd", *self._options(), *self._network(), "--skip-name-resolve", "--character-set-server=utf8mb4"]


class MySQL(MySQLFamily):
    """MySQL itself, with no time zone tables."""

    programs = ("mysqld",)
    account: ClassVar[dict] = {}  # it may be installed in a home folder that no other account can enter

    def _options(self) -> list[str]:
        quick = ["--innodb-redo-log-capacity=8M", "--innodb-doublewrite=OFF", "--innodb-flush-method=nosync"]
        return [*super()._options(), *quick, "--skip-log-bin", f"--user={getpass.getuser()}"]

    def _install_command(self) -> list[str]:
        return ["mysqld", *self._options(), "--initialize-insecure"]

    def _serve_command(self) -> list[str]:
        return ["mysqld", *self._options(), *self._network(), "--mysqlx=OFF", "--performance-schema=OFF"]
