"""The types that a value may be cast to: listed ones, and the enums and domains of columns that the caller may read.

Any other could tell what exists: `regclass` and a table's row type probe the catalog, and an enum has its labels.
"""

import re
from typing import TYPE_CHECKING

from policy.catalog import Column
from policy.sql.limits import unsupported
from policy.sql.syntax.nodes import TypeName

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_PART = r'"(?:[^"]|"")+"|[\w$]+'
_OWN_TYPE = re.compile(rf"(?:({_PART})\.)?({_PART})((?:\[\])*)")
# What a domain may stand for. It holds no text but words and sizes, so it is printed as the catalog has it.
_BUILT_IN = re.compile(r"([a-z]\w*)(?:[a-z ]|\([\d, ]+\)|\[\])*", re.IGNORECASE | re.ASCII)


def type_name(r: "Resolver", node: TypeName) -> str:
    known = r.dialect.types
    for base in node.args["bases"].split():
        if r.permissions and known and base not in known and base not in r.permissions.functions:
            if r.dialect.has_own_types and (own := _own_type(r, node.name)):
                return own
            raise unsupported(f"A cast to the type {base[:40]}")
    return node.name


def _own_type(r: "Resolver", text: str) -> str | None:
    """An enum under its full name, or a domain's base type: a cast to the domain itself would run its CHECK."""
    if (wanted := _parsed(r, text)) is None:
        return None
    schema, name, brackets = wanted
    readable = _readable(r, name)
    column = next(filter(None, map(readable.get, [schema] if schema else r.catalog.search_path)), None)
    if column is None:
        return None
    if not column.labels:
        built_in = _BUILT_IN.fullmatch(column.base_type)
        return column.base_type + brackets if built_in and built_in[1].lower() in r.dialect.types else None
    if (enum := _parsed(r, column.stored_type)) is None:
        return None
    full_name = (enum[0] or r.catalog.schema, enum[1])
    return ".".join(map(r.dialect.quote, full_name)) + (enum[2] if column.base_type else "") + brackets


def _readable(r: "Resolver", name: str) -> dict[str, Column]:
    """For each schema with a type of this name, a column of that type which the caller may read."""
    assert r.permissions
    found: dict[str, Column] = {}
    r.budget.spend(len(r.catalog.own_types) // 2)
    for text, holders in r.catalog.own_types.items():
        own = _parsed(r, text)
        if own is None or own[1] != name:
            continue
        for table, column in holders:
            # The catalog cannot tell a domain's own brackets or collation from its column's.
            is_clear = not (column.base_type and (own[2] or column.collation))
            if is_clear and r.permissions.can_read(table, column.name):
                found[own[0] or r.catalog.schema] = column
                break
    return found


def _parsed(r: "Resolver", text: str) -> tuple[str, str, str] | None:
    """The schema if it is written, the name, and an array's brackets."""
    if (match := _OWN_TYPE.fullmatch(text)) is None:
        return None

    def stored(part: str) -> str:
        is_quoted = part.startswith('"')
        return r.dialect.stored_name(part[1:-1].replace('""', '"') if is_quoted else part, is_quoted)

    return stored(match[1] or ""), stored(match[2]), match[3]
