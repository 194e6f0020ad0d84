"""Functions: only listed ones, and pinned so that nothing defined in the database can take their place."""

import re
from itertools import chain
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.dialects import words
from policy.dialects.functions import STATISTICS
from policy.sql.limits import Refusal, unsupported
from policy.sql.resolve import names, stars, tables
from policy.sql.resolve.scope import CatalogColumn, SourceColumn
from policy.sql.syntax.nodes import Call, DottedName, Operation, TextSearch, TypeName, Word
from policy.sql.syntax.printer import EXPRESSIONS

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_PLAIN = re.compile(r"[a-z_][a-z0-9_]*")


def call(r: "Resolver", node: Call) -> str:
    if column := r.picked.get(id(node)):
        return r.read(column, node)
    functions, function, scope = r.dialect.functions, node.function, r.scope
    if r.dialect.has_method_calls and len(node.this.expressions) > 1 and not _is_qualified_function(r, node):
        _chain(node)
    if r.dialect.fields_are_calls and function not in functions and (field := names.called_field(r, node)):
        return field
    name = function_name(r, node)
    # A function that the policy adds may be an aggregate, so it is handled as one.
    is_aggregate = function in functions.aggregate or function not in functions
    is_grouping = is_aggregate and not _is_windowed(node)
    shown = len(r.read_log.shown)
    if scope:
        scope.aggregates_seen += is_aggregate
        scope.open_aggregates += is_grouping
    sql = applied(r, node, name)
    if scope:
        scope.open_aggregates -= is_grouping
    if is_grouping and function in STATISTICS:
        del r.read_log.shown[shown:]
    return sql


def applied(r: "Resolver", node: Call, name: str) -> str:
    """The call's SQL, given the function's pinned name."""
    shown = len(r.read_log.shown)
    arguments = stars.listed(r, node.expressions)
    usual = r.dialect.usual_overloads
    if usual and name.startswith(f"{r.dialect.builtins[0]}.") and len(node.this.expressions) == 1:
        overloads = dict.fromkeys(usual, True) if r.catalog.overloads is None else r.catalog.overloads
        if node.function in overloads and may_take_own_type(r, node, r.read_log.shown[shown:]):
            if not overloads[node.function]:
                raise unsupported(f"{node.function}() on this type, which the database defines beside an extension,")
            name = node.function  # pinned, it would turn citext into text, and heed letter case
    return f"{name}({arguments})"


def may_take_own_type(r: "Resolver", node: exp.Expr, read: list[CatalogColumn]) -> bool:
    """Whether an argument may have a type that PostgreSQL itself lacks."""
    types = [column.type for table, name in read for column in table.columns_like(name)]
    for part in node.walk():
        r.budget.spend(1)
        if isinstance(part, Call) and part.function not in r.dialect.functions:
            return True
        if isinstance(part, TypeName):
            types.append(part.name)
    return any(re.split(r"[ (\[]", name.lower())[0] not in r.dialect.types for name in types)


def function_name(r: "Resolver", node: Call) -> str:
    functions, function = r.dialect.functions, node.function
    parts = [r.dialect.spelling(part) for part in node.this.expressions]
    written, schema = ".".join(parts), tuple(part.lower() for part in parts[:-1])
    if r.permissions and written.lower() in r.permissions.functions and function not in functions.syntax:
        return _as_written(r, parts)
    if function in functions and schema in ((), r.dialect.builtins, r.dialect.builtins[-1:]):
        is_grammar = function in functions.syntax or any(_has_separator(function, item) for item in node.expressions)
        pinned = functions.printed.get(function) or ".".join((*r.dialect.builtins, function))
        return function.upper() if is_grammar else pinned
    if r.permissions is None:
        return _as_written(r, parts)
    known = chain(functions.scalar, functions.aggregate, functions.syntax, functions.table, r.permissions.functions)
    return r.unknown("function", written, () if functions.refusal(function) else known)


def _as_written(r: "Resolver", parts: list[str]) -> str:
    # MySQL's own functions are not found under a quoted name.
    return ".".join(part.lower() if _is_plain(r, part) else r.dialect.quote(part) for part in parts)


def _is_plain(r: "Resolver", name: str) -> bool:
    return bool(_PLAIN.fullmatch(r.dialect.column_key(name)))


def _has_separator(function: str, argument: exp.Expr) -> bool:
    separators = words.SEPARATORS.get(function, ())
    parts = argument.expressions if separators and isinstance(argument, Operation) else ()
    return any(isinstance(part, Word) and part.name in (*separators, "BOTH", "LEADING", "TRAILING") for part in parts)


def _is_windowed(node: exp.Expr) -> bool:
    while isinstance(node.parent, exp.Filter | exp.IgnoreNulls | exp.RespectNulls) and node.arg_key == "this":
        node = node.parent
    return isinstance(node.parent, exp.Window) and node.arg_key == "this"


def _is_qualified_function(r: "Resolver", node: Call) -> bool:
    return (
        names.find(r, names.spelled(r, node.this)[:-1]) is None
        and node.this.expressions[0].name.lower() not in r.parameters
    )


def _chain(node: Call) -> None:
    """Turn DuckDB's `name.upper()` into `upper(name)`."""
    *value, function = node.this.expressions
    node.this.set("expressions", [function])
    node.set("expressions", [DottedName(expressions=value), *node.expressions])


def text_search(r: "Resolver", node: TextSearch) -> str:
    """MATCH ... AGAINST scores a row by how rare each word is in the whole index, so it needs the whole table."""
    sql = r.fill(node, EXPRESSIONS[TextSearch])
    for name in node.expressions:
        column = r.targets.get(id(name), [None])[0]
        sources = (source for scope in r.scopes() for source in scope.relation.sources if column in source.fields)
        source = next(sources, None) if isinstance(column, SourceColumn) and column.base else None
        if source is None and not r.read_log.unresolved:
            raise unsupported("MATCH on anything but the columns of a table")
        if source and tables.is_subquery(r, source):
            why = "its scores would count what is withheld"
            raise Refusal("unsupported_syntax", f"MATCH is refused on a filtered or masked table: {why}. Use LIKE.")
    return sql


def word(r: "Resolver", node: Word) -> str:
    text: str = node.args["this"]
    return r.dialect.clock_calls.get(text, text)


def lambda_(r: "Resolver", node: exp.Lambda) -> str:
    own = {r.dialect.column_key(name.name): r.new_alias(name.name) for name in node.expressions}
    outer, r.parameters = r.parameters, r.parameters | own
    body = r.sql(node.this)
    r.parameters = outer
    r.aliases_in_use -= len(node.expressions)
    return r.lambda_(own.values(), body)
