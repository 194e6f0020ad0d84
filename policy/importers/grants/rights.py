"""What a role can read in the end: its own grants, its groups' and PUBLIC's, under row-level security."""

import re
from dataclasses import dataclass, field, replace

from policy.catalog import TableKey, reachable
from policy.importers.grants.privileges import PUBLIC, DatabaseRole, Privileges
from policy.importers.grants.row_security import SESSION_WORDS, RowCondition, RowPolicy

# PostgreSQL prints a function that is not built in with its schema.
_QUALIFIED_CALL = r"""(?<!pg_catalog)(?<!pg_catalog")\.\s*(?:[^\W\d][\w$]*|"[^"]+")\s*\("""


@dataclass(frozen=True)
class RowConditions:
    """The rows that pass any of the permissive conditions and all of the restrictive."""

    permissive: frozenset[str]
    restrictive: frozenset[str]

    @property
    def sql(self) -> str:
        either = _joined("OR", sorted(self.permissive)) or "1 = 0"
        return _joined("AND", [either, *sorted(self.restrictive)])


@dataclass(frozen=True)
class TableRight:
    columns: tuple[str, ...] | None  # None for all
    rows: RowConditions | None = None

    def covers(self, other: "TableRight") -> bool:
        if self.columns is not None and (other.columns is None or not set(other.columns) <= set(self.columns)):
            return False
        mine, theirs = self.rows, other.rows
        if mine is None or theirs is None:
            return mine is None
        return not theirs.permissive or (
            theirs.permissive <= mine.permissive and mine.restrictive <= theirs.restrictive
        )


@dataclass
class RoleRights:
    tables: dict[TableKey, TableRight] = field(default_factory=dict)
    whole_schemas: dict[str, set[str]] = field(default_factory=dict)  # each with the tables that are left out

    def on(self, table: TableKey) -> TableRight | None:
        schema, name = table
        if schema in self.whole_schemas and name not in self.whole_schemas[schema]:
            return TableRight(None)
        return self.tables.get(table)

    def has(self, table: TableKey, right: TableRight) -> bool:
        mine = self.on(table)
        return mine is not None and mine.covers(right)

    def has_schema(self, schema: str, left_out: set[str]) -> bool:
        return schema in self.whole_schemas and self.whole_schemas[schema] <= left_out

    def covers(self, other: "RoleRights") -> bool:
        return all(self.has(*entry) for entry in other.tables.items()) and all(
            self.has_schema(*entry) for entry in other.whole_schemas.items()
        )


def rights_by_role(privileges: Privileges) -> dict[str, RoleRights]:
    secured = _secured_tables(privileges)
    closed = _session_views(privileges, secured)
    for view in sorted(filter(privileges.is_granted, closed)):
        privileges.note(f"The view {view[1]!r} is left out: what it shows may depend on who is connected.")
    for partition in sorted(filter(privileges.is_granted, privileges.partitions)):
        privileges.note(f"The partition {partition[1]!r} is left out: its rows are read through its table.")
    if not privileges.speaks_of_usage and privileges.schemas() - {"public"}:
        privileges.note("The script says nothing of USAGE, so every role is taken to have it on every schema.")
    for name in privileges.roles:
        if name.startswith("pg_"):
            privileges.note(f"What the built-in role {name!r} allows is left out.")
    return {name: _rights(privileges, name, secured, closed) for name in list(privileges.roles)}


def _secured_tables(privileges: Privileges) -> dict[TableKey, list[RowPolicy]]:
    secured: dict[TableKey, list[RowPolicy]] = {}
    for written in sorted({*privileges.row_security, *privileges.row_policies}):
        policies = list(privileges.row_policies.get(written, {}).values())
        if written not in privileges.row_security and policies:
            privileges.note(
                f"The script does not enable row-level security on {written[1]!r}. Its policies apply here."
            )
        if not privileges.speaks_of_roles:
            policies = [_for_everyone(privileges, written, policy) for policy in policies]
        for table in privileges.restricted_by(written) if privileges.row_security.get(written, bool(policies)) else ():
            secured.setdefault(table, []).extend(policies)
    return secured


def _for_everyone(privileges: Privileges, table: TableKey, policy: RowPolicy) -> RowPolicy:
    """pg_dump leaves out memberships, so any role may be in the group that a restrictive policy names."""
    if not policy.is_restrictive or PUBLIC in policy.roles:
        return policy
    privileges.note(
        f"The script does not say who belongs to which role, so the restrictive policy {policy.name!r} on {table[1]!r} "
        "narrows every role. To be exact, put the output of `pg_dumpall --roles-only` in front of it."
    )
    return replace(policy, roles=frozenset([PUBLIC]))


def _session_views(privileges: Privileges, secured: dict[TableKey, list[RowPolicy]]) -> set[TableKey]:
    """The views that show each login something else. Under rolesql they would show everybody its own login's rows."""
    closed = {view for written in privileges.invoker_views for view in privileges.restricted_by(written)}
    personal = [
        table
        for table, policies in secured.items()
        for condition in (policy.condition for policy in policies)
        if condition.attributes
        or condition.obstacle
        or condition.inlined
        or any(privileges.table(list(read.parts)) in secured for read in condition.tables)
    ]
    views = list(privileges.views.items())
    if privileges.catalog:
        views += ((table.key, table.view_sql) for table in privileges.catalog.tables if table.view_sql)
    # The database's own functions may ask who is connected.
    calls = [_QUALIFIED_CALL, *(rf'(?<!\w){re.escape(name)}"?\s*\(' for name in privileges.functions)]
    call = re.compile("|".join(calls), re.IGNORECASE)
    closed.update(view for written, sql in views if call.search(sql) for view in privileges.restricted_by(written))
    words = [*SESSION_WORDS, *(name for _, name in (*closed, *personal))]
    while words:
        mention = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, words))})(?!\w)", re.IGNORECASE)
        found = {view for view, sql in views if view not in closed and mention.search(sql)}
        closed.update(view for written in found for view in privileges.restricted_by(written))
        words = [name for _, name in found]
    return closed


