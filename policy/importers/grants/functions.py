"""Reads the functions that a row filter can spell out: no arguments, and one expression that reads no table."""

import re
from dataclasses import dataclass, field

from policy.errors import PolicyError
from policy.importers.tokens import Clause, SqlScript, Token

# A cast to one of these is what PostgreSQL does to the result. A cast to `char` or `varchar(3)` would cut it.
_RESULT_TYPE = re.compile(
    r"(int|integer|smallint|bigint|int[248]|numeric|text|name|varchar|character varying|uuid|bool|boolean|date)(\[\])?"
)
_HARMLESS_OPTIONS = (
    *("LANGUAGE SQL", "LANGUAGE PLPGSQL", "IMMUTABLE", "STABLE", "VOLATILE", "LEAKPROOF", "STRICT", "SECURITY INVOKER"),
    *("PARALLEL SAFE", "PARALLEL RESTRICTED", "PARALLEL UNSAFE"),
)
_OPTION_WORDS = frozenset(option.split()[0] for option in (*_HARMLESS_OPTIONS, "AS", "RETURN", "SET", "COST"))
_QUERY_WORDS = frozenset(
    {"SELECT", "FROM", "WHERE", "HAVING", "LIMIT", "UNION", "INTERSECT", "EXCEPT", "COUNT", "MAX", "MIN"}
)


@dataclass(frozen=True)
class FunctionBody:
    expression: tuple[Token, ...]
    result_type: str
    runs_as_owner: bool


@dataclass(eq=False)
class Function:
    body: FunctionBody | None  # None unless it is simple
    callers: set[str] = field(default_factory=set)  # the roles with EXECUTE


def read_body(statement: Clause) -> FunctionBody | None:
    """From what follows `CREATE FUNCTION name()`."""
    result_type = statement.until(_OPTION_WORDS).text.lower() if statement.take("RETURNS") else ""
    expression: list[Token] = []
    runs_as_owner = False
    while statement:
        if statement.take("AS"):
            expression = _expression_in(statement.string())
        elif statement.take("RETURN"):
            expression = statement.until(()).rest
        elif statement.take("SECURITY DEFINER"):
            runs_as_owner = True
        elif statement.take("SET SEARCH_PATH", "COST"):
            statement.until(_OPTION_WORDS)
        elif not statement.take(*_HARMLESS_OPTIONS):
            return None
    if not (expression and _RESULT_TYPE.fullmatch(result_type)) or any(
        token.word in _QUERY_WORDS for token in expression
    ):
        return None
    return FunctionBody(tuple(expression), result_type, runs_as_owner)


def _expression_in(source: str) -> list[Token]:
    try:
        statements = list(SqlScript(source, "postgres", "function").statements())
    except PolicyError:
        return []
    match statements:
        case [query] if query.take("SELECT"):
            return query.rest
        case [block, end] if block.take("BEGIN RETURN") and end.text.upper() == "END":
            return block.rest
    return []
