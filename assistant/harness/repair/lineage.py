"""Whether what a draft takes from ungranted views can be had from the caller's own tables. No view is run for this."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import sqlglot
from sqlglot import exp

from assistant.harness.literals import TELL_NOTHING, shapes
from assistant.harness.repair.scopes import SelectScope, scopes
from assistant.harness.retrieval.bm25 import words
from assistant.harness.schema import Name
from assistant.harness.toolbox import Toolbox
from policy import Table, Verdict

_LABELS = (exp.DPipe, exp.Concat, exp.ConcatWs)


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
    outputs: list[exp.Expr]
    """Those that the draft uses."""

    @property
    def is_plain(self) -> bool:
        """The model cannot know a filter or a constant. For `price * 0.6 AS cost` it would show the price."""
        select, conditions = self.scope.select, self.scope.conditions
        literals = (node.name for output in self.outputs for node in output.find_all(exp.Literal) if not shapes(node))
        return (
            not any(select.args.get(clause) for clause in ("having", "qualify", "limit"))
            and all(isinstance(condition, exp.EQ) for condition in conditions)
            and all(isinstance(side.unnest(), exp.Column) for part in conditions for side in part.iter_expressions())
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
        grouped = () if self._has_readable_key else self.scope.groups
        needed = [*self._shown, *(column for key in grouped for column in key.find_all(exp.Column))]
        joined = (column for part in self.scope.conditions for column in part.find_all(exp.Column))
        return (
            all((name := self.scope.name_of(column)) and can_read(name) for column in needed)
            and all(
                (name := self.scope.name_of(column)) and (can_read(name) or self._is_key(name)) for column in joined
            )
            and all(can_read(Name(name.table)) or self._is_looked_up(name.table) for name in withheld)
            and not any(asked.intersection(words(name.column or "")) for name in withheld if not self._is_key(name))
        )

    @cached_property
    def _shown(self) -> list[exp.Column]:
        columns = [column for output in self.outputs for column in output.find_all(exp.Column)]
        is_labelled = self._has_readable_key and any(output.find(exp.AggFunc) for output in self.outputs)
        return [
            column
            for column in columns
            if not (is_labelled and column.find_ancestor(*_LABELS)) or column.find_ancestor(exp.AggFunc)
        ]

    @cached_property
    def _has_readable_key(self) -> bool:
        names = (self.scope.name_of(key) for key in self.scope.groups if isinstance(key, exp.Column))
        return any(name and self._is_key(name) and self.tools.can_read(name) for name in names)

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
    outputs: list[exp.Expr]
    if scope.select.is_star and len(scope.select.selects) == 1:
        outputs = [exp.column(name) for name in columns]
    elif not scope.select.is_star and len(scope.select.selects) == len(whole.columns):
        outputs = [
            output for output, name in zip(scope.select.selects, whole.column_names, strict=True) if name in columns
        ]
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
