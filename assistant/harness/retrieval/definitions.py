"""Metrics and usual filters as SQL: whole queries for the guard to check, and text for a prompt."""

from contextlib import suppress
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import TokenError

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


@lru_cache(4096)
def without_comments(sql: str, dialect: str) -> str:
    """Otherwise as it was written. Empty if it cannot be read."""
    try:
        tokens = sqlglot.tokenize(sql, dialect)
    except TokenError:
        return ""
    ends = [-1, *(token.end for token in tokens)]
    pieces = (
        " " * (token.start > end + 1) + sql[token.start : token.end + 1]
        for end, token in zip(ends, tokens, strict=False)
    )
    return "".join(pieces).strip()
