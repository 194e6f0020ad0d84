"""Who gains or loses what between two policies. What cannot be shown to be no gain counts as one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Literal

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from policy.access import BLANK_MASKS, MASK_ORDER
from policy.catalog import Catalog, Column, Table
from policy.rules.binding import Binding, BoundGrant, Secrets
from policy.rules.policy import Policy
from policy.sql.syntax.nodes import unwrap
from policy.tools.reach import EditReach, edit_reach

_LONGEST_FILTER = 2000  # characters; the comparison can take time that grows faster than the filters do
_ALL_ROWS = "all rows"
_PHRASES = {
    "later_columns": "columns added later to {}",
    "later_tables": "tables added later to {}",
    "function": "the function {}",
    "hidden_name": "knowledge of the name {}",
    "unknown_name": "{}, should it come to exist",
}


@dataclass(frozen=True)
class AccessChange:
    role: str
    direction: Literal["gains", "loses"]
    kind: str  # table, column, later_columns, later_tables, function, hidden_name or unknown_name
    name: str
    before: str = ""  # on what terms it was held, and is now; "" when it is not
    after: str = ""
    table: str = ""  # for the kinds table, column and later_columns

    def __str__(self) -> str:
        return self.sentence(_PHRASES.get(self.kind, "{}").format(self.name))

    def sentence(self, what: str) -> str:
        terms = f"{self.before} -> {self.after}" if self.before and self.after else self.before or self.after
        return f"{self.role} {self.direction} {what}" + (f" ({terms})" if terms not in ("", _ALL_ROWS) else "")


@dataclass(frozen=True)
class _GrantTerms:
    """How one grant gives something."""

    rows: str | None = None
    mask: str | None = None
    suspended: bool = False

    def __str__(self) -> str:
        rows = _ALL_ROWS if self.rows is None else f"rows where {' '.join(self.rows.split())}"
        return "suspended" if self.suspended else rows + (f", masked with {self.mask}" if self.mask else "")

    def covers(self, other: "_GrantTerms", dialect: str) -> bool:
        if other.suspended or self.suspended:
            return other.suspended
        rows = self.rows is None or (other.rows is not None and implies(other.rows, self.rows, dialect))
        stricter = other.mask == "nullify" or (other.mask == "redact" and self.mask != "nullify")
        return rows and (self.mask in (None, other.mask) or stricter)


_Rights = dict[tuple[str, str], frozenset[_GrantTerms]]
_PLAIN = frozenset([_GrantTerms()])


def diff(old: Policy, new: Policy, catalog: Catalog) -> list[AccessChange]:
    """For each role, with what it inherits. A filter that is merely different is both a gain and a loss."""
    return bound_diff(Binding(catalog, old), Binding(catalog, new), edit_reach(old, new, catalog))


def bound_diff(before: Binding, after: Binding, reach: EditReach) -> list[AccessChange]:
    return _changes(before, after, reach) + _on_awaited_columns(before, after, reach)


def gains(old: Policy, new: Policy, catalog: Catalog) -> list[AccessChange]:
    return [change for change in diff(old, new, catalog) if change.direction == "gains"]


def given_back(
    current: Policy, earlier: Iterable[Policy], proposed: Policy, catalog: Catalog, *, copies: bool = False
) -> list[AccessChange]:
    """The gains over `current` that an earlier policy had too.

    A new role may be a role that `proposed` drops, renamed. With `copies` it may be a copy of any role.
    """
    if not (wanted := gains(current, proposed, catalog)):
        return []
    revoked = {(change.role, change.name) for policy in earlier for change in gains(current, policy, catalog)}
    dropped = current.roles.keys() - proposed.roles.keys()
    carried = {name for role, name in revoked if copies or role in dropped}
    return [
        change
        for change in wanted
        if (change.role, change.name) in revoked or (change.role not in current.roles and change.name in carried)
    ]


def summary(changes: Iterable[AccessChange]) -> list[str]:
    """In words, with one line for all that a role gains or loses of one table on the same terms."""
    groups: dict[AccessChange, list[AccessChange]] = {}
    for change in changes:
        groups.setdefault(replace(change, kind="", name="") if change.table else change, []).append(change)
    return [str(first) if not others else _together([first, *others]) for first, *others in groups.values()]


def _together(changes: list[AccessChange]) -> str:
    table = changes[0].table
    parts = [change.name.removeprefix(f"{table}.") for change in changes if change.kind == "column"]
    parts += ["columns added later" for change in changes if change.kind == "later_columns"]
    return changes[0].sentence(f"{table}: {', '.join(parts)}")


def _on_awaited_columns(before: Binding, after: Binding, reach: EditReach) -> list[AccessChange]:
    """What differs for the columns that `renames` and `upcoming` announce, once they are there."""
    awaited: dict[Table, dict[Column, None]] = {}
    for migration in (*before.names.migrations, *after.names.migrations):
        if (table := migration.table) and not table.columns_like(migration.new):
            awaited.setdefault(table, {})[Column(migration.new)] = None
    if not awaited:
        return []
    catalog = after.catalog
    labels = {catalog.label(table, column.name) for table, columns in awaited.items() for column in columns}
    tables = (replace(table, columns=(*table.columns, *awaited.get(table, ()))) for table in catalog.tables)
    future = catalog.with_tables(tables)
    reach = replace(reach, tables=frozenset(future.tables))
    changes = _changes(Binding(future, before.policy), Binding(future, after.policy), reach)
    return [
        replace(change, kind="unknown_name", table="")
        for change in changes
        if change.kind == "column" and change.name in labels
    ]


def _changes(before: Binding, after: Binding, reach: EditReach) -> list[AccessChange]:
    old, new, catalog = before.policy, after.policy, after.catalog
    reached = [table for table in catalog.tables if table in reach.tables]
    own_rights = cache(_other_rights)
    changes: list[AccessChange] = []

    def others(binding: Binding, roles: Iterable[str]) -> _Rights:
        return {key: _PLAIN for role in roles for key in own_rights(binding, role)}

    for role in {**old.roles, **new.roles}:
        was, now = _held(old, role), _held(new, role)
        if not (edited := reach.roles.intersection(was + now)):
            continue
        for table in dict.fromkeys([*before.tables_of(was, reached), *after.tables_of(now, reached)]):
            old_grants, new_grants = _grants(before, was, table), _grants(after, now, table)
            if list(map(_comparable, old_grants)) != list(map(_comparable, new_grants)):
                rights = _table_rights(catalog, table, old_grants), _table_rights(catalog, table, new_grants)
                changes += _on_table(role, *rights, catalog, table)
        if was != now or any(own_rights(before, name) != own_rights(after, name) for name in edited):
            changes += _compared(role, others(before, was), others(after, now), catalog.dialect)
        if was and now:
            secrets = before.secrets - before.known_to(was), after.secrets - after.known_to(now)
            changes += _on_secrets(role, *secrets, catalog)
    return changes


def _held(policy: Policy, role: str) -> tuple[str, ...]:
    return policy.held_by([role]) if role in policy.roles else ()


def _grants(binding: Binding, roles: tuple[str, ...], table: Table) -> list[BoundGrant]:
    return [grant for role in roles for grant in binding.grants(role, table)]


def _comparable(grant: BoundGrant) -> object:
    masks = {column: mask.rule for column, mask in grant.masks.items()}
    return grant.columns, grant.source.rows, masks, bool(grant.stale), grant.source.has_every_column


def _terms(grant: BoundGrant) -> _GrantTerms:
    rows = grant.source.rows
    return _GrantTerms(suspended=True) if grant.stale else _GrantTerms(rows.text if rows else None)


def _column_terms(column: str, grants: list[BoundGrant]) -> Iterator[_GrantTerms]:
    """Each grant's terms, with the mask that `Access.cell` puts on its rows."""
    masks = [grant.masks[column].rule for grant in grants if column in grant.masks and not grant.stale]
    for grant in grants:
        if grant.stale or column not in grant.masks:
            yield _terms(grant)
        else:
            winner = min(masks, key=lambda mask: MASK_ORDER.index(mask.kind))
            applies = winner.kind in BLANK_MASKS or str(winner) == str(grant.masks[column].rule)
            yield replace(_terms(grant), mask=str(winner) if applies else "nullify")


