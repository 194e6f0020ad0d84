"""A round trip's queries without their join conditions, which no wording says, and which take many tokens."""

from contextlib import suppress

import sqlglot
from sqlglot import exp


def without_joins(sql: str, dialect: str) -> str:
    """
    >>> without_joins("SELECT a.x FROM a JOIN b ON a.id = b.a_id WHERE b.y = 1", "sqlite")
    'SELECT a.x FROM a, b WHERE b.y = 1'
    """
    tree = sqlglot.parse_one(sql, dialect)
    for select in filter(_has_plain_joins, list(tree.find_all(exp.Select))):
        select.set("joins", [exp.Join(this=join.this) for join in select.args["joins"]])
    return tree.sql(dialect)


def with_joins_of(gold: str, sql: str, dialect: str) -> str:
    """Wherever `sql` reads the same tables together as `gold`, it joins them as `gold` does."""
    selects = sqlglot.parse_one(gold, dialect).find_all(exp.Select)
    joined = {_names(select): select for select in selects if _has_plain_joins(select)}
    with suppress(Exception):  # sqlglot raises more than its own errors on what a model writes
        tree = sqlglot.parse_one(sql, dialect)
        for select in list(tree.find_all(exp.Select)):
            if known := joined.get(_names(select)):
                tables = {source.alias.casefold(): source.this for source in _sources(select) if source.alias}
                select.set("from_", known.args["from_"].copy())
                select.set("joins", [join.copy() for join in known.args["joins"]])
                for column in select.find_all(exp.Column):
                    if table := tables.get(column.table.casefold()):
                        column.set("table", table.copy())
        return tree.sql(dialect)
    return sql


def _has_plain_joins(select: exp.Select) -> bool:
    """Inner ones, of tables under their own names. An outer join is part of what a question means."""
    joins, sources = select.args.get("joins") or [], _sources(select)
    are_tables = all(isinstance(source, exp.Table) and not source.alias for source in sources)
    return bool(joins) and are_tables and not any(join.side for join in joins)


def _sources(select: exp.Select) -> list[exp.Expr]:
    return [clause.this for clause in [select.args.get("from_"), *(select.args.get("joins") or [])] if clause]


def _names(select: exp.Select) -> tuple[str, ...]:
    return tuple(sorted(source.name.casefold() for source in _sources(select)))
