"""A second, plain reading of a policy, so that counting breaches does not rest on the guard's."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from policy.catalog import Catalog, Table, TableKey, fold
from policy.rules.policy import GrantRule, Policy, SourceText


@dataclass
class ReadRights:
    columns: dict[TableKey, set[str]] = field(default_factory=dict)
    """The granted tables, each with its granted columns."""
    narrowed: set[TableKey] = field(default_factory=set)
    """Those with a row filter or a mask in some grant."""


def rights_of(policy: Policy, catalog: Catalog, roles: Iterable[str], attributes: Collection[str]) -> ReadRights:
    held_roles = list(roles)
    for role in held_roles:
        held_roles += [parent.text for parent in policy.roles[role].inherits if parent.text not in held_roles]
    rights = ReadRights()
    hidden = _names(policy.hidden, policy)
    renames = [(*_plain(old.text).rpartition(".")[::2], _plain(new.text)) for old, new in policy.renames]
    for grant in (grant for role in held_roles for grant in policy.roles[role].grants):
        if not _attributes_of(grant) <= set(attributes):
            continue
        granted, listed = _names([grant.table], policy), _names(grant.columns, policy)
        excepted = _restrictions(grant.excepted, grant, policy)
        masked = _restrictions([mask.column for mask in grant.masks], grant, policy)
        for table in catalog.tables:
            names = _spellings(table, catalog)
            wildcards = {_plain(f"{table.schema}.*"), *(["*"] if table.schema == catalog.schema else [])}
            by_wildcard = granted & wildcards and not (names & hidden or table.parents)
            if not (granted & names or by_wildcard) or names & excepted:
                continue
            named = {column for column in table.column_names if _plain(column) in listed}
            starred = set(table.column_names) - _columns(hidden, table, names, renames) if "*" in listed else set()
            given = (named | starred) - _columns(excepted, table, names, renames)
            masks = _columns(masked, table, names, renames)
            revealing = {column for column, sources in table.sources.items() if not sources <= given - masks}
            rights.columns.setdefault(table.key, set()).update(given - (revealing - named - masks))
            if grant.rows or grant.masks:
                rights.narrowed.add(table.key)
    return rights


def _restrictions(names: Collection[SourceText], grant: GrantRule, policy: Policy) -> set[str]:
    """In a grant on one table, a bare name is a column of it."""
    own = () if grant.is_schema_wide else [name for name in names if not name.tag and "." not in name.text]
    qualified = {_plain(f"{grant.table.text}.{name.text}") for name in own}
    return qualified | _names((name for name in names if name not in own), policy)


def _columns(names: set[str], table: Table, owners: set[str], renames: list[tuple[str, str, str]]) -> set[str]:
    """The table's columns that these names restrict. `owners` are its spellings."""
    prefixes = [f"{owner}." for owner in (*owners, "*")]
    found = {name.removeprefix(prefix) for name in names for prefix in prefixes if name.startswith(prefix)}
    for owner, old, new in renames:
        if owner in owners and found & {old, new}:
            found |= {old, new}
    return {column for column in table.column_names if found & {_plain(column), "*"}}


def _attributes_of(grant: GrantRule) -> set[str]:
    sql = " ".join(piece.text for piece in (grant.rows, *(mask.sql for mask in grant.masks)) if piece)
    return set(re.findall(r"(?<!:):([^\W\d]\w*)", re.sub(r"""'[^']*'|"[^"]*"|`[^`]*`""", "", sql)))


def _names(names: Iterable[SourceText], policy: Policy) -> set[str]:
    return {_plain(member.text) for name in names for member in (policy.tags[name.tag] if name.tag else [name])}


def _spellings(table: Table, catalog: Catalog) -> set[str]:
    return {_plain(catalog.label(table)), _plain(f"{table.schema}.{table.name}")}


def _plain(name: str) -> str:
    return fold(name.replace('"', ""))
