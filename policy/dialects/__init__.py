"""The SQL of each engine, a file for each. `dialect.py` lists what such a file may say."""

from policy.dialects.dialect import Dialect, ValueKind
from policy.dialects.duckdb import DUCKDB
from policy.dialects.mysql import MYSQL
from policy.dialects.postgres import POSTGRES
from policy.dialects.sqlite import SQLITE
from policy.dialects.trino import TRINO
from policy.errors import PolicyError
from policy.nearest import suggestion

__all__ = ["DIALECTS", "Dialect", "ValueKind", "dialect_named"]

DIALECTS = {dialect.name: dialect for dialect in (POSTGRES, MYSQL, SQLITE, DUCKDB, TRINO)}


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        hint = suggestion(name, DIALECTS)
        raise PolicyError(f"unknown dialect {name!r}. The dialects are {', '.join(DIALECTS)}.{hint}")
    return DIALECTS[name]
