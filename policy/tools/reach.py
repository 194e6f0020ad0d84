"""How far an edit reaches, so that reviewing it costs by its own size and not by the policy's."""

from dataclasses import dataclass

from policy.catalog import Catalog, Table
from policy.rules.names import NameMatcher
from policy.rules.policy import GrantRule, Policy


@dataclass(frozen=True)
class EditReach:
    """Outside these, two policies give the same rights and have the same findings."""

    roles: frozenset[str]
    """Those whose own entry may mean something else. Roles that inherit them are not listed."""
    tables: frozenset[Table]


def edit_reach(old: Policy, new: Policy, catalog: Catalog) -> EditReach:
    roles = frozenset({*old.roles, *new.roles})
    if _shared_sections(old) != _shared_sections(new):
        return EditReach(roles, frozenset(catalog.tables))
    edited = frozenset(role for role in roles if old.roles.get(role) != new.roles.get(role))
    rules = {rule for role in edited for rule in _changed_rules(old, new, role)}
    names = NameMatcher(catalog, new)
    schemas = {names.schema(rule.table.text) for rule in rules if rule.is_schema_wide}
    named = {names.table(rule.table.text) for rule in rules if not rule.is_schema_wide}
    # A view or an inherited table shows the rows of others, and a key ties a table to the filter on its target.
    shown = {
        table.key
        for table in catalog.tables
        if table in named or table.schema in schemas or table.is_view or table.parents
    }
    shown.update(parent for table in catalog.tables for parent in table.parents)
    tables = (
        table
        for table in catalog.tables
        if table.key in shown or any((key.schema, key.table) in shown for key in table.foreign_keys)
    )
    return EditReach(edited, frozenset(tables))


def _shared_sections(policy: Policy) -> object:
    return policy.tags, policy.hidden, policy.functions, policy.renames, policy.upcoming


def _changed_rules(old: Policy, new: Policy, role: str) -> set[GrantRule]:
    before, after = old.roles.get(role), new.roles.get(role)
    if before and after and before.inherits == after.inherits:
        return set(before.grants) ^ set(after.grants)
    holding = (policy for policy in (old, new) if role in policy.roles)
    return {rule for policy in holding for held in policy.held_by([role]) for rule in policy.roles[held].grants}