def _rights(
    privileges: Privileges, name: str, secured: dict[TableKey, list[RowPolicy]], closed: set[TableKey]
) -> RoleRights:
    held = reachable([name, PUBLIC], lambda role: privileges.role(role).parents)
    rights = _granted(privileges, held)
    special = closed if privileges.role(name).bypasses_row_security else closed | secured.keys()
    narrowed = {table: right for table in sorted(special) if (right := rights.on(table))}
    for schema, table_name in narrowed:
        rights.tables.pop((schema, table_name), None)
        rights.whole_schemas.get(schema, set()).add(table_name)

    def narrow(table: TableKey) -> None:
        """After the tables that its policies read. In a cycle, the last one finds the first unreadable."""
        if (right := narrowed.pop(table, None)) is None:
            return
        policies = [policy for policy in secured.get(table, ()) if not policy.roles.isdisjoint(held)]
        for read in (read for policy in policies for read in policy.condition.tables):
            narrow(privileges.table(list(read.parts)))
        policies = [
            replace(policy, condition=_as_role(privileges, policy.condition, rights, held)) for policy in policies
        ]
        if table not in closed and (rows := _rows(privileges, table, policies)):
            rights.tables[table] = TableRight(right.columns, rows)

    for table in list(narrowed):
        narrow(table)
    # No wildcard reaches a child, so it is named. A partition is in no catalog, so even an `except` cannot name it.
    for table in sorted(privileges.children):
        if table not in rights.tables and (right := rights.on(table)):
            rights.whole_schemas[table[0]].add(table[1])
            rights.tables[table] = right
    for schema, table_name in privileges.partitions:
        rights.tables.pop((schema, table_name), None)
        rights.whole_schemas.get(schema, set()).discard(table_name)
    return rights


def _granted(privileges: Privileges, held: list[str]) -> RoleRights:
    def may_use(schema: str) -> bool:
        usable = not privileges.speaks_of_usage or not privileges.usage.get(schema, set()).isdisjoint(held)
        if not usable:
            privileges.note(f"{held[0]!r} lacks USAGE on the schema {schema!r}, so its grants there are left out.")
        return usable

    holders: list[DatabaseRole] = [privileges.role(name) for name in held]
    rights = RoleRights()
    for holder in holders:
        for schema, left_out in holder.whole_schemas.items():
            if may_use(schema):
                rights.whole_schemas[schema] = left_out & rights.whole_schemas.get(schema, left_out)
    for table in dict.fromkeys(table for holder in holders for table in (*holder.tables, *holder.columns)):
        if rights.on(table) is None and may_use(table[0]):
            columns = dict.fromkeys(column for holder in holders for column in holder.columns.get(table, ()))
            rights.tables[table] = TableRight(
                None if any(table in holder.tables for holder in holders) else tuple(columns)
            )
    return rights


def _as_role(privileges: Privileges, condition: RowCondition, rights: RoleRights, held: list[str]) -> RowCondition:
    """PostgreSQL runs a policy with the caller's rights, and a row filter runs with full rights."""
    for function, body in condition.inlined:
        if function.body != body:
            return replace(condition, obstacle="the script changes its function later")
        if function.callers.isdisjoint(held):
            return replace(condition, obstacle="the role may not execute its function")
    filters = {}
    for read in condition.tables:
        right = rights.on(privileges.table(list(read.parts)))
        # The imported filter may pass fewer rows than PostgreSQL does, so it must not stand under a NOT.
        if right is None or right.columns is not None or (right.rows and not read.is_monotonic):
            return replace(condition, obstacle="its subquery reads a table that the role cannot read whole")
        if right.rows:
            filters[read] = right.rows.sql
    return replace(condition, sql=condition.with_filters(filters), tables=())


def _rows(privileges: Privileges, table: TableKey, policies: list[RowPolicy]) -> RowConditions | None:
    """None when the table must be left out. A permissive policy can be dropped alone, since that only narrows."""
    carried = []
    for policy in policies:
        condition = policy.condition
        if obstacle := condition.obstacle:
            privileges.note(
                f"The rows that the policy {policy.name!r} on {table[1]!r} decides are left out: {obstacle}."
            )
            if policy.is_restrictive:
                return None
            continue
        carried.append(policy)
        for attribute in condition.attributes:
            privileges.note(f"The row filter on {table[1]!r} needs the attribute {attribute!r} from each caller.")
    permissive = frozenset(policy.condition.sql for policy in carried if not policy.is_restrictive)
    if not permissive and len(carried) < len(policies):
        return None
    return RowConditions(permissive, frozenset(policy.condition.sql for policy in carried if policy.is_restrictive))


def _joined(operator: str, conditions: list[str]) -> str:
    return conditions[0] if len(conditions) == 1 else f" {operator} ".join(f"({sql})" for sql in conditions)
