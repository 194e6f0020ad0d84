"""Fixtures for what a fresh clone may lack: database servers and the public data sets."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.servers import MariaDB, MySQL, Postgres
from tests.trino_server import Trino

# Few tests need the embedding model, and those unset this.
os.environ["ROLESQL_EMBEDDING_MODEL"] = "none"


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    """The run's one PostgreSQL. A test that stops it must start it again."""
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb() -> Iterator[MariaDB]:
    """The run's one MariaDB. A test that stops it must start it again."""
    with MariaDB() as server:
        yield server


@pytest.fixture(scope="session")
def mysql8() -> Iterator[MySQL]:
    """The run's one MySQL. A test that stops it must start it again."""
    with MySQL() as server:
        yield server


@pytest.fixture(scope="session")
def trino(postgres: Postgres) -> Iterator[Trino]:
    """The run's one Trino, for tests with the marker of that name."""
    with Trino(postgres.create_database()) as server:
        yield server


@pytest.fixture
def postgres_url(postgres: Postgres) -> str:
    """A superuser's URL for a fresh, empty database."""
    return postgres.create_database()


@pytest.fixture
def mysql_url(mariadb: MariaDB) -> Iterator[str]:
    """A superuser's URL for an empty database on MariaDB. It is dropped, since a catalog spans the whole server."""
    url = mariadb.create_database()
    yield url
    mariadb.drop_database(url.rpartition("/")[2])


@pytest.fixture
def mysql8_url(mysql8: MySQL) -> Iterator[str]:
    """As `mysql_url`, on MySQL itself."""
    url = mysql8.create_database()
    yield url
    mysql8.drop_database(url.rpartition("/")[2])


@pytest.fixture(scope="session")
def data_dir() -> Path:
    folder = os.environ.get("ROLESQL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("ROLESQL_DATA does not name a folder with the public data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def adapter_dir(data_dir: Path) -> Path:
    folder = data_dir.parent / "checkpoints" / "smollm2-360m-spider"
    if not folder.is_dir():
        pytest.skip(f"there is no adapter at {folder}")
    return folder


def _forbid_skip(report: pytest.TestReport | pytest.CollectReport):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("ROLESQL_NO_SKIPS") == "1":
        report.outcome = "failed"
        report.longrepr = f"ROLESQL_NO_SKIPS forbids this. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
