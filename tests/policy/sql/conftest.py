import os
from contextlib import closing

import pytest

from tests.policy.sql.engines import DIALECTS, SCHEMA, Engine

# `make test-mysql` gives every test of the dialect to MySQL itself.
_SERVERS = {"postgres": "postgres", "mysql": os.environ.get("ROLESQL_MYSQL_SERVER", "mariadb"), "mysql8": "mysql8"}


def _open(request):
    name = request.param
    server = request.getfixturevalue(_SERVERS[name]) if name in _SERVERS else None
    return closing(Engine("mysql" if name == "mysql8" else name, server))


@pytest.fixture(params=DIALECTS)
def engine(request):
    """An empty database."""
    with _open(request) as engine:
        yield engine


@pytest.fixture(params=DIALECTS, scope="module")
def company(request):
    """The database of tests/permissions, which no test may change."""
    with _open(request) as engine:
        engine.execute(SCHEMA)
        yield engine
