"""Metrics and usual filters as whole queries, for the guard to check."""

from contextlib import suppress
from functools import lru_cache

import sqlglot
from sqlglot import exp

from assistant.harness.notes import Metric
from policy import Table
from policy.sql.table_nodes import table_node


@lru_cache(4096)
def metric_query(metric: Metric, dialect: str) -> str:
    """An expression is selected from the tables that it names, with no regard to how they join."""
    with suppress(Exception):  # the guard says what is wrong with it
        tree = sqlglot.parse_one(metric.sql, dialect)
        if not isinstance(tree, exp.Query):
            columns = (column for column in tree.find_all(exp.Column) if column.table and not column.parent_select)
            tables = {".".join(part.sql(dialect) for part in column.parts[:-1]) for column in columns}
            return f"SELECT {metric.sql}\n" + (f"FROM {', '.join(sorted(tables))}" if tables else "")
    return metric.sql


def filter_query(table: Table, condition: str, dialect: str) -> str:
    return f"SELECT COUNT(*) FROM {table_node(table, dialect).sql(dialect)} WHERE {condition}"
