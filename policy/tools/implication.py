"""Whether one row filter passes only rows that another passes too. It may say no wrongly, and never yes."""

from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from policy.sql.syntax.nodes import unwrap

_LONGEST = 2000  # characters; the comparison can take time that grows faster than the filters do


@lru_cache(maxsize=4096)
def implies(narrow: str, wide: str, dialect: str) -> bool:
    if narrow == wide:
        return True
    if max(len(narrow), len(wide)) > _LONGEST:
        return False
    try:
        return _implies(sqlglot.parse_one(narrow, dialect), sqlglot.parse_one(wide, dialect), {})
    except (SqlglotError, RecursionError):
        return False


def _implies(narrow: exp.Expr, wide: exp.Expr, known: dict[tuple[int, int], bool]) -> bool:
    narrow, wide = unwrap(narrow), unwrap(wide)
    key = (id(narrow), id(wide))
    if key not in known:
        if isinstance(wide, exp.And):
            known[key] = all(_implies(narrow, side, known) for side in (wide.left, wide.right))
        elif isinstance(narrow, exp.Or):
            known[key] = all(_implies(side, wide, known) for side in (narrow.left, narrow.right))
        else:
            known[key] = (
                (isinstance(narrow, exp.And) and any(_implies(s, wide, known) for s in (narrow.left, narrow.right)))
                or (isinstance(wide, exp.Or) and any(_implies(narrow, s, known) for s in (wide.left, wide.right)))
                or _atom_implies(narrow, wide)
            )
    return known[key]


def _atom_implies(narrow: exp.Expr, wide: exp.Expr) -> bool:
    if narrow == wide or narrow == exp.false() or wide == exp.true():
        return True
    some, more = _choices(narrow), _choices(wide)
    return bool(some) and some <= more


def _choices(node: exp.Expr) -> set[tuple[exp.Expr, exp.Expr]]:
    """For `a = 1` or `a IN (1, 2)`: each value with what it is compared with."""
    values = [node.expression] if isinstance(node, exp.EQ) else node.expressions if isinstance(node, exp.In) else []
    is_simple = isinstance(node.this, exp.Column) and all(isinstance(value, exp.Literal) for value in values)
    return {(node.this, value) for value in values} if is_simple else set()
