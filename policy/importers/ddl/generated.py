"""The columns that a generated column is computed from.

Its expression is read as tokens, since a parser may take a column for a unit or a keyword, and so miss it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from policy.catalog import Column, fold
from policy.errors import PolicyError
from policy.importers.tokens import Clause, SqlScript


def names_in(expression: Clause) -> tuple[str, ...]:
    """Each word that may be a column: all but functions, casts' types and collations."""
    names = []
    while expression:
        token = expression.rest[0]
        if expression.take(": :", "AS", "COLLATE") and expression:
            expression.dotted_name()
            continue
        expression.advance()
        if token.kind in ("word", "quoted") and expression.peek() != "(":
            names.append(token.value)
    return tuple(names)


def names_in_text(expression: str, dialect: str) -> tuple[str, ...] | None:
    """None when the expression cannot be read."""
    try:
        clauses = list(SqlScript(f"({expression}\n)", dialect, "expression").statements())
        return names_in(clauses[0]) if expression.strip() and len(clauses) == 1 else None
    except PolicyError:
        return None


def computed(column: Column, names: Iterable[str] | None, columns: Sequence[Column]) -> Column:
    """With those of its table's `columns` that these names stand for. With None, it may be computed from any."""
    wanted = None if names is None else set(map(fold, names))
    others = (other.name for other in columns if other.name != column.name)
    return replace(column, computed_from=tuple(name for name in others if wanted is None or fold(name) in wanted))
