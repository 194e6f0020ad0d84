"""What the guard decided about one statement, and why."""

from dataclasses import dataclass, field
from typing import Literal

Outcome = Literal["allowed", "denied", "invalid"]


@dataclass(frozen=True)
class Reference:
    """A place where the statement reads something withheld. Lines and columns count from 1."""

    name: str
    line: int
    column: int
    rule: str | None = None  # None when no rule grants the table at all


@dataclass(frozen=True)
class Unresolved:
    """A name that matches nothing the caller may know of, or more than one thing."""

    kind: Literal["table", "column", "function", "attribute"]
    name: str
    qualifier: str | None = None
    nearest: str | None = None
    ambiguous: bool = False


@dataclass(frozen=True)
class Verdict:
    """`denied` means that no rewording will help; `invalid` means that a corrected statement might be allowed.

    Names are written "table.column", or "table" where no column of it is read, as `Catalog.label` spells them.
    """

    outcome: Outcome
    reason: str | None = None  # a stable code; docs/security.md lists them
    message: str = ""
    query: str = ""  # the checked statement, readable, before filters and masks; "" if it could not be parsed
    sql: str | None = None  # when allowed: self-contained SQL to run
    reads: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)  # the rules that decided, for the audit record
    filtered: list[str] = field(default_factory=list)  # tables of which rows may be left out
    masked: list[str] = field(default_factory=list)
    unresolved: list[Unresolved] = field(default_factory=list)

    @property
    def allowed(self) -> bool:
        return self.outcome == "allowed"
