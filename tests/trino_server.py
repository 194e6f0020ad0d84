"""A private Trino on loopback, run from the copy that `make test-trino` installs."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from tests.servers import free_port

_INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rolesql-ci/trino"
HOME = _INSTALLED / "opt/trino-server"
# The quick compiler alone starts sooner. It comes with a small cache for code, which Trino's generated classes fill.
_JAVA = "-Xms1g -Xmx1500m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=300m"
_CATALOGS = {
    "tpch": {"connector.name": "tpch", "tpch.column-naming": "STANDARD", "tpch.double-type-mapping": "DECIMAL"},
    "memory": {"connector.name": "memory"},
    "archive": {"connector.name": "memory"},
    "warehouse": {"connector.name": "postgresql", "connection-url": "{jdbc_url}", "connection-user": "postgres"},
    "lake": {
        "connector.name": "iceberg",
        "iceberg.catalog.type": "TESTING_FILE_METASTORE",
        "hive.metastore.catalog.dir": "file://{folder}/lake",
    },
}
_EVERYTHING = {"user": "admin", "privileges": ["SELECT", "INSERT", "DELETE", "UPDATE", "OWNERSHIP", "GRANT_SELECT"]}
_REFRESH_SECONDS = 0.5


class Trino:
    """Use as a context manager. `admin` may do anything, and any other user what `user` has granted."""

    def __init__(self, postgres_url):
        if not HOME.is_dir():
            pytest.skip("Trino is not installed: run `make test-trino`")
        self.port = free_port()
        self._jdbc_url = f"jdbc:postgresql://{postgres_url.partition('@')[2]}"
        self._numbers = count(1)
        self._process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="rolesql-trino-"))
        try:
            self._configure()
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.send_signal(signal.SIGKILL)
            self._process.wait()
        shutil.rmtree(self.folder)

    def url(self, path, user="admin"):
        return f"trino://{user}@127.0.0.1:{self.port}/{path}"

    def connect(self, user="admin", catalog="memory", schema="default", session=None):
        import trino

        login = {"user": user, "catalog": catalog, "schema": schema, "session_properties": session}
        return trino.dbapi.connect("127.0.0.1", self.port, **login, timezone="UTC", max_attempts=1, request_timeout=120)

    def execute(self, script, **login):
        """The rows of the last statement."""
        with closing(self.connect(**login)) as connection:
            return [connection.cursor().execute(sql).fetchall() for sql in script.split(";") if sql.strip()][-1]

    def create_schema(self, catalog="memory"):
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE SCHEMA {catalog}.{name}")
        return name

    def user(self, tables):
        """A new user under these table rules of Trino's file-based access control. Earlier ones lose their rights."""
        name = f"reader_{next(self._numbers)}"
        self._write_rules([{"user": name, "privileges": ["SELECT"]} | rule for rule in tables])
        time.sleep(_REFRESH_SECONDS)
        return name

    def _write_rules(self, tables):
        draft = self.folder / "rules.draft"
        draft.write_text(json.dumps({"tables": [_EVERYTHING, *tables], "functions": [{"privileges": ["EXECUTE"]}]}))
        draft.replace(self.folder / "rules.json")

    def _configure(self):
        files = {f"catalog/{name}": settings for name, settings in _CATALOGS.items()}
        files["config"] = {
            "node.environment": "test",
            "node.internal-address": "127.0.0.1",
            "node.bind-ip": "127.0.0.1",
            "http-server.http.port": self.port,
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://127.0.0.1:{self.port}",
            "plugin.dir": "{folder}/plugin",
            "query.max-history": 20,
            "query.min-expire-age": "5s",
            "task.concurrency": 1,
        }
        files["access-control"] = {
            "access-control.name": "file",
            "security.config-file": "{folder}/rules.json",
            "security.refresh-period": f"{_REFRESH_SECONDS}s",
        }
        (self.folder / "etc/catalog").mkdir(parents=True)
        for name, settings in files.items():
            text = "".join(f"{key}={value}\n" for key, value in settings.items())
            (self.folder / f"etc/{name}.properties").write_text(
                text.format(folder=self.folder, jdbc_url=self._jdbc_url)
            )
        (self.folder / "plugin").mkdir()
        for connector in {settings["connector.name"] for settings in _CATALOGS.values()}:
            (self.folder / "plugin" / connector).symlink_to(HOME / "plugin" / connector)
        self._write_rules([])

    def _start(self):
        log = self.folder / "log"
        main = ["-Dconfig=etc/config.properties", "-cp", f"{HOME}/lib/*", "io.trino.server.TrinoServer"]
        with log.open("wb") as output:
            command = [_INSTALLED / "bin/java", *_JAVA.split(), "-Djdk.attach.allowAttachSelf=true", *main]
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)
        deadline = time.monotonic() + 300
        while True:
            try:
                return self.execute("SELECT count(*) FROM tpch.tiny.region")
            except Exception as error:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(log.read_text()[-5000:]) from error
                time.sleep(0.5)
