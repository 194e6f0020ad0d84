"""The conditions that may meet a hidden row, since no value can make them fail. PostgreSQL calls them leakproof.

They compare a stored column with a constant or a column of its own type. So the engine casts no cell, and no constant
fails either: an engine may reach a bad one only when a hidden row has passed the conditions before it.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.catalog import Column
from policy.sql.resolve import tables
from policy.sql.resolve.scope import FromSource, SourceColumn
from policy.sql.syntax.nodes import Call, Conversion, DottedName, Membership, Operation, Prefix, TypeName, Word, unwrap

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_FAMILIES = re.compile(
    r"(?P<integer>(u?(tiny|small|medium|big)?(int|integer|serial)[248]?)(\(\d+\))?( unsigned)?)"
    r"|(?P<decimal>(decimal|numeric)( ?\(\d+(, ?(?P<scale>\d+))?\))?)|(?P<float>real|float[48]?|double( precision)?)"
    r"|(?P<boolean>bool(ean)?)|(?P<uuid>uuid)|(?P<date>date)"
    r"|(?P<timestamp>(datetime|timestamp(tz)?)(\([0-6]\))?( with(out)? time zone)?)"
)
_NUMBER = re.compile(r"\(?-?(?P<whole>\d{1,18})(\.(?P<decimals>\d{1,18}))?\)?", re.ASCII)
_STRING = re.compile(r"E?'((?:[^']|'')*)'")
_UUID = re.compile(r"'[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}'(::UUID)?", re.ASCII | re.IGNORECASE)
_MOMENT = re.compile(
    r"(CAST\(|DATE |TIMESTAMP )?'(?P<text>\d{4}-\d\d-\d\d(?P<time> \d\d:\d\d(:\d\d(\.\d{1,6})?)?)?)'"
    r"((::| AS )(DATE|TIMESTAMP)\)?)?",
    re.ASCII | re.IGNORECASE,
)
_CLOCK = re.compile(
    r"(CURRENT_DATE|CURRENT_TIMESTAMP|(pg_catalog\.)?now\(\))"
    r"( [-+] (\d{1,4}|INTERVAL '?\d{1,3}'? (minute|hour|day|week|month|year)s?'?))?",
    re.ASCII | re.IGNORECASE,
)
_MOST_DIGITS = 38  # of a decimal, on the engines that cast both sides to one
_CONSTANT_NODES = (Word, exp.Literal, exp.Placeholder, exp.Paren, Prefix, Operation, Conversion, TypeName)
_NARROWING = ("=", "<", "<=", ">", ">=", "BETWEEN AND")
_COMPARISONS = (*_NARROWING, "<>", "!=", "NOT BETWEEN AND")


@dataclass(frozen=True, slots=True)
class StoredColumn:
    """An unmasked column that a table stores, so that reading it computes nothing."""

    source: FromSource
    column: Column
    sql: str  # inside its table's fence


@dataclass(frozen=True, slots=True)
class Condition:
    sql: str  # for use inside a fence, if it reads one table only
    sources: frozenset[FromSource]
    rejects_nulls: bool = True  # so it passes no row that an outer join made up
    narrows: bool = False  # an index could serve it
    equates: tuple[StoredColumn, StoredColumn] | None = None


class LeakproofConditions:
    """Recognises them among resolved expressions over these tables."""

    def __init__(self, r: "Resolver", sources: Iterable[FromSource]) -> None:
        self._r = r
        self._owners = {column: source for source in sources for column in source.fields if column.used}
        self._row_filter = cache(partial(tables.row_filter, r))

    def stored(self, target: object) -> StoredColumn | None:
        """For a name, or for what one stands for."""
        quote = self._r.dialect.quote
        if isinstance(target, exp.Expr):
            name = unwrap(target)
            target = self._r.targets.get(id(name), [None])[0] if isinstance(name, DottedName) else None
        if not (isinstance(target, SourceColumn) and target in self._owners and target.base and self.is_stored(target)):
            return None
        table, column = target.base[0], target.base[0].column(target.base[1])
        if column is None or not self._family(column):
            return None
        return StoredColumn(self._owners[target], column, f"{quote(table.name)}.{quote(column.name)}")

    def is_stored(self, column: SourceColumn) -> bool:
        """A mask, a view's column and a generated column may each be any expression."""
        if not (column.base and self._r.permissions):
            return False
        table, name = column.base
        access = self._r.permissions.access(table)
        return not (table.is_view or name in access.table.sources or access.is_masked(name))

    def condition(self, node: exp.Expr) -> Condition | None:
        self._r.budget.spend(1)
        node = unwrap(node)
        if isinstance(node, Prefix) and node.args["operator"] == "NOT":
            inner = self.condition(node.this)
            return inner and Condition(f"NOT ({inner.sql})", inner.sources, inner.rejects_nulls)
        if not isinstance(node, Operation):
            flag = self.stored(node)
            is_flag = flag and self._family(flag.column) in ("boolean", "integer", "any")
            return Condition(flag.sql, frozenset({flag.source})) if flag and is_flag else None
        first, *rest = node.expressions
        if len(rest) == 1 and isinstance(rest[0], Membership):
            return self._membership(first, rest[0])
        words = [word.name if isinstance(word, Word) else "" for word in rest[::2]]
        if set(words) in ({"AND"}, {"OR"}):
            return self._combination(words[0], node.expressions[::2])
        if len(rest) == 1 and words in (["IS NULL"], ["IS NOT NULL"]) and (left := self.stored(first)):
            return Condition(f"{left.sql} {words[0]}", frozenset({left.source}), rejects_nulls=False)
        return self._comparison(words, node.expressions[::2]) if " ".join(words) in _COMPARISONS else None

    def shared(self, left: SourceColumn, right: SourceColumn) -> Condition | None:
        """The condition for a column of USING."""
        return self.columns_compared(self.stored(left), "=", self.stored(right))

    def columns_compared(self, left: StoredColumn | None, word: str, right: StoredColumn | None) -> Condition | None:
        if not (left and right and self._exact_type(left.column) == self._exact_type(right.column)):
            return None
        if self._r.dialect.swaps_equal_texts and any(map(self._is_filtered_text, (left, right))):
            return None
        sources = frozenset({left.source, right.source})
        return Condition(f"{left.sql} {word} {right.sql}", sources, equates=(left, right) if word == "=" else None)

    def _is_filtered_text(self, stored: StoredColumn) -> bool:
        """Whether its table's filter reads it. That may tell apart two texts that are equal, as 'ada' and 'ADA' are."""
        return self._family(stored.column) in ("text", "enum") and stored.sql in self._row_filter(stored.source)

    def _combination(self, word: str, operands: list[exp.Expr]) -> Condition | None:
        parts = [part for operand in operands if (part := self.condition(operand))]
        if len(parts) < len(operands):
            return None
        return Condition(
            f" {word} ".join(f"({part.sql})" for part in parts),
            frozenset().union(*(part.sources for part in parts)),
            all(part.rejects_nulls for part in parts),
            all(part.narrows for part in parts),
        )

    def _comparison(self, words: list[str], operands: list[exp.Expr]) -> Condition | None:
        columns = list(map(self.stored, operands))
        if len(operands) == 2 and all(columns):
            return self.columns_compared(columns[0], words[0], columns[1])
        position = int(len(operands) == 2 and columns[0] is None)
        if (stored := columns[position]) is None:
            return None
        texts = [
            stored.sql if n == position else self._constant(node, stored.column) for n, node in enumerate(operands)
        ]
        if not all(texts):
            return None
        sql = texts[0] + "".join(f" {word} {text}" for word, text in zip(words, texts[1:], strict=True))
        return Condition(sql, frozenset({stored.source}), narrows=" ".join(words) in _NARROWING)

    def _membership(self, operand: exp.Expr, membership: Membership) -> Condition | None:
        stored, negate = self.stored(operand), bool(membership.args.get("negate"))
        members = [self._constant(member, stored.column) for member in membership.expressions] if stored else []
        if not (stored and members and all(members)):
            return None
        sql = f"{stored.sql} {'NOT ' * negate}IN ({', '.join(members)})"
        return Condition(sql, frozenset({stored.source}), narrows=not negate)

    def _constant(self, node: exp.Expr, column: Column) -> str:
        """Its SQL, or "" unless it is a valid constant of the column's type."""
        r = self._r
        for part in node.walk(prune=lambda part: isinstance(part, Call)):
            is_clock = isinstance(part, Call) and part.function == "now" and not part.expressions
            if not (is_clock or isinstance(part, _CONSTANT_NODES)):
                return ""
            if isinstance(part, exp.Placeholder) and isinstance(r.attribute_values.get(part.name, ()), list | tuple):
                return ""
        sql = r.sql(unwrap(node))
        return sql if self._fits(sql, column) else ""

    def _fits(self, sql: str, column: Column) -> bool:
        dialect, family = self._r.dialect, self._family(column)
        number, string = _NUMBER.fullmatch(sql), _STRING.fullmatch(sql)
        if sql in ("TRUE", "FALSE"):
            return family in ("boolean", "integer") and not dialect.truths_may_be_columns
        if family in ("date", "timestamp"):
            moment = _MOMENT.fullmatch(sql)
            has_time = moment is not None and (moment["time"] or "TIMESTAMP" in sql.upper())
            if moment is None or (has_time and (family == "date" or "DATE" in sql.upper())):
                return not dialect.casts_compared_cells and bool(_is_valid(moment) or _CLOCK.fullmatch(sql))
            return _is_valid(moment)
        if family in ("integer", "decimal", "float") and number:
            declared = _FAMILIES.fullmatch(column.stored_type.lower())
            scale = int((declared and declared["scale"]) or 0)
            has_room = len(number["decimals"] or "") <= scale <= _MOST_DIGITS - len(number["whole"])
            return has_room or family == "float" or not dialect.casts_compared_cells
        if family == "enum":
            return string is not None and string[1].replace("''", "'") in column.labels
        if family == "uuid":
            return _UUID.fullmatch(sql) is not None
        return bool(string and family in ("text", "any")) or bool(number and family == "any")

    def _family(self, column: Column) -> str:
        """Empty for the types whose comparison may fail, as that of arrays, documents and composites can."""
        if self._r.dialect.has_untyped_columns:
            return "any"
        if column.holds_text or (column.labels and "[" not in column.stored_type):
            return "enum" if column.labels else "text"
        match = _FAMILIES.fullmatch(column.stored_type.lower())
        return (match and match.lastgroup) or ""

    def _exact_type(self, column: Column) -> tuple[str, str]:
        """Equal for columns that compare with no cast that can overflow, and by one collation."""
        family = self._family(column)
        is_one_type = family in ("any", "integer", "float", "text")
        return family if is_one_type else column.stored_type.lower(), column.collation


def _is_valid(moment: re.Match[str] | None) -> bool:
    try:
        return bool(moment and datetime.fromisoformat(moment["text"]))
    except ValueError:
        return False