def _table_rights(catalog: Catalog, table: Table, grants: list[BoundGrant]) -> _Rights:
    rights = {("table", catalog.label(table)): frozenset(map(_terms, grants))}
    for column in table.column_names:
        giving = [grant for grant in grants if column in grant.columns]
        rights["column", catalog.label(table, column)] = frozenset(_column_terms(column, giving))
    wildcards = (grant for grant in grants if grant.source.has_every_column)
    rights["later_columns", catalog.label(table)] = frozenset(map(_terms, wildcards))
    return rights


def _on_table(role: str, before: _Rights, after: _Rights, catalog: Catalog, table: Table) -> Iterator[AccessChange]:
    """A change of rows is told once for the table, and for a column only where it differs."""
    key = ("table", catalog.label(table))
    if before[key] and after[key]:
        alike = {
            right for right in before if right != key and (before[right], after[right]) == (before[key], after[key])
        }
        before, after = ({k: terms for k, terms in rights.items() if k not in alike} for rights in (before, after))
    return (replace(change, table=key[1]) for change in _compared(role, before, after, catalog.dialect))


def _other_rights(binding: Binding, role: str) -> list[tuple[str, str]]:
    """The kind and name of all that a role's own entry gives beyond today's tables."""
    policy, names = binding.policy, binding.names
    keys = [("function", name) for name in sorted(policy.functions | policy.roles[role].functions)]
    for rule in policy.roles[role].grants:
        if rule.is_schema_wide:
            schema = names.schema(rule.table.text)
            keys.append(("unknown_name", rule.table.text) if schema is None else ("later_tables", schema or "*"))
        elif table := names.table(rule.table.text):
            missing = (name.text for name in rule.columns if name.text != "*" and not names.column(name.text, table))
            keys += (("unknown_name", binding.catalog.label(table, column)) for column in missing)
        else:
            keys.append(("unknown_name", rule.table.text))
    return keys


