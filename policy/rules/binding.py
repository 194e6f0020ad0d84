"""A policy matched with a catalog. Each grant is worked out when it is first needed, and then kept."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from policy.access import BLANK_MASKS, MASK_ORDER, Rule
from policy.catalog import Catalog, Table, TableKey
from policy.dialects import DIALECTS
from policy.errors import PolicyError
from policy.rules.masks import mask_sql
from policy.rules.names import NameMatcher, NameSelection
from policy.rules.policy import GrantRule, MaskRule, Policy, SourceText
from policy.rules.tautology import compared_with_itself
from policy.rules.views import Reads, revealed_at_any_depth
from policy.sql.fragments import SqlFragment, resolve_expression

# Hidden names: a table with None, or with one of its columns.
Secrets = frozenset[tuple[TableKey, str | None]]

_Resolve = Callable[[str, Table, Catalog], SqlFragment]
_Expressions = dict[tuple[str, TableKey, _Resolve], SqlFragment | str]


@dataclass(frozen=True)
class StaleRestriction:
    """A restriction that no longer resolves: a name, expected in `table` if that is known, or SQL with its `error`."""

    name: SourceText
    table: Table | None = None
    error: str = ""


@dataclass(frozen=True)
class BoundMask:
    rule: MaskRule
    value: SqlFragment
    unmasked: SqlFragment


@dataclass
class BoundGrant:
    """A grant on one table, in the catalog's spelling, with attributes not yet written in. Suspended when `stale`."""

    source: GrantRule
    columns: frozenset[str] = frozenset()
    excepted: frozenset[str] = frozenset()
    rows: SqlFragment | None = None
    masks: dict[str, BoundMask] = field(default_factory=dict)
    stale: list[StaleRestriction] = field(default_factory=list)
    # The generated columns that "*" does not give, each with the withheld or masked ones that it is computed from.
    passed_over: dict[str, frozenset[str]] = field(default_factory=dict)

    def gives_plainly(self, column: str) -> bool:
        return column in self.columns and column not in self.masks

    def shows(self, column: str) -> bool:
        """Whether anything of a column's values comes through."""
        return column in self.columns and not (column in self.masks and self.masks[column].rule.kind in BLANK_MASKS)

    @property
    def rule(self) -> Rule:
        source = self.source
        return Rule(source.role, f"roles.{source.role}.tables.{source.table.text}", source.table.line)


@dataclass(frozen=True)
class _RulesByTarget:
    """One role's own rules, by what they name."""

    tables: Mapping[TableKey, list[GrantRule]]
    schemas: Mapping[str, list[GrantRule]]


