"""Rewrites the condition of a row-level security policy as a row filter."""

import re
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from policy.importers.tokens import Clause, Token

USER_ATTRIBUTE = "user_name"

_USER = ("CURRENT_USER", "SESSION_USER", "CURRENT_ROLE", "USER")
SESSION_WORDS = (*_USER, "CURRENT_SETTING", "PG_HAS_ROLE")
_SESSION = ("CURRENT_SCHEMA", "SYSTEM_USER", "TABLE")
# Words that may stand before a bracket. Any other is a function that may ask who is connected, and under rolesql that
# is always the same account.
_BEFORE_BRACKET = frozenset(
    {"ABS", "ALL", "AND", "ANY", "ARRAY", "BETWEEN", "BTRIM", "CASE", "CAST", "CHAR", "CHAR_LENGTH", "CHARACTER"}
    | {"COALESCE", "CONCAT", "COUNT", "DATE_PART", "DATE_TRUNC", "ELSE", "EXISTS", "EXTRACT", "FROM", "GREATEST"}
    | {"ILIKE", "IN", "JOIN", "LEAST", "LEFT", "LENGTH", "LIKE", "LOWER", "MAX", "MIN", "MOD", "NOT", "NOW", "NULLIF"}
    | {"NUMERIC", "ON", "OR", "RIGHT", "ROUND", "ROW", "SELECT", "SOME", "SPLIT_PART", "STARTS_WITH", "STRING_TO_ARRAY"}
    | {"SUBSTR", "SUBSTRING", "THEN", "TRIM", "UPPER", "USING", "VARCHAR", "VARYING", "WHEN", "WHERE"}
)


@dataclass(frozen=True)
class RowCondition:
    sql: str
    attributes: tuple[str, ...] = ()
    tables: tuple[tuple[str, ...], ...] = ()  # that its subqueries read, each as the parts of its name
    obstacle: str = ""  # why it cannot be a row filter


@dataclass(frozen=True)
class RowPolicy:
    name: str
    roles: frozenset[str]
    is_restrictive: bool
    condition: RowCondition


def read_condition(clause: Clause) -> RowCondition:
    """`current_user` and `current_setting('app.tenant')` become the attributes `user_name` and `app_tenant`."""
    tokens: list[Token] = []
    attributes: list[str] = []
    while clause:
        token, attribute = clause.rest[0], None
        end = token.end
        is_qualified = bool(tokens) and tokens[-1].word == "."
        if not is_qualified and clause.take(*_USER):
            attribute = USER_ATTRIBUTE
        elif not is_qualified and token.word == "CURRENT_SETTING":
            clause.skip()
            rest = clause.rest
            setting = next(clause.bracket().split(), None)
            end = rest[-len(clause.rest) - 1].end
            name = setting and re.fullmatch(r"'([A-Za-z_]\w*(?:\.\w+)+)'(?:::text)?", setting.text, re.ASCII)
            if not name:
                return RowCondition("", obstacle="it reads a setting of the session")
            attribute = name[1].lower().replace(".", "_")
        elif token.word in _SESSION or (
            token.kind != "mark" and clause.peek(1) == "(" and (is_qualified or token.word not in _BEFORE_BRACKET)
        ):
            return RowCondition("", obstacle=f"{token.text!r} may depend on who is connected")
        else:
            clause.advance()
        if attribute:
            attributes.append(attribute)
            token = token._replace(text=f"CAST(:{attribute} AS text)", end=end)
        tokens.append(token)
    sql = Clause(clause.script, tokens).text
    try:
        tables = tuple(
            tuple(part.name if part.args.get("quoted") else part.name.lower() for part in table.parts)
            for table in sqlglot.parse_one(sql, "postgres").find_all(exp.Table)
        )
    except (SqlglotError, RecursionError):
        return RowCondition("", obstacle="its condition cannot be parsed")
    return RowCondition(sql, tuple(attributes), tables)