def _on_secrets(role: str, before: Secrets, after: Secrets, catalog: Catalog) -> Iterator[AccessChange]:
    for key, column in sorted(before ^ after, key=lambda secret: (secret[0], secret[1] or "")):
        now_known = (key, column) in before
        table = catalog.table(key[1], key[0])
        # The columns of a hidden table are unknown, whether or not they are hidden themselves.
        if table and (key, None) not in (after if now_known else before):
            yield AccessChange(role, "gains" if now_known else "loses", "hidden_name", catalog.label(table, column))


def _compared(role: str, before: _Rights, after: _Rights, dialect: str) -> Iterator[AccessChange]:
    def within(some: frozenset[_GrantTerms], others: frozenset[_GrantTerms]) -> bool:
        return all(any(other.covers(terms, dialect) for other in others) for terms in some)

    for key in {**before, **after}:
        was, now = before.get(key, frozenset()), after.get(key, frozenset())
        told = [_ALL_ROWS if terms >= _PLAIN else "; ".join(sorted(map(str, terms))) for terms in (was, now)]
        if not within(now, was):
            yield AccessChange(role, "gains", *key, *told)
        if not within(was, now):
            yield AccessChange(role, "loses", *key, *told)


@lru_cache(maxsize=4096)
def implies(narrow: str, wide: str, dialect: str) -> bool:
    """Whether every row that passes one filter can be shown to pass the other. In doubt, no."""
    if narrow == wide:
        return True
    if max(len(narrow), len(wide)) > _LONGEST_FILTER:
        return False
    try:
        return _implies(sqlglot.parse_one(narrow, dialect), sqlglot.parse_one(wide, dialect), {})
    except (SqlglotError, RecursionError):
        return False


def _implies(narrow: exp.Expr, wide: exp.Expr, known: dict[tuple[int, int], bool]) -> bool:
    narrow, wide = unwrap(narrow), unwrap(wide)
    key = (id(narrow), id(wide))
    if key not in known:
        if isinstance(wide, exp.And):
            known[key] = all(_implies(narrow, side, known) for side in (wide.left, wide.right))
        elif isinstance(narrow, exp.Or):
            known[key] = all(_implies(side, wide, known) for side in (narrow.left, narrow.right))
        else:
            known[key] = (
                (isinstance(narrow, exp.And) and any(_implies(s, wide, known) for s in (narrow.left, narrow.right)))
                or (isinstance(wide, exp.Or) and any(_implies(narrow, s, known) for s in (wide.left, wide.right)))
                or _atom_implies(narrow, wide)
            )
    return known[key]


def _atom_implies(narrow: exp.Expr, wide: exp.Expr) -> bool:
    if narrow == wide or narrow == exp.false() or wide == exp.true():
        return True
    some, more = _choices(narrow), _choices(wide)
    return bool(some) and some <= more


def _choices(node: exp.Expr) -> set[tuple[exp.Expr, exp.Expr]]:
    """For `a = 1` or `a IN (1, 2)`: each value with what it is compared with."""
    values = [node.expression] if isinstance(node, exp.EQ) else node.expressions if isinstance(node, exp.In) else []
    is_simple = isinstance(node.this, exp.Column) and all(isinstance(value, exp.Literal) for value in values)
    return {(node.this, value) for value in values} if is_simple else set()
