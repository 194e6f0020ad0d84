"""The members of Trino's rows, arrays and maps, as far as the catalog's types tell."""

import re
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.catalog import Column
from policy.sql.resolve import kinds, names
from policy.sql.resolve.scope import SourceColumn
from policy.sql.syntax.nodes import DottedName, unwrap

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_PIECE = re.compile(r'"(?:[^"]|"")*"|[(),]|[^"(),]+')
_FIELD = re.compile(r'(?:"((?:[^"]|"")*)"|(\S+)) (.+)', re.DOTALL)


def fields(r: "Resolver", node: exp.Expr) -> list[str]:
    """The names of the fields of a row; empty for any other value, or one of unknown type."""
    return list(_fields(_type_of(r, node)))


def unnested(r: "Resolver", node: exp.Expr) -> list[str]:
    """The columns that UNNEST makes of one argument. Only the fields of an array of rows have names."""
    kind = _type_of(r, node)
    if items := _members(kind, "array"):
        return list(_fields(items[0])) or [""]
    return ["", ""] if _members(kind, "map") else [""]


def _type_of(r: "Resolver", node: exp.Expr) -> str:
    node = unwrap(node)
    found = names.find(r, names.spelled(r, node)) if isinstance(node, DottedName) else None
    if found is None or not isinstance(found.target, SourceColumn):
        return ""
    definition = next(kinds.definitions(r, found.target))
    while isinstance(definition, DottedName) and (targets := r.targets.get(id(definition))):
        definition = next(kinds.definitions(r, targets[0]))
    kind = definition.type if isinstance(definition, Column) else ""
    r.budget.spend(len(kind) * (1 + len(found.rest)) // 20)
    for name in found.rest:
        kind = _fields(kind).get(r.dialect.column_key(name), "")
    return kind


def _fields(kind: str) -> dict[str, str]:
    found = [_FIELD.fullmatch(member) for member in _members(kind, "row")]
    named = {(field[2] or field[1].replace('""', '"')).lower(): field[3] for field in found if field}
    return named if len(named) == len(found) else {}


def _members(kind: str, base: str) -> list[str]:
    """What stands between the commas of `base(...)`."""
    opening, bracket, inside = kind.partition("(")
    if not bracket or opening.strip().lower() != base:
        return []
    members, depth = [""], 0
    for piece in _PIECE.findall(inside[:-1]):
        depth += (piece == "(") - (piece == ")")
        if piece == "," and not depth:
            members.append("")
        else:
            members[-1] += piece
    return [member.strip() for member in members]
