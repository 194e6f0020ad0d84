"""What an import has found, as far as the roles have a use for it and may all know it."""

import re
from collections import defaultdict
from collections.abc import Iterable

from sqlglot import exp

from assistant.harness.notes import Metric, Notes, written_join
from assistant.harness.schema import Name
from assistant.profile.joins import Join
from policy import Guard, Table
from policy.catalog import fold

Entries = dict[str, object] | list[object]


class Additions:
    """The first to describe something wins, and the notes as they stand come before any source."""

    def __init__(self, guard: Guard, notes: Notes) -> None:
        self.catalog = guard.catalog
        self.left_out: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """By reason: the names or places that it applies to. It holds no value."""
        self._notes = notes
        self._roles = [guard.clearance([role]) for role in guard.policy.roles]
        self._descriptions: dict[str, str] = {}
        self._glossary: dict[str, str] = {}
        self._filters: dict[str, str] = {}
        self._metrics: list[Metric] = []
        self._joins: list[str] = []
        self._described = {fold(label): text for label, text in notes.descriptions.items()}
        self._known_joins = {join.ends for join in notes.added_joins(self.catalog) + notes.dropped_joins(self.catalog)}
        self._known_joins |= {
            Join(table.key, key.columns, (key.schema, key.table), key.references, "declared").ends
            for table in self.catalog.tables
            for key in table.foreign_keys
        }

    def sections(self) -> dict[str, Entries]:
        """The new entries, by their heading in the file."""
        sections: dict[str, Entries] = {
            "descriptions": dict(self._descriptions),
            "glossary": dict(self._glossary),
            "metrics": [metric.model_dump(mode="json", exclude_defaults=True) for metric in self._metrics],
            "joins": list(self._joins),
            "filters": dict(self._filters),
        }
        return {heading: entries for heading, entries in sections.items() if entries}

    def leave_out(self, reason: str, what: str) -> None:
        self.left_out[reason][what] = None

    def describe(self, name: Name, text: str) -> None:
        label = self.catalog.label(name.table, name.column)
        if not text or not self._are_read([name.table]):
            return
        if fold(label) not in self._described:
            self._descriptions[label] = self._described[fold(label)] = text
        elif self._described[fold(label)] != text:
            self._keep(label)

    def define(self, term: str, meaning: str) -> None:
        if not self._is_defined(term):
            self._glossary[term] = meaning

    def add_metric(self, metric: Metric, tables: Iterable[Table]) -> None:
        if not self._are_read(tables):
            return
        if not self._is_defined(metric.name):
            synonyms = tuple(name for name in metric.synonyms if not self._is_defined(name))
            self._metrics.append(metric.model_copy(update={"synonyms": synonyms}))
        elif all(known.sql != metric.sql for known in self._notes.metrics):
            self._keep(metric.name)

    def add_join(self, join: Join) -> None:
        tables = [self.catalog.table(name, schema) for schema, name in (join.table, join.target)]
        if join.ends not in self._known_joins and self._are_read(filter(None, tables)):
            self._known_joins.add(join.ends)
            text, names = (
                written_join(join, self.catalog),
                (join.table[1], join.target[1], *join.columns, *join.references),
            )
            if any(re.search(r"[.=]|\s(AND|and)\s", name) for name in names):
                self.leave_out("joins on names that hold `.`, `=` or AND", text)
            else:
                self._joins.append(text)

    def add_filter(self, table: Table, conditions: Iterable[exp.Expr]) -> None:
        label = self.catalog.label(table)
        if not self._are_read([table]):
            return
        kept = [
            f"({sql})" if isinstance(condition, exp.Or) else sql
            for condition in conditions
            if self._holds_no_secret(table, condition) and (sql := condition.sql(self.catalog.dialect, comments=False))
        ]
        written = next((text for known, text in self._notes.filters.items() if fold(known) == fold(label)), None)
        if kept and written is None:
            self._filters[label] = " AND ".join(kept)
        elif kept and written != " AND ".join(kept):
            self._keep(f"the filter of {label}")

    def may_list_values(self, name: Name) -> bool:
        """Whether every role reads the column whole. If not, that is recorded."""
        if not self._are_read([name.table]):
            return False
        if all(role.access(name.table).is_whole(name.column or "") for role in self._roles):
            return True
        self.leave_out("values that some role may not read, of", self.catalog.label(name.table, name.column))
        return False

    def _holds_no_secret(self, table: Table, condition: exp.Expr) -> bool:
        """A flag's 0 or 1 tells nothing. A key's may be somebody's id."""
        columns = [column.name for column in condition.find_all(exp.Column)]
        is_flag = len(columns) == 1 and columns[0] not in table.primary_key and not fold(columns[0]).endswith("id")
        leaves = [node for node in condition.walk() if node.is_leaf() and not isinstance(node, _NO_VALUES)]
        if all(is_flag and leaf.is_number and leaf.name in ("0", "1") for leaf in leaves):
            return True
        return all(self.may_list_values(Name(table, column)) for column in columns)

    def _are_read(self, tables: Iterable[Table]) -> bool:
        """Notes on the others, such as dbt's raw and staging tables, would only draw them into prompts."""
        for table in tables:
            if not any(access.grants or access.lapsed for access in (role.access(table) for role in self._roles)):
                self.leave_out("tables that no role may read", self.catalog.label(table))
                return False
        return True

    def _is_defined(self, term: str) -> bool:
        names = (name for metric in [*self._notes.metrics, *self._metrics] for name in metric.names)
        return fold(term) in map(fold, [*self._notes.glossary, *self._glossary, *names])

    def _keep(self, what: str) -> None:
        self.leave_out("what the notes already say otherwise (delete an entry to import it again)", what)


_NO_VALUES = (exp.Identifier, exp.Null, exp.Boolean, exp.CurrentDate, exp.CurrentTimestamp, exp.DataType)