class Binding:
    """Each role's grants, with their names and SQL resolved in one catalog. The same for every caller."""

    def __init__(self, catalog: Catalog, policy: Policy) -> None:
        self.catalog = catalog
        self.policy = policy
        self.names = NameMatcher(catalog, policy)
        self._targets: dict[str, _RulesByTarget] = {}
        self._grants: dict[tuple[str, TableKey], tuple[BoundGrant, ...]] = {}
        self._view_grants: dict[tuple[str, TableKey], tuple[BoundGrant, ...]] = {}
        self._known: dict[str, Secrets] = {}

    def grants(self, role: str, table: Table) -> tuple[BoundGrant, ...]:
        """This role's own grants on a table, without those that it inherits."""
        grants = self._bound(role, table)
        if not (grants and table.is_view):
            return grants
        if (role, table.key) not in self._view_grants:
            passing = [rule for rule, _ in self.passing_over(role, table)]
            self._view_grants[role, table.key] = tuple(grant for grant in grants if grant.source not in passing)
        return self._view_grants[role, table.key]

    def passing_over(self, role: str, view: Table) -> Iterator[tuple[GrantRule, Reads | None]]:
        """This role's rules for a whole schema that do not give a view, since it shows what they hold back there.

        Each comes with those columns, or with None when what the view shows cannot be worked out.
        """
        for grant in self._bound(role, view):
            rule = grant.source
            holds_back = rule.excepted or rule.masks or self.policy.hidden or not rule.has_every_column
            if not rule.is_schema_wide or not holds_back or grant.stale or self.acknowledges(rule, view):
                continue
            reads = revealed_at_any_depth(view, frozenset(filter(grant.shows, grant.columns)), self.catalog)
            if reads is None:
                yield rule, None
            elif shown := frozenset(read for read in reads if self._holds_back(rule, view.schema, *read)):
                yield rule, shown

    def acknowledges(self, rule: GrantRule, table: Table, column: str | None = None) -> bool:
        selections = map(self.names.select, rule.exposes)
        return any(selection.has_table(table) or column in selection.columns_of(table) for selection in selections)

    def _holds_back(self, rule: GrantRule, schema: str, table: Table, column: str) -> bool:
        grants = (grant for role in self.policy.held_by([rule.role]) for grant in self._bound(role, table))
        return (
            table.schema == schema
            and not self.acknowledges(rule, table, column)
            and not any(
                grant.gives_plainly(column) and not grant.stale and grant.source.rows in (None, rule.rows)
                for grant in grants
            )
        )

    def _bound(self, role: str, table: Table) -> tuple[BoundGrant, ...]:
        targets = self._targets_of(role)
        if table.key not in targets.tables and table.schema not in targets.schemas:
            return ()
        if (role, table.key) not in self._grants:
            groups = (targets.tables.get(table.key, []), targets.schemas.get(table.schema, []))
            bound = (self._bind(rule, table, rules) for rules in groups for rule in rules)
            self._grants[role, table.key] = tuple(grant for grant in bound if grant)
        return self._grants[role, table.key]

    def schema_rules(self, role: str, schema: str) -> Sequence[GrantRule]:
        """This role's own rules for a whole schema, whichever tables they leave out."""
        return self._targets_of(role).schemas.get(schema, [])

    def tables_of(self, roles: Iterable[str], among: Iterable[Table] | None = None) -> list[Table]:
        """The tables that these roles' own rules reach, in the order of `among`, or else of the catalog."""
        targets = [self._targets_of(role) for role in roles]
        tables = {key for target in targets for key in target.tables}
        schemas = {schema for target in targets for schema in target.schemas}
        among = self.catalog.tables if among is None else among
        return [table for table in among if table.key in tables or table.schema in schemas]

    @cached_property
    def granted(self) -> frozenset[TableKey]:
        """The tables on which some role has a grant, even one that is suspended."""
        roles = self.policy.roles
        return frozenset(
            table.key for table in self.tables_of(roles) if any(self.grants(role, table) for role in roles)
        )

    @cached_property
    def hidden(self) -> NameSelection:
        selection = NameSelection()
        for name in self.policy.hidden:
            selection.add(self.names.select(name))
        return self.names.with_inherited(selection)

    @cached_property
    def secrets(self) -> Secrets:
        hidden = self.hidden
        tables = [(table.key, None) for table in self.catalog.tables if hidden.has_table(table)] if hidden else []
        columns = ((key, name) for key, names in hidden.columns.items() for name in names)
        return self.other_databases.union(tables, columns)

    @cached_property
    def other_databases(self) -> Secrets:
        """A MySQL catalog spans the server, so the tables of other applications are secret without being named."""
        catalog = self.catalog
        if not DIALECTS[catalog.dialect].spans_server or not catalog.schema:
            return frozenset()
        others = (table for table in catalog.tables if table.schema != catalog.schema)
        return frozenset((table.key, None) for table in others if not self.hidden.has_table(table))

    def known_to(self, roles: Iterable[str]) -> Secrets:
        """The secrets that these roles' own grants give."""
        return frozenset().union(*map(self._known_to, roles))

    def _known_to(self, role: str) -> Secrets:
        if role not in self._known:
            tables = self.tables_of([role]) if self.secrets else []
            self._known[role] = self.secrets.intersection(
                (table.key, name)
                for table in tables
                if table.key in self.hidden.columns or (table.key, None) in self.secrets
                for grant in self.grants(role, table)
                # A suspended wildcard may have lost the very `except` that kept this table out.
                if not (grant.stale and grant.source.is_schema_wide)
                for name in (None, *grant.columns)
            )
        return self._known[role]

    @cached_property
    def _expressions(self) -> _Expressions:
        return _expressions_on(self.catalog)

    def _targets_of(self, role: str) -> _RulesByTarget:
        if role not in self._targets:
            tables: dict[TableKey, list[GrantRule]] = {}
            schemas: dict[str, list[GrantRule]] = {}
            for rule in self.policy.roles[role].grants:
                if not rule.is_schema_wide:
                    if table := self.names.table(rule.table.text):
                        tables.setdefault(table.key, []).append(rule)
                elif (schema := self.names.schema(rule.table.text)) is not None:
                    schemas.setdefault(schema, []).append(rule)
            self._targets[role] = _RulesByTarget(tables, schemas)
        return self._targets[role]

    def _bind(self, rule: GrantRule, table: Table, namesakes: list[GrantRule]) -> BoundGrant | None:
        # A child would show its parent's rows without the parent's restrictions.
        if rule.is_schema_wide and (table.parents or table.key in self.hidden.tables):
            return None
        if rule.table.text == "*" and table.schema in self.hidden.schemas:
            return None
        grant = BoundGrant(rule)
        for name in rule.excepted:
            selection = self._restricted(name, grant, table)
            if selection.has_table(table):
                return None
            grant.excepted |= selection.columns_of(table)
        listed = (self.names.column(name.text, table) for name in rule.columns if name.text != "*")
        named = frozenset(column for column in listed if column is not None)
        starred = set(table.column_names) - self.hidden.columns.get(table.key, set()) if rule.has_every_column else ()
        grant.columns = named.union(starred) - grant.excepted
        if rule.rows:
            grant.rows = self._expression(rule.rows, grant, table, _resolve_filter)
        for mask in sorted(rule.masks, key=lambda mask: MASK_ORDER.index(mask.kind)):
            self._add_mask(mask, grant, table)
        for column, sources in table.sources.items():
            held_back = frozenset(source for source in sources if not grant.gives_plainly(source))
            if held_back and column not in named and grant.gives_plainly(column):
                grant.passed_over[column] = held_back
        grant.columns = grant.columns.difference(grant.passed_over)
        grant.stale += self._stale_secrets(rule, table)
        if rule.has_every_column:
            lost = (m for m in self.names.migrations if m.table is table and self.names.is_lost(m))
            grant.stale += (StaleRestriction(migration.written, table) for migration in lost)
        if len(namesakes) > 1:
            # Two spellings of one key: their union would undo whichever is the narrower.
            lines = " and ".join(f"{namesake.table.text!r} (line {namesake.table.line})" for namesake in namesakes)
            grant.stale.append(StaleRestriction(namesakes[-1].table, error=f"{lines} name the same thing. Keep one."))
        return grant

    def _restricted(self, name: SourceText, grant: BoundGrant, table: Table) -> NameSelection:
        """What a name under `except` or `masks` means for this table. One that does not resolve suspends the grant."""
        wide = grant.source.is_schema_wide
        if name.tag is None and not wide and (columns := self.names.restricted(name.text, table)) is not None:
            return NameSelection(columns={table.key: columns})
        selection = self.names.select(name, table.schema if name.tag is None else None)
        if name.tag is None and not wide:
            if table.key not in selection.columns:
                grant.stale.append(StaleRestriction(name, table))
                return NameSelection()
        elif name.tag is None and selection and not selection.touches(table.schema):
            grant.stale.append(StaleRestriction(name, error=f"{name.text!r} is outside {grant.source.table.text}."))
        else:
            misses = (miss for miss in selection.unresolved if miss.table in (None, table.key))
            grant.stale += (StaleRestriction(miss.name, table if miss.table else None) for miss in misses)
        return selection

    def _add_mask(self, rule: MaskRule, grant: BoundGrant, table: Table) -> None:
        masked = self._restricted(rule.column, grant, table).columns_of(table) - grant.masks.keys()
        for column in (column for column in table.columns if column.name in masked):
            texts = mask_sql(rule, column, self.catalog.dialect)
            value, unmasked = (
                self._expression(SourceText(sql, rule.column.line), grant, table, resolve_expression) for sql in texts
            )
            if value is not None and unmasked is not None:
                grant.masks[column.name] = BoundMask(rule, value, unmasked)

    def _expression(self, sql: SourceText, grant: BoundGrant, table: Table, resolve: _Resolve) -> SqlFragment | None:
        key = (sql.text, table.key, resolve)
        if key not in self._expressions:
            try:
                self._expressions[key] = resolve(sql.text, table, self.catalog)
            except PolicyError as error:
                self._expressions[key] = str(error)
        found = self._expressions[key]
        if isinstance(found, str):
            grant.stale.append(StaleRestriction(sql, table, found))
            return None
        return found

    def _stale_secrets(self, rule: GrantRule, table: Table) -> Iterator[StaleRestriction]:
        """Wildcards pass over hidden names, so they are suspended while they may be covering a renamed one."""
        for miss in self.hidden.unresolved:
            if miss.table is not None:
                if miss.table == table.key and rule.has_every_column:
                    yield StaleRestriction(miss.name, table)
            elif rule.is_schema_wide or (
                rule.has_every_column and (miss.may_be_column or table.columns_like(miss.name.text))
            ):
                yield StaleRestriction(miss.name)


@lru_cache(4)
def _expressions_on(catalog: Catalog) -> _Expressions:
    """Shared by all policies on a catalog. Resolving is most of a review's cost, and an edit changes few filters."""
    return {}


def _resolve_filter(text: str, table: Table, catalog: Catalog) -> SqlFragment:
    rows = resolve_expression(text, table, catalog)
    if name := compared_with_itself(rows):
        raise PolicyError(
            f"The filter compares the column {name!r} with itself, which restricts nothing. "
            f"For an attribute write :{name}, and in a subquery write each column with its table."
        )
    return rows
