"""Lint: errors are names and SQL that do not resolve, and warnings are grants that give more than they seem to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from typing import Literal

from policy.catalog import Catalog, Table
from policy.nearest import suggestion
from policy.rules.binding import Binding, BoundGrant
from policy.rules.names import ColumnMigration
from policy.rules.policy import GrantRule, Policy, Role, SourceText
from policy.tools.exposures import ExposureFinder, GrantsByTable

_NAMES_SHOWN = 8


@dataclass(frozen=True, order=True)
class Finding:
    line: int
    severity: Literal["error", "warning"]
    code: str
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.severity}: {self.message}"


def lint(policy: Policy, catalog: Catalog, previous: Catalog | None = None) -> list[Finding]:
    """In the order of the file. With `previous`, also what wildcards have come to grant since that catalog."""
    return Linter(Binding(catalog, policy), previous).run()


class Linter:
    """With `tables`, the grants on all other tables are taken to be without findings."""

    def __init__(self, binding: Binding, previous: Catalog | None = None, tables: Set[Table] | None = None) -> None:
        self._binding = binding
        self._catalog = binding.catalog
        self._names = binding.names
        self._previous = previous
        self._tables = {table: None for table in self._catalog.tables if tables is None or table in tables}
        self._exposures = ExposureFinder(binding)
        self.flagged: set[Table] = set()
        """After `run`, the tables whose grants have findings."""

    def run(self) -> list[Finding]:
        return sorted(set(self._findings()))

    def _findings(self) -> Iterator[Finding]:
        policy = self._binding.policy
        for name in (*policy.hidden, *(name for members in policy.tags.values() for name in members)):
            for miss in self._names.select(name).unresolved:
                table = self._catalog.table(miss.table[1], miss.table[0]) if miss.table else None
                yield self._stale(miss.name, table)
        for migration in self._names.migrations:
            yield from self._migration(migration)
        for role in policy.roles.values():
            for rule in role.grants:
                table = None if rule.is_schema_wide else self._names.table(rule.table.text)
                if table is None or table in self._tables:
                    yield from self._flagging(table, self._unknown_names(rule, table))
            yield from self._role(role)

    def _flagging(self, table: Table | None, findings: Iterable[Finding]) -> Iterator[Finding]:
        for finding in findings:
            if table:
                self.flagged.add(table)
            yield finding

    def _migration(self, migration: ColumnMigration) -> Iterator[Finding]:
        table, old, new, line = migration.table, migration.old, migration.new, migration.written.line
        if table is None:
            message = f"{migration.written.text!r} names no table's column. Write it as table.column."
            yield Finding(line, "error", "unknown_table", message)
        elif self._names.is_lost(migration):
            yield self._stale(migration.written, table)
        elif not table.columns_like(new):
            hint = suggestion(new, (name for name in table.column_names if name != old))
            message = f"{self._catalog.label(table)} has no column {new!r} yet.{hint} If it was added, fix this name."
            yield Finding(line, "warning", "migration_pending", message)
        elif old is None or not table.columns_like(old):
            step = "Remove this entry." if old is None else f"Write it for {old!r} throughout, and remove this entry."
            yield Finding(line, "warning", "migration_done", f"{self._catalog.label(table, new)} is there now. {step}")

    def _stale(self, name: SourceText, table: Table | None) -> Finding:
        message = f"{self._names.explain_miss(name, table)} Grants that it narrows are suspended."
        is_column = table or "*." in name.text
        if is_column and all(name != migration.written for migration in self._names.migrations):
            owner, column = self._catalog.label(table) if table else "TABLE", name.text.rpartition(".")[2]
            message += (
                f" If the column is yet to come, add `upcoming: [{owner}.{column}]` to the policy,"
                f" or `renames: {{{owner}.OLD_NAME: {column}}}`."
            )
        return Finding(name.line, "error", "stale_name", message)

    def _role(self, role: Role) -> Iterator[Finding]:
        rights = GrantsByTable(self._binding, role.name)
        errors: dict[tuple[int, str], set[str]] = defaultdict(set)
        for table in self._binding.tables_of(rights.roles, self._tables):
            for grant in self._binding.grants(role.name, table):
                for stale in grant.stale:
                    self.flagged.add(table)
                    if stale.error:
                        errors[stale.name.line, stale.error].add(self._catalog.label(table))
                    else:
                        yield self._stale(stale.name, stale.table)
            yield from self._flagging(table, self._warnings(role, table, rights))
        for (line, error), tables in errors.items():
            message = f"{error} The grant of {role.name!r} on {listed(tables)} is suspended."
            yield Finding(line, "error", "suspended_grant", message)

    def _warnings(self, role: Role, table: Table, rights: GrantsByTable) -> Iterator[Finding]:
        grants = rights[table]
        for grant in (grant for grant in grants if grant.source.role == role.name):
            yield from self._new_columns(grant, table)
            for other in grants:
                yield from self._undone(grant, other, table)
        for rule, code, message in self._exposures.on_table(role.name, table, rights):
            yield Finding(rule.table.line, "warning", code, message)
        for rule in self._binding.schema_rules(role.name, table.schema):
            selections = (self._names.select(name, None if name.tag else table.schema) for name in rule.excepted)
            if any(selection.has_table(table) for selection in selections):
                for other in (other for other in grants if other.source.role != rule.role):
                    yield _cannot_narrow(rule, f"`except` does not withhold {self._catalog.label(table)}", other)

    def _unknown_names(self, rule: GrantRule, table: Table | None) -> Iterator[Finding]:
        names = self._names
        columns = [name for name in rule.columns if name.text != "*"]
        if rule.is_schema_wide:
            if names.schema(rule.table.text) is None:
                yield Finding(rule.table.line, "error", "unknown_schema", names.explain_miss(rule.table))
            for name in (name for name in columns if not names.tables_with(name.text)):
                yield Finding(name.line, "error", "unknown_column", f"no table has a column {name.text!r}.")
        elif table:
            for name in (name for name in columns if names.restricted(name.text, table) is None):
                yield Finding(name.line, "error", "unknown_column", names.explain_miss(name, table))
        else:
            yield Finding(rule.table.line, "error", "unknown_table", names.explain_miss(rule.table))
        for name in (name for name in rule.exposes if not names.select(name)):
            yield Finding(name.line, "warning", "unused_acknowledgement", f"{name.text!r} is no table or column.")

    def _undone(self, grant: BoundGrant, other: BoundGrant, table: Table) -> Iterator[Finding]:
        """Grants add up, so a restriction holds only if no other grant of the role goes round it."""
        rule = grant.source
        # Excepting something from a wildcard and then granting it by name is deliberate.
        if other is grant or (rule.is_schema_wide and other.source.role == rule.role):
            return
        label = self._catalog.label(table)
        # Lifting a mask on some rows adds something, and narrows nothing.
        shared = (grant.columns & other.columns) - (other.masks.keys() - grant.masks.keys())
        if columns := grant.excepted & other.columns:
            what = f"`except` does not withhold {listed(columns)} of {label}"
        elif other.rows is not None:
            return
        elif columns := other.columns.intersection(grant.masks).difference(other.masks):
            what = f"the mask does not hide {listed(columns)} of {label}"
        elif grant.rows is not None and (shared or not grant.columns):
            what = f"`rows` does not narrow {listed(shared) or 'the count'} of {label}"
        elif grant.columns < other.columns and not other.masks:
            what = f"this does not withhold {listed(other.columns - grant.columns)} of {label}"
        else:
            return
        yield _cannot_narrow(rule, what, other)

    def _new_columns(self, grant: BoundGrant, table: Table) -> Iterator[Finding]:
        rule = grant.source
        if self._previous is None:
            return
        before = self._previous.table(table.name, table.schema)
        if before is None and rule.is_schema_wide:
            message = f"{rule.table.text} now grants {rule.role!r} the new table {self._catalog.label(table)}."
            yield Finding(rule.table.line, "warning", "new_table", message)
        elif before is not None and rule.has_every_column:
            named = {self._names.column(name.text, table) for name in rule.columns}
            for column in grant.columns.difference(before.column_names, named):
                message = f'"*" now grants {rule.role!r} the new column {self._catalog.label(table, column)}.'
                yield Finding(rule.table.line, "warning", "new_column", message)


def _cannot_narrow(rule: GrantRule, what: str, other: BoundGrant) -> Finding:
    message = (
        f"{what}: {rule.role!r} also holds {other.rule}, and grants add up. "
        "Narrow that one, or grant here only what it lacks."
    )
    return Finding(rule.table.line, "warning", "cannot_narrow", message)


def listed(names: frozenset[str] | set[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(sorted(names)[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
