"""Loads all that a worker may need, since it can open no file."""

import pkgutil
import sys
from collections.abc import Iterable
from importlib import import_module

import sqlglot
import sqlglot.optimizer

# What the listed modules import only when it is first used.
_LATE = (
    *("_strptime", "encodings.ascii", "encodings.latin_1", "encodings.unicode_escape"),
    *("sqlglot.serde", "sqlglot.lineage", "sqlglot.dialects.athena", "sqlglot.dialects.hive"),
)
_DIALECTS = ("postgres", "mysql", "sqlite", "duckdb", "trino")
# Python specializes code as it runs. Done here, that is not done again by every worker, on pages that it must copy.
_WARM_UP = "SELECT a.x, COUNT(*) FROM a JOIN b ON a.i = b.i WHERE b.y IN ('z') AND x > 1 GROUP BY 1 ORDER BY 2 LIMIT 1"
_WARM_UP_RUNS = 4


def load(modules: Iterable[str]) -> None:
    passes = (module.name for module in pkgutil.iter_modules(sqlglot.optimizer.__path__, "sqlglot.optimizer."))
    for name in (*modules, *_LATE, *passes):
        import_module(name)
    for dialect in _DIALECTS * _WARM_UP_RUNS:
        sqlglot.parse_one(_WARM_UP, dialect).sql(dialect)
    sys.meta_path.clear()
