"""Rewrites the condition of a row-level security policy as a row filter."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from policy.importers.grants.functions import Function, FunctionBody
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


# With any of these in a condition, fewer rows in a subquery's table could let more rows through.
_NOT_MONOTONIC = (exp.AggFunc, exp.Window, exp.Group, exp.Having, exp.Limit, exp.Offset, exp.Fetch, exp.Order, exp.With)


@dataclass(frozen=True)
class TableReference:
    """A table that a subquery reads."""

    parts: tuple[str, ...]
    start: int  # of its name, in the condition's SQL
    end: int
    implied_alias: str  # empty if it has an alias
    is_monotonic: bool  # hiding its rows can only hide rows


@dataclass(frozen=True)
class RowCondition:
    sql: str
    attributes: tuple[str, ...] = ()
    tables: tuple[TableReference, ...] = ()
    obstacle: str = ""  # why it cannot be a row filter
    inlined: tuple[tuple[Function, FunctionBody], ...] = ()

    def with_filters(self, filters: dict[TableReference, str]) -> str:
        """The SQL, reading only those rows of each table that pass its filter."""
        sql = self.sql
        for table in sorted(filters, key=lambda table: -table.start):
            rows = f"(SELECT * FROM {sql[table.start : table.end]} WHERE {filters[table]})"
            sql = f"{sql[: table.start]}{rows}{table.implied_alias and ' AS '}{table.implied_alias}{sql[table.end :]}"
        return sql


@dataclass(frozen=True)
class RowPolicy:
    name: str
    roles: frozenset[str]
    is_restrictive: bool
    condition: RowCondition


def read_condition(clause: Clause, function_named: Callable[[list[str]], Function | None]) -> RowCondition:
    """`current_user` and `current_setting('app.tenant')` become the attributes `user_name` and `app_tenant`."""
    tokens: list[Token] = []
    attributes: list[str] = []
    inlined: list[tuple[Function, FunctionBody]] = []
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
        elif not is_qualified and (name_parts := _called(clause)) and (function := function_named(name_parts)):
            if function.body is None:
                return RowCondition("", obstacle=f"the function {name_parts[-1]!r} is not a single simple expression")
            call = _inline(function.body, clause)
            if call.obstacle:
                return call
            end = clause.rest[2 * len(name_parts)].end
            clause.dotted_name()
            clause.skip()
            token = token._replace(text=call.sql, end=end)
            attributes += call.attributes
            inlined.append((function, function.body))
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
        tree = sqlglot.parse_one(sql, "postgres")
    except (SqlglotError, RecursionError):
        return RowCondition("", obstacle="its condition cannot be parsed")
    if not all(isinstance(table.this, exp.Identifier) for table in tree.find_all(exp.Table)):
        return RowCondition("", obstacle="its subquery reads from a function")
    tables = tuple(_reference(table, sql) for table in tree.find_all(exp.Table))
    return RowCondition(sql, tuple(attributes), tables, inlined=tuple(inlined))


def _called(clause: Clause) -> list[str]:
    """The name of the function, if a call without arguments comes next."""
    length = 3 if clause.peek(1) == "." else 1
    if (clause.peek(length), clause.peek(length + 1)) != ("(", ")"):
        return []
    return [token.name(clause.script.dialect) for token in clause.rest[:length:2]]


def _inline(body: FunctionBody, caller: Clause) -> RowCondition:
    if body.runs_as_owner and any(token.word in _USER for token in body.expression):
        return RowCondition("", obstacle="its function asks for the user, and runs as its owner")
    inner = read_condition(Clause(caller.script, list(body.expression)), lambda name: None)
    if inner.obstacle:
        return inner
    sql = re.sub(r"(?i) AS \w+$", "", inner.sql)
    # Such as a variable of PL/pgSQL, which a filter would take for a column.
    if sqlglot.parse_one(sql, "postgres").find(exp.Column, exp.Alias):
        return RowCondition("", obstacle="its function uses a name that is no setting")
    return RowCondition(f"CAST(({sql}) AS {body.result_type})", inner.attributes)


def _reference(table: exp.Table, sql: str) -> TableReference:
    parts = tuple(part.name if part.args.get("quoted") else part.name.lower() for part in table.parts)
    first, last = table.parts[0].meta, table.parts[-1].meta
    alias = "" if table.alias else sql[last["start"] : last["end"] + 1]
    return TableReference(parts, first["start"], last["end"] + 1, alias, _is_monotonic(table))


def _is_monotonic(table: exp.Table) -> bool:
    """Whether it is reached only through AND, OR, EXISTS, IN and inner joins."""
    root = table.root()
    if table.args.get("only") or table.args.get("sample") or root.find(*_NOT_MONOTONIC):
        return False
    if any(join.side for join in root.find_all(exp.Join)) or any(
        node.args.get("on") for node in root.find_all(exp.Distinct)
    ):
        return False
    node: exp.Expr = table
    while (parent := node.parent) is not None:
        if isinstance(node, exp.Subquery):
            passes = node.arg_key == "query" and isinstance(parent, exp.In)
            passes |= node.arg_key == "this" and isinstance(parent, exp.From | exp.Join | exp.Subquery)
        elif isinstance(node, exp.Table | exp.Select):
            passes = isinstance(parent, exp.From | exp.Join | exp.Subquery | exp.Exists)
        else:
            passes = isinstance(node, exp.From | exp.Join | exp.Where)
            passes |= isinstance(parent, exp.And | exp.Or | exp.Paren | exp.Where)
        if not passes:
            return False
        node = parent
    return not isinstance(node, exp.Subquery | exp.Select)
