"""Whether what a draft takes from ungranted views can be had from the caller's own tables. No view is run for this."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import sqlglot
from sqlglot import exp

from assistant.harness.literals import TELL_NOTHING, shapes
from assistant.harness.repair.scopes import SelectScope, scopes
from assistant.harness.retrieval.bm25 import words
from assistant.harness.schema import Name
from assistant.harness.toolbox import Toolbox
from policy import Table, Verdict
from policy.catalog import fold

_LABELS = (exp.DPipe, exp.Concat, exp.ConcatWs)

_Node = TypeVar("_Node", bound=exp.Expr)


@dataclass(frozen=True)
class Lineage:
    """The caller may read its tables and columns."""

    views: tuple[Table, ...]
    tables: frozenset[Table]
    columns: frozenset[Name]
    """Those whose values the views show or add up. Keys and the labels of groups are not among them."""

    def is_read_by(self, reads: list[Name]) -> bool:
        return self.columns.issubset(reads) and any(name.table in self.tables for name in reads)


def lineage_of(tools: Toolbox, verdict: Verdict, question: str) -> Lineage | None:
    """None unless such views are all that is withheld. It blocks."""
    used: defaultdict[Table, set[str]] = defaultdict(set)
    for label in verdict.withheld:
        name = tools.schema.named(label)
        if name is None or not name.table.is_view or not _is_ungranted(tools, name.table):
            return None
        used[name.table].update(filter(None, [name.column]))
    views = [view for table, columns in used.items() if (view := _read_view(tools, table, columns))]
    if verdict.outcome != "denied" or not used or len(views) < len(used):
        return None
    if not all(view.is_plain and view.needs_nothing_withheld(question) for view in views):
        return None
    tables = frozenset(name.table for view in views for name in view.reads if tools.can_read(name))
    return Lineage(tuple(used), tables, frozenset(name for view in views for name in view.facts)) if tables else None


def _is_ungranted(tools: Toolbox, view: Table) -> bool:
    """A grant of its other columns says that this one is meant to be withheld."""
    access = tools.clearance.access(view)
    return not (access.grants or access.lapsed)


@dataclass
class _ViewQuery:
    tools: Toolbox
    scope: SelectScope
    reads: list[Name]
    outputs: dict[str, exp.Expr]
    """Those that the draft uses, by the view's names for them."""

    @property
    def is_plain(self) -> bool:
        """The model cannot know a filter or a constant. For `price * 0.6 AS cost` it would show the price."""
        select = self.scope.select
        literals = (node.name for node in self._in_outputs(exp.Literal) if not shapes(node))
        return (
            not any(select.args.get(clause) for clause in ("having", "qualify", "limit"))
            and all(map(self._is_join, self.scope.conditions))
            and all(text in TELL_NOTHING or not any(map(str.isalnum, text)) for text in literals)
        )

    @cached_property
    def facts(self) -> set[Name]:
        shown = (column for column in self._shown if not column.find_ancestor(exp.Count))
        return {name for column in shown if (name := self.scope.name_of(column)) and not self._is_key(name)}

    def needs_nothing_withheld(self, question: str) -> bool:
        """It may still look up withheld columns for its other outputs, or to label a group that has a readable key."""
        can_read, asked = self.tools.can_read, set(words(question))
        withheld = [name for name in self.reads if not can_read(name)]
        grouped = () if self._readable_keys else self.scope.groups
        needed = [*self._shown, *(column for key in grouped for column in key.find_all(exp.Column))]
        return (
            all(map(self._is_readable, needed))
            and all(name and (can_read(name) or self._is_key(name)) for name in self._joined_on)
            and all(can_read(Name(name.table)) or self._is_looked_up(name.table) for name in withheld)
            and not any(asked.intersection(words(name.column or "")) for name in withheld if not self._is_key(name))
            and asked.isdisjoint(self._withheld_labels)
        )

    @cached_property
    def _withheld_labels(self) -> set[str]:
        """The words of labels that no key stands for. A store's key stands for `store`, and not for its `manager`."""
        keyed = {stem for name in self._readable_keys for stem in words(f"{name.table.name} {name.column}")}
        labels = (
            label
            for label, output in self.outputs.items()
            if not all(map(self._is_readable, output.find_all(exp.Column)))
        )
        return {stem for label in labels if keyed.isdisjoint(words(label)) for stem in words(label)}

    @cached_property
    def _joined_on(self) -> list[Name | None]:
        scope = self.scope
        shared = {fold(name.name) for join in scope.joins for name in join.args.get("using") or ()}
        compared = (scope.name_of(column) for part in scope.conditions for column in part.find_all(exp.Column))
        return [*compared, *(name for name in self.reads if fold(name.column or "") in shared)]

    @cached_property
    def _shown(self) -> list[exp.Column]:
        is_labelled = bool(self._readable_keys and self._in_outputs(exp.AggFunc))
        return [
            column
            for column in self._in_outputs(exp.Column)
            if not (is_labelled and column.find_ancestor(*_LABELS)) or column.find_ancestor(exp.AggFunc)
        ]

    @cached_property
    def _readable_keys(self) -> list[Name]:
        """Among what it groups by."""
        names = (self.scope.name_of(key) for key in self.scope.groups if isinstance(key, exp.Column))
        return [name for name in names if name and self._is_key(name) and self.tools.can_read(name)]

    def _in_outputs(self, kind: type[_Node]) -> list[_Node]:
        return [node for output in self.outputs.values() for node in output.find_all(kind)]

    def _is_join(self, condition: exp.Expr) -> bool:
        """Not `paid = billed` within one table, which is a filter."""
        sides = [side.unnest() for side in condition.iter_expressions()] if isinstance(condition, exp.EQ) else []
        holders = [self.scope.holders(side) for side in sides if isinstance(side, exp.Column)]
        return len(holders) == 2 and len({source.alias for sources in holders for source in sources}) == 2

    def _is_readable(self, column: exp.Column) -> bool:
        name = self.scope.name_of(column)
        return name is not None and self.tools.can_read(name)

    def _is_key(self, name: Name) -> bool:
        return name.column in self.tools.schema.key_columns(name.table)

    def _is_looked_up(self, table: Table) -> bool:
        """A join with any other table may leave rows out, as a filter does."""
        tables = {name.table for name in self.reads} - {table}
        return any(key.far == table for other in tables for key in self.tools.schema.foreign_keys(other))


