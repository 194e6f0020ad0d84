"""Which columns a profile reads. It holds no value that no role could read for itself."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from assistant.profile.types import Alias
from policy import Catalog, Policy, Table
from policy.catalog import TableKey
from policy.rules.binding import Binding
from policy.sql.table_nodes import written_schema

_Columns = dict[TableKey, frozenset[str]]


@dataclass(frozen=True)
class TablePlan:
    table: Table
    columns: frozenset[str]
    common: frozenset[str]
    """Those that every reader of one of `columns` reads whole too. Only these may choose the rows of a sample."""


@dataclass(frozen=True)
class ProfilePlan:
    catalog: Catalog
    tables: Mapping[TableKey, TablePlan]
    aliases: Mapping[TableKey, Alias]

    def reads(self, table: Table, column: str) -> bool:
        return table.key in self.tables and column in self.tables[table.key].columns

    @property
    def digest(self) -> str:
        tables = [(key, sorted(plan.columns), sorted(plan.common)) for key, plan in self.tables.items()]
        return sha256(ascii((self.catalog.fingerprint, tables)).encode()).hexdigest()[:32]


def plan_profile(catalog: Catalog, policy: Policy, *, every_role: bool = False) -> ProfilePlan:
    """The columns that some role reads with no row filter and no mask, or only those that `every_role` does."""
    binding, aliases = Binding(catalog, policy), dict(_aliases(catalog))
    some: _Columns = {}
    common: _Columns = {}
    readers = dict.fromkeys((table.key for table in catalog.tables), 0)
    for role in policy.roles:
        for key, columns in _whole_columns(binding, role, aliases).items():
            some[key] = some.get(key, columns) | columns
            common[key] = common.get(key, columns) & columns
            readers[key] += 1
    read = {key: common[key] for key in common if readers[key] == len(policy.roles)} if every_role else some
    plans = (TablePlan(table, read[table.key], common[table.key]) for table in catalog.tables if read.get(table.key))
    return ProfilePlan(catalog, {plan.table.key: plan for plan in plans}, aliases)


def _whole_columns(binding: Binding, role: str, aliases: Mapping[TableKey, Alias]) -> _Columns:
    """Without the aliases of what it reads anyway, which would only repeat every value."""
    whole: _Columns = {}
    for held in binding.policy.held_by([role]):
        for table in binding.tables_of([held]):
            for grant in binding.grants(held, table):
                if grant.rows is None and not grant.stale and (columns := grant.columns - grant.masks.keys()):
                    whole[table.key] = whole.get(table.key, frozenset()) | columns
    return {
        key: columns
        for key, columns in whole.items()
        if not ((alias := aliases.get(key)) and whole.get(alias.table, set()) >= {alias.columns[c] for c in columns})
    }


def _aliases(catalog: Catalog) -> Iterator[tuple[TableKey, Alias]]:
    for view in catalog.tables:
        if view.view_sql and (alias := _alias(view, view.view_sql, catalog)):
            yield view.key, alias


def _alias(view: Table, sql: str, catalog: Catalog) -> Alias | None:
    try:
        query = parse_one(sql, catalog.dialect)
    except (SqlglotError, RecursionError):
        return None
    clauses = {name for name, clause in query.args.items() if clause}
    if not isinstance(query, exp.Select) or clauses - {"order"} != {"expressions", "from_"}:
        return None
    source = query.args["from_"].this
    if not isinstance(source, exp.Table) or source.args.get("only") or source.args.get("sample"):
        return None
    tables = catalog.tables_like(source.name, written_schema(source, catalog))
    if len(tables) != 1 or tables[0].is_view:
        return None
    [table], selected = tables, [column.unalias() for column in query.selects]
    if len(selected) == 1 and selected[0].is_star:
        names = view.column_names
    else:
        names = tuple(column.name if isinstance(column, exp.Column) else "" for column in selected)
    spelled = table.spelled(names)
    return (
        Alias(table.key, dict(zip(view.column_names, spelled, strict=True)))
        if len(spelled) == len(view.columns)
        else None
    )
