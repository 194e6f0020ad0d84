"""Find the sums, averages and counts whose rows a join repeats. Keys raise the suspicion, and a probe settles it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from sqlglot import exp

from assistant.harness.repair.scopes import SelectScope, scopes
from assistant.harness.retrieval.bm25 import words
from assistant.harness.toolbox import Toolbox
from policy import Table
from policy.catalog import fold

_MOST_PROBES = 4
_MOST_JOINS = 16  # the search along keys is cubic, and holds up the event loop
_ROW = "rolesql_row"
_TOTAL = re.compile("total|amount|balance|revenue|sales", re.IGNORECASE)
_COUNTED = re.compile(r"\b(?:how many|number of|count of|count the) ((?:\w+ ){0,2}?\w+s)\b", re.IGNORECASE)


async def repeated_rows(tools: Toolbox, tree: exp.Expr, question: str) -> list[str]:
    joining = (_Joined(scope) for scope in scopes(tree, tools.schema) if 0 < len(scope.joins) <= _MOST_JOINS)
    suspects = [suspect for joined in joining for suspect in joined.suspects(question)]
    found = []
    distinct = {(id(suspect.joined), suspect.alias): suspect for suspect in suspects}
    for suspect in list(distinct.values())[:_MOST_PROBES]:
        is_repeated = await tools.finds(suspect.probe(tools))
        if is_repeated or (is_repeated is None and suspect.is_certain):
            found.append(suspect.describe(tools.dialect))
    return found


@dataclass
class _Joined:
    """What one SELECT joins. Its tables and subqueries are known by their aliases."""

    scope: SelectScope
    _fixed: dict[str, set[str]] = field(default_factory=dict)

    @cached_property
    def nodes(self) -> dict[str, exp.Expr]:
        return {fold(node.alias_or_name): node for node in self.scope.nodes}

    @cached_property
    def tables(self) -> dict[str, Table]:
        return {source.alias: source.table for source in self.scope.sources}

    def suspects(self, question: str) -> Iterator["_Suspect"]:
        select = self.scope.select
        for call in select.find_all(exp.Sum, exp.Avg, exp.Count):
            is_own = call.parent_select is select and not (
                isinstance(call.parent, exp.Window) and call.arg_key == "this"
            )
            if is_own and not isinstance(call.this, exp.Distinct):
                aliases = self._counted(call, question) if isinstance(call, exp.Count) else self._measured(call.this)
                # A quantity times its product's price has the rows of the quantity.
                finest = max(aliases, key=lambda alias: len(self.fixed_by(alias)), default="")
                if finest and aliases <= self.fixed_by(finest) < self.nodes.keys():
                    suspect = _Suspect(self, call, finest)
                    yield from () if suspect.is_asked_for(question) else (suspect,)

    def owner(self, column: exp.Expr) -> str:
        """The alias of a column's table or subquery, or "" where it is not known."""
        if not isinstance(column, exp.Column):
            return ""
        if column.table:
            return fold(column.table) if fold(column.table) in self.nodes else ""
        if self.scope.is_derived(column):
            derived = self.nodes.keys() - self.tables.keys()
            return derived.pop() if len(derived) == 1 else ""
        holders = [source.alias for source in self.scope.sources if source.spelling(column.name)]
        return holders[0] if len(holders) == 1 else ""

    def fixed_by(self, alias: str) -> set[str]:
        """The aliases that have at most one row for each row of this one, within a group."""
        if alias in self._fixed:
            return self._fixed[alias]
        fixed, size, groups = {alias}, 0, self.scope.groups
        while size < len(fixed):
            size = len(fixed)
            equal = (near for near, far in self.equalities if far in groups or self._owners(far) <= fixed)
            given = [(self.owner(column), column.name) for column in (*groups, *equal)]
            for other, table in self.tables.items():
                if table.is_unique(table.spelled(name for owner, name in given if owner == other)):
                    fixed.add(other)
        return self._fixed.setdefault(alias, fixed)

    @cached_property
    def equalities(self) -> list[tuple[exp.Expr, exp.Expr]]:
        """Each in both directions."""
        pairs = [(part.left, part.right) for part in self.scope.conditions if isinstance(part, exp.EQ)]
        for join in self.scope.joins:
            joined = fold(join.this.alias_or_name)
            for name in (shared.name for shared in join.args.get("using") or ()):
                earlier = next((alias for alias, table in self.tables.items() if table.columns_like(name)), joined)
                pairs.append((exp.column(name, earlier), exp.column(name, joined)))
        return [*pairs, *((right, left) for left, right in pairs)]

    def _owners(self, node: exp.Expr) -> set[str]:
        return set(map(self.owner, node.find_all(exp.Column)))

    def _measured(self, value: exp.Expr) -> set[str]:
        """The columns that a CASE only tests add nothing up."""
        nodes = value.walk(prune=_is_test)
        aliases = {self.owner(node) for node in nodes if isinstance(node, exp.Column) and not _is_test(node)}
        return set() if "" in aliases else aliases

    def _counted(self, call: exp.Count, question: str) -> set[str]:
        """`COUNT(c.id)` may well count a customer's orders, so it is the question that says what is counted."""
        grouped = set(map(self.owner, self.scope.groups)) | self.fixed_by("")
        owner = self.owner(call.this)
        if not any(self.fixed_by(alias) >= self.nodes.keys() for alias in self.nodes) and self._is_beside_other(call):
            return {owner} - grouped
        asked = [words(noun) for noun in _COUNTED.findall(question)]
        named = {
            alias
            for alias, table in self.tables.items()
            if (stems := words(table.name)) and any(noun[-len(stems) :] == stems for noun in asked)
        }
        is_plain = isinstance(call.this, exp.Star | exp.Literal) or owner in named
        return named - grouped if is_plain and len(named) == len(asked) == 1 else set()

    def _is_beside_other(self, call: exp.Count) -> bool:
        """Whether the rows of another table are counted or added up too."""
        calls = self.scope.select.find_all(exp.Sum, exp.Avg, exp.Count)
        others = {alias for other in calls if other.parent_select is self.scope.select for alias in self._owners(other)}
        return bool(others - self._owners(call))


