"""Write a caller's attributes into SQL, each as a literal of the kind that its slot takes.

An engine would coerce any other: in MySQL, 'KR' = 0 and 7 = '7f3a' are true, and in SQLite so is 9 < '5'.
"""

import re
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.dialects import ValueKind
from policy.sql.limits import Refusal
from policy.sql.resolve.kinds import NUMERIC
from policy.sql.resolve.reads import offset
from policy.sql.resolve.slots import AttributeSlot
from policy.sql.syntax.nodes import Membership
from policy.sql.syntax.printer import EXPRESSIONS

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_DIGITS = 60
_NUMBER = re.compile(rf"-?(0|[1-9][0-9]{{0,{_DIGITS - 1}}})(\.[0-9]{{1,{_DIGITS}}})?")
_SMALL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")  # exact as a float too
_LIKE_A_NUMBER = re.compile(r"\s*[-+]?(0[xb][\da-f_]+|[\d_.]+(e[-+]?\d+)?)\s*", re.IGNORECASE)
_TIME = r"[0-9]{2}:[0-9]{2}[0-9:.]*(?P<zone>Z|[-+][0-9:]+)?"
_MOMENTS = {
    ValueKind.DATE: re.compile(rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([ T]{_TIME})?"),
    ValueKind.TIME: re.compile(_TIME),
}
_TRUTHS = {"true": "(1 = 1)", "false": "(1 = 0)"}  # in SQLite, TRUE may be a column's name
_NEEDS = {
    ValueKind.DATE: "a date, as in 2025-01-31",
    ValueKind.TIME: "a time, as in 09:30",
    ValueKind.BOOLEAN: "true or false",
}
_LISTS = (list, tuple)


def single(r: "Resolver", node: exp.Placeholder) -> str:
    value = _value(r, node)
    if isinstance(value, _LISTS):
        raise _misfit(node.name, f"is a list, which fits only in IN (:{node.name})")
    return _literal(r, node, value)


def membership(r: "Resolver", node: Membership) -> str:
    members: list[str] = []
    for member in node.expressions:
        if isinstance(member, exp.Placeholder) and isinstance(values := _value(r, member), _LISTS):
            r.budget.spend(2 * len(values))
            members += [_literal(r, member, value) for value in values]
        else:
            members.append(r.sql(member))
    if members:
        return r.fill(node, EXPRESSIONS[Membership], expressions=", ".join(members))
    return r.dialect.not_in_empty_list if node.args.get("negate") else r.dialect.in_empty_list


def _value(r: "Resolver", node: exp.Placeholder) -> object:
    """None in the pass that finds the slots, and for a missing attribute, which whoever reads the read log refuses."""
    r.read_log.attributes.add(node.name)
    r.placeholders.append(node)
    return r.attribute_values.get(node.name)


def _literal(r: "Resolver", node: exp.Placeholder, value: object) -> str:
    if value is None:
        return "NULL"
    slot = r.slots[offset(node)]
    if slot.is_mismatched:
        raise _misfit(node.name, "is part of a comparison of text with a number. CAST one side")
    if sql := _fitted(r, slot, value):
        return r.copied(sql)
    if slot.kind in (ValueKind.UNKNOWN, ValueKind.JSON):
        raise _misfit(node.name, "is compared with a value of unknown type. CAST that value")
    if slot.kind is ValueKind.TEXT:
        raise _misfit(node.name, "is a number, and text does not sort as numbers do. CAST the text")
    raise _misfit(node.name, f"must be {_NEEDS.get(slot.kind or ValueKind.NUMBER, 'a number')}")


def _fitted(r: "Resolver", slot: AttributeSlot, value: object) -> str | None:
    text, is_text = _text(value), not isinstance(value, int | float | Decimal)
    string, truth = r.dialect.string(text), _TRUTHS.get(text)
    number = (f"({text})" if text.startswith("-") else text) if _NUMBER.fullmatch(text) else None
    as_given = string if is_text else truth or number
    if slot.kind is ValueKind.BOOLEAN:
        return _TRUTHS.get({"1": "true", "0": "false"}.get(text, text))
    if slot.kind in NUMERIC:
        return number if slot.kind is ValueKind.NUMBER else number or truth
    if slot.kind in _MOMENTS:
        return _moment(r, slot.kind, text) if _is_moment(r, slot.kind, text) else None
    if slot.kind is ValueKind.TEXT:
        return None if slot.is_ordered and not is_text else string
    if slot.kind is ValueKind.JSON:
        return string if is_text and not slot.is_ordered else None
    comparison = r.dialect.mixed_comparison
    if slot.kind is None or comparison == "fails":
        return as_given
    # What follows is right whether the other side turns out to be text or a number.
    if comparison == "by affinity":
        if not slot.is_ordered or truth or _is_moment(r, ValueKind.DATE, text):
            return as_given
        return number and f"CAST({number} AS NUMERIC)"  # which makes numbers of the other side's digits too
    if comparison == "casts the string" and slot.is_ordered and not is_text:
        return as_given
    if comparison == "casts the string":  # it would round '7.4' to match 7
        return string if _SMALL_INTEGER.fullmatch(text) or not _LIKE_A_NUMBER.fullmatch(text) else None
    return string if _SMALL_INTEGER.fullmatch(text) and not slot.is_ordered else None


def _text(value: object) -> str:
    if isinstance(value, float | Decimal) and abs((exact := Decimal(str(value))).adjusted()) < _DIGITS:
        return format(exact, "f")  # with an exponent, it would be compared as a float
    return str(value).lower() if isinstance(value, bool) else str(value)


def _moment(r: "Resolver", kind: ValueKind, text: str) -> str:
    if not r.dialect.needs_typed_moments:
        return r.dialect.string(text)
    keyword = "TIME" if kind is ValueKind.TIME else "TIMESTAMP" if ":" in text else "DATE"
    return f"{keyword} {r.dialect.string(text.replace('T', ' ').replace('Z', '+00:00'))}"


def _is_moment(r: "Resolver", kind: ValueKind, text: str) -> bool:
    match = _MOMENTS[kind].fullmatch(text)
    if match and not (match["zone"] and r.dialect.drops_utc_offsets):
        with suppress(ValueError):
            (datetime if kind is ValueKind.DATE else time).fromisoformat(text)
            return True
    return False


def _misfit(name: str, problem: str) -> Refusal:
    return Refusal("attribute_misfit", f"The caller's attribute {name!r} {problem}.")
