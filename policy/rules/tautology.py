"""Finds a row filter that compares a column with itself, and so passes rows that it was written to keep back.

SQL accepts one without complaint. It comes of a forgotten colon (`country = country`), or of a name in a subquery that
found the wrong table: `id IN (SELECT id FROM teams)` passes every row once `teams.id` has been renamed.
"""

from collections.abc import Iterator

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from policy.sql.fragments import SqlFragment

_REFLEXIVE = (exp.EQ, exp.NullSafeEQ, exp.Is, exp.GTE, exp.LTE, exp.Like, exp.ILike, exp.In)


def compared_with_itself(rows: SqlFragment) -> str | None:
    """The name of such a column. In resolved SQL each occurrence of a table has its own alias, so text decides."""
    dialect = rows.catalog.dialect
    # These equal no other attribute and no likely literal.
    stand_ins = {name: number for number, name in enumerate(rows.attributes, 10**17 + 1)}
    try:
        tree = sqlglot.parse_one(rows.bind_as_given(stand_ins).sql(dialect), dialect)
    except (SqlglotError, RecursionError):
        return None
    for comparison in tree.find_all(*_REFLEXIVE):
        left, *others = map(_values, comparison.iter_expressions())
        texts = {value.sql(dialect) for values in others for value in values}
        for value in left:
            if (column := value.find(exp.Column)) and value.sql(dialect) in texts:
                return column.name
    return None


def _values(side: exp.Expr) -> Iterator[exp.Expr]:
    """What one side of a comparison yields, with brackets, rows and subqueries opened."""
    if isinstance(side, exp.Paren | exp.Subquery | exp.Any | exp.Alias):
        yield from _values(side.this)
    elif isinstance(side, exp.Union):
        yield from (*_values(side.left), *_values(side.right))
    elif isinstance(side, exp.Select | exp.Tuple):
        for item in side.expressions:
            yield from _values(item)
    else:
        yield side