def _read_view(tools: Toolbox, view: Table, columns: set[str]) -> _ViewQuery | None:
    """None unless it is one SELECT, of names that the caller may know."""
    whole = tools.clearance.access(view).table  # the caller's catalog may lack its query
    verdict = tools.check(whole.view_sql or "")
    if verdict.outcome == "invalid" or not verdict.reads:
        return None
    try:
        (scope,) = scopes(_without_brackets(sqlglot.parse_one(verdict.query, tools.dialect)), tools.schema)
    except Exception:  # sqlglot reads less than the guard does, and raises more than its own errors
        return None
    outputs: dict[str, exp.Expr]
    selects = scope.select.selects
    if scope.select.is_star and len(selects) == 1 and not selects[0].find(exp.Alias):  # as `* REPLACE (...)` has
        outputs = {name: exp.column(name) for name in columns}
    elif not scope.select.is_star and len(selects) == len(whole.columns):
        outputs = {name: output for name, output in zip(whole.column_names, selects, strict=True) if name in columns}
    else:
        return None
    is_whole = len(scope.sources) == len(scope.nodes)
    return _ViewQuery(tools, scope, tools.schema.read_by(verdict), outputs) if is_whole else None


def _without_brackets(tree: exp.Expr) -> exp.Expr:
    """Engines give a view's joins back as `FROM ((a JOIN b ON ...) JOIN c ON ...)`."""
    while (clause := tree.args.get("from_")) and isinstance(bracket := clause.this, exp.Subquery) and not bracket.alias:
        inner = bracket.this
        tree.set("joins", [*(inner.args.pop("joins", None) or ()), *(tree.args.get("joins") or ())])
        clause.set("this", inner)
    return tree
