"""The record of what one statement reads."""

from dataclasses import dataclass, field

from sqlglot import exp

from policy.catalog import Table
from policy.sql.resolve.scope import CatalogColumn, Read, SourceColumn
from policy.sql.syntax.nodes import DottedName
from policy.verdict import Unresolved

MAX_UNRESOLVED = 20  # each costs a search for the nearest name


@dataclass
class ReadLog:
    reads: dict[Read, set[int]] = field(default_factory=dict)  # with the offset of each mention
    unresolved: list[Unresolved] = field(default_factory=list)
    attributes: set[str] = field(default_factory=set)
    filtered: dict[Table, None] = field(default_factory=dict)
    masked: dict[Read, None] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)  # every column name that the printed SQL defines
    # A stack: the columns whose values reach the present expression.
    shown: list[CatalogColumn] = field(default_factory=list)

    def read_table(self, table: Table, at: exp.Expr) -> None:
        self.reads.setdefault((table, None), set()).add(offset(at))

    def read(self, column: SourceColumn, at: exp.Expr) -> str:
        """Record a read, and give the SQL for it."""
        pending = [column]
        while pending:
            part = pending.pop()
            part.used = True
            pending += part.parts
            self.shown += part.origins
            if part.base:
                self.reads.setdefault(part.base, set()).add(offset(at))
                self.shown.append(part.base)
        return column.sql

    @property
    def is_full(self) -> bool:
        return len(self.unresolved) >= MAX_UNRESOLVED

    def note(self, unresolved: Unresolved) -> None:
        if unresolved not in self.unresolved and not self.is_full:
            self.unresolved.append(unresolved)


def offset(node: exp.Expr) -> int:
    """Where a name starts in the caller's text."""
    if type(node) is DottedName:
        node = node.args["expressions"][0]
    while "start" not in (meta := node.meta):
        inner = node.expressions[0] if node.expressions else node.this
        if not isinstance(inner, exp.Expr):
            return 0
        node = inner
    return int(meta["start"])