@dataclass
class _Suspect:
    joined: _Joined
    call: exp.Expr
    alias: str

    def is_asked_for(self, question: str) -> bool:
        """As "the credits of all classes" takes a course's credits once for each of its classes.

        A draft that starts from the classes says the same, unless what it adds up is already a total.
        """
        joined, asked = self.joined, set(words(question))
        named = {alias for alias, table in joined.tables.items() if asked.issuperset(words(table.name))}
        is_total = isinstance(self.call, exp.Count) or _TOTAL.search(self.call.this.sql())
        subjects = named if is_total else {*named, next(iter(joined.nodes))}
        return self.alias not in named and any(joined.fixed_by(alias) >= joined.nodes.keys() for alias in subjects)

    def probe(self, tools: Toolbox) -> exp.Select:
        """It has a row if some row is taken twice in one group."""
        scope, node = self.joined.scope, self.joined.nodes[self.alias]
        table, qualifier = self.joined.tables.get(self.alias), _qualifier(node)
        rows = scope.rows()
        if (
            table
            and table.primary_key
            and all(tools.clearance.access(table).is_whole(key) for key in table.primary_key)
        ):
            identity = [exp.column(key, qualifier, quoted=True) for key in table.primary_key]
        else:
            identity = [exp.column(_ROW, qualifier)]
            read = [name for name in table.column_names if self._reads(name)] if table else []
            shown = [exp.column(name, quoted=True) for name in read] if table else [exp.Star()]
            number = exp.alias_(exp.Window(this=exp.RowNumber(), over="OVER"), _ROW)
            copied = SelectScope(rows, scope.schema).nodes[scope.nodes.index(node)]
            copied.replace(exp.select(*shown, number).from_(node.copy()).subquery(qualifier))
        taken = exp.Count(this=exp.Case(ifs=[exp.If(this=identity[0].is_(exp.Null()).not_(), true=self._counted)]))
        return rows.group_by(*identity, *(group.copy() for group in scope.groups)).having(taken > 1)

    @property
    def is_certain(self) -> bool:
        """For when the probe is too slow: a table joins by its foreign key, and nothing limits its rows."""
        joined = self.joined
        fixed = {joined.tables.get(alias) for alias in joined.fixed_by(self.alias)}
        limits = [*joined.scope.groups, *(part for part in joined.scope.conditions if not _is_join(part))]
        limited = {joined.owner(column) for limit in limits for column in limit.find_all(exp.Column)}
        return limited <= joined.fixed_by(self.alias) and any(
            key.far in fixed
            for alias in self._repeating
            if (table := joined.tables.get(alias)) and table.primary_key
            for key in joined.scope.schema.foreign_keys(table)
        )

    def describe(self, dialect: str) -> str:
        joined, call = self.joined, self.call.sql(dialect)
        others = " and ".join(map(self._label, self._repeating))
        uses = (column for column in joined.scope.columns if joined.owner(column) not in joined.fixed_by(self.alias))
        clauses = {
            type(column.find_ancestor(exp.Join, exp.Where, exp.Select)) for column in uses if joined.owner(column)
        }
        table = joined.tables.get(self.alias)
        if isinstance(self.call, exp.Count) and table and len(table.primary_key) == 1:
            source = next(source for source in joined.scope.sources if source.alias == self.alias)
            fix = f"use COUNT(DISTINCT {source.column(table.primary_key[0]).sql(dialect)})"
        elif exp.Select in clauses:
            fix = f"aggregate {self._label(self.alias)} in a subquery of its own, before the join"
        else:
            fix = "test it with EXISTS instead" if exp.Where in clauses else "remove that join, or use EXISTS"
        return f"The join with {others} repeats rows of {self._label(self.alias)} in {call}: {fix}."

    @property
    def _counted(self) -> exp.Expr:
        value = self.call.this
        return exp.Literal.number(1) if isinstance(value, exp.Star | None) else value.copy()

    @cached_property
    def _repeating(self) -> list[str]:
        """The nearest of the aliases that may have several rows for one."""
        joined = self.joined
        fixed = joined.fixed_by(self.alias)
        loose = [alias for alias in joined.nodes if alias not in fixed]
        adjacent = {joined.owner(near) for near, far in joined.equalities if joined.owner(far) in fixed}
        return [alias for alias in loose if alias in adjacent] or loose

    def _reads(self, name: str) -> bool:
        joined = self.joined
        shared = (node for join in joined.scope.joins for node in join.args.get("using") or ())
        columns = (c for c in joined.scope.select.find_all(exp.Column) if fold(c.table) in ("", self.alias))
        return any(fold(node.name) == fold(name) for node in (*shared, *columns))

    def _label(self, alias: str) -> str:
        node = self.joined.nodes[alias]
        return (node.name if isinstance(node, exp.Table) else node.alias) or "a subquery"


def _qualifier(node: exp.Expr) -> exp.Identifier:
    name: exp.Identifier = (node.args["alias"].this if node.alias else node.this).copy()
    return name


def _is_test(node: exp.Expr) -> bool:
    return isinstance(node, exp.Predicate) or (isinstance(node.parent, exp.If | exp.Case) and node.arg_key == "this")


def _is_join(condition: exp.Expr) -> bool:
    return isinstance(condition, exp.EQ) and all(isinstance(side, exp.Column) for side in condition.iter_expressions())
