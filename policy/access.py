"""What one caller may read of one table: the grants that hold, and what they mean together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from sqlglot import exp

from policy.catalog import Catalog, Table

# Strictest first. What a {sql: ...} mask shows is unknown, so it yields to every mask that is known.
MASK_ORDER = ("nullify", "redact", "last4", "sql")
BLANK_MASKS = ("nullify", "redact")  # these show nothing of a row


@dataclass(frozen=True)
class Rule:
    """A place in the policy, such as `roles.sales.tables.customers`."""

    role: str
    text: str
    line: int

    def __str__(self) -> str:
        return f"{self.text} (line {self.line})"


@dataclass(frozen=True)
class Mask:
    kind: str  # one of MASK_ORDER
    value: exp.Expr  # what stands in for the cell
    unmasked: exp.Expr  # the cell itself, in a type that fits beside `value` in a CASE


@dataclass(frozen=True)
class Grant:
    """One role's grant on one table.

    `rows` and the masks are resolved, with the caller's attributes written in. They name the table's own columns as
    `"table"."column"`, so they belong in `SELECT ... FROM schema.table` with no alias.
    They are shared: copy before use.
    """

    rule: Rule
    columns: frozenset[str]
    rows: exp.Expr | None = None
    masks: Mapping[str, Mask] = field(default_factory=dict)


@dataclass(frozen=True)
class Withheld:
    """Why something cannot be read.

    `reason` is table_withheld, column_withheld, policy_stale or attribute_missing. `rule` is the deciding rule, or None
    when no rule grants the table. `detail` is a sentence for the caller, or "", and never holds a hidden name.
    """

    reason: str
    rule: Rule | None = None
    detail: str = ""


@dataclass(frozen=True)
class SuspendedGrant:
    """A grant that does not hold now, with the columns that it would give."""

    columns: frozenset[str]
    why: Withheld


@dataclass(frozen=True)
class Access:
    table: Table  # whole, hidden columns too, since a row filter or a mask may read them
    grants: tuple[Grant, ...] = ()
    lapsed: tuple[SuspendedGrant, ...] = ()

    @cached_property
    def columns(self) -> frozenset[str]:
        """The columns that can be read on some row, masked or not."""
        return frozenset().union(*(grant.columns for grant in self.grants))

    def withheld(self, column: str | None = None) -> Withheld | None:
        """Why this column, or with None the table itself, cannot be read. None when it can."""
        if self.grants and (column is None or column in self.columns):
            return None
        for grant in self.lapsed:
            if column is None or column in grant.columns:
                return grant.why
        if self.grants:
            return Withheld("column_withheld", self.grants[0].rule)
        return self.lapsed[0].why if self.lapsed else Withheld("table_withheld")

    def granting(self, column: str | None = None) -> tuple[Grant, ...]:
        """The grants that give this column, or with None the table."""
        return tuple(grant for grant in self.grants if column is None or column in grant.columns)

    def is_filtered(self, columns: Iterable[str] = ()) -> bool:
        """Whether reading these columns together may leave rows out."""
        return any(_all_filtered(self.granting(column)) for column in (None, *columns))

    def is_whole(self, column: str) -> bool:
        """Whether every cell of this column can be read as it is stored."""
        return any(grant.rows is None and column not in grant.masks for grant in self.granting(column))

    def is_masked(self, column: str) -> bool:
        grants = self.granting(column)
        plain = [grant for grant in grants if column not in grant.masks]
        return len(plain) < len(grants) and _all_filtered(plain)

    def row_filter(self, columns: Iterable[str] = ()) -> exp.Expr | None:
        """A fresh condition for the rows on which each of these columns is granted by some role. None for all rows."""
        needed = [self.granting(column) for column in sorted(columns)] or [self.grants]
        groups = {tuple(map(id, grants)): grants for grants in needed}
        conditions = [_any_row(grants) for grants in groups.values() if _all_filtered(grants)]
        return exp.and_(*conditions, copy=False) if conditions else None

    def cell(self, column: str) -> exp.Expr | None:
        """A fresh expression for this column as the caller sees it, or None when it is not masked."""
        if not self.is_masked(column):
            return None
        grants = self.granting(column)
        plain = [grant for grant in grants if column not in grant.masks]
        masking = sorted(
            (grant for grant in grants if column in grant.masks),
            key=lambda grant: MASK_ORDER.index(grant.masks[column].kind),
        )
        mask = masking[0].masks[column]
        value = mask.value.copy()
        # A mask that shows something stays on the rows that it was granted for. The other roles' rows get NULL.
        owners = [grant for grant in masking if grant.masks[column].value.sql() == value.sql()]
        if mask.kind not in BLANK_MASKS and len(owners) < len(masking) and _all_filtered(owners):
            value = exp.Case(ifs=[exp.If(this=_any_row(owners), true=value)])
        if not plain:
            return value
        return exp.Case(ifs=[exp.If(this=_any_row(plain), true=mask.unmasked.copy())], default=value)


class Permissions(Protocol):
    """All that checking a statement needs to know of its caller. `Clearance` is the one that a guard gives."""

    @property
    def catalog(self) -> Catalog: ...

    @property
    def attributes(self) -> Mapping[str, Any]: ...

    @property
    def attribute_names(self) -> frozenset[str]: ...

    @property
    def functions(self) -> frozenset[str]: ...

    def access(self, table: Table) -> Access: ...

    def can_read(self, table: Table, column: str | None = None) -> bool: ...


def _all_filtered(grants: Iterable[Grant]) -> bool:
    return all(grant.rows is not None for grant in grants)


def _any_row(grants: Iterable[Grant]) -> exp.Expr:
    filters = [exp.Paren(this=grant.rows.copy()) for grant in grants if grant.rows is not None]
    return exp.or_(*filters, copy=False) if filters else exp.false()
