"""What the names in one SELECT stand for, and what a sentence calls them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from sqlglot import exp

from assistant.explanation.phrases import name_words, quoted, singular
from policy import Catalog, Table
from policy.sql.syntax.nodes import DottedName, unwrap
from policy.sql.syntax.printer import Printer

Kind = Literal["number", "text", "date", "timestamp", "other"]


@dataclass(frozen=True, eq=False)
class Source:
    """Something in FROM. `columns` has the keys of its columns' names, and is None where they are not known."""

    label: str
    alias: str
    columns: frozenset[str] | None
    table: Table | None = None
    definition: str = ""
    """What FROM calls it, if more than its label."""

    @cached_property
    def column_words(self) -> frozenset[str]:
        return frozenset(map(name_words, self.table.column_names if self.table else self.columns or ()))


@dataclass(frozen=True)
class Scope:
    catalog: Catalog
    outer: "Scope | None" = None
    ctes: Mapping[str, frozenset[str] | None] = field(default_factory=dict)
    """The columns of each, as in `Source`."""
    sources: tuple[Source, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The words for each output that has an alias."""
    aliases_compete: bool = False
    """Whether engines differ here on a name that is both a column and an alias."""

    def sql(self, node: exp.Expr) -> str:
        return f"`{Printer(self.catalog.rules).sql(node).strip()}`"

    def key(self, identifier: exp.Expr) -> str:
        """Equal for two spellings of one name."""
        rules = self.catalog.rules
        return rules.column_key(rules.spelling(identifier))

    def holders(self, name: exp.Expr) -> list[Source]:
        """This SELECT's sources that may have the column."""
        *qualifier, column = name.expressions
        if qualifier:
            return [source for source in self.sources if source.alias == self.key(qualifier[-1])]
        key = self.key(column)
        known = [source for source in self.sources if key in (source.columns or ())]
        return known or [source for source in self.sources if source.columns is None]

    def name(self, node: exp.Expr) -> str:
        column, is_bare = node.expressions[-1], len(node.expressions) == 1
        holders, alias = self.holders(node), self.aliases.get(self.key(column)) if is_bare else None
        if not holders:
            if alias and self.outer and self.outer.holders(node):
                return self.sql(node)
            return alias or self._outer_name(node)
        words = self._column(holders, column.name)
        is_sure = not is_bare or holders[0].columns is not None
        if alias not in (None, words) and (self.aliases_compete or not is_sure):
            return self.sql(node)
        may_be_outer = self.outer is not None and bool(self.outer.sources or self.outer.outer)
        return words if is_sure or not (may_be_outer or column.args.get("quoted")) else self.sql(node)

    def kind(self, node: exp.Expr) -> Kind:
        """Of a table's column."""
        node = unwrap(node)
        holders = self.holders(node) if isinstance(node, DottedName) else []
        table = holders[0].table if len(holders) == 1 else None
        for column in table.columns_like(node.expressions[-1].name) if table else ():
            stored = column.stored_type.lower()
            if stored.startswith(("timestamp", "datetime")):
                return "timestamp"
            if stored == "date":
                return "date"
            return "number" if column.holds_numbers else "text" if column.holds_text else "other"
        return "other"

    def _column(self, holders: list[Source], name: str) -> str:
        words = name_words(name)
        if len(self.sources) == 1 or len(holders) > 1:
            return words
        source, noun = holders[0], singular(holders[0].label)
        short = words if f"{words} ".startswith(f"{noun} ") else f"{noun} {words}"
        # "customer id" could be the customer's id, or the order's customer_id.
        is_taken = any(short in other.column_words for other in self.sources if other is not source)
        is_taken |= short != words and short in source.column_words
        return f"{words} of {source.label}" if is_taken or '"' in source.label or not source.table else short

    def _outer_name(self, node: exp.Expr) -> str:
        column, scope = node.expressions[-1], self.outer
        passed: set[str] = set()
        while scope:
            if holders := scope.holders(node):
                source = holders[0]
                is_sure = len(holders) == 1 and (len(node.expressions) > 1 or source.columns is not None)
                if is_sure and source.label not in passed:
                    return f"{name_words(column.name)} of the outer {source.label}"
                return self.sql(node)
            if self.key(column) in scope.aliases:
                return self.sql(node)
            passed.update(source.label for source in scope.sources)
            scope = scope.outer
        is_text = self.catalog.rules.double_quotes == "name or else string" and len(node.expressions) == 1
        return quoted(column.name) if is_text and column.args.get("quoted") else self.sql(node)


def has_only(node: exp.Expr, *keys: str) -> bool:
    """Whether these are all its parts. A node with another is shown as SQL, so that no part goes untold."""
    return not any(value for key, value in node.args.items() if key not in keys)
