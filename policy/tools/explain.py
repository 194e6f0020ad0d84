"""What some roles can read, and through which rule."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from policy.access import SuspendedGrant
from policy.attributes import usable
from policy.catalog import Catalog, Table
from policy.clearance import bind_attributes
from policy.errors import PolicyError
from policy.rules.binding import Binding, BoundGrant
from policy.rules.policy import Policy, SourceText


@dataclass(frozen=True)
class GrantExplanation:
    rule: str
    line: int
    columns: tuple[str, ...]
    rows: str | None
    masks: Mapping[str, str]
    lapsed: str | None  # why it does not hold


@dataclass(frozen=True)
class TableExplanation:
    table: str
    columns: tuple[str, ...]  # readable through some grant that holds
    withheld: tuple[str, ...]
    grants: tuple[GrantExplanation, ...]
    computed_from: Mapping[str, tuple[str, ...]]  # the generated columns that "*" passes over, and for whose sake


def explain(
    policy: Policy,
    catalog: Catalog,
    roles: Iterable[str],
    attributes: Mapping[str, Any] | None = None,
    only: str | None = None,
) -> list[TableExplanation]:
    """For an admin, since it shows hidden names and the text of filters. Without attributes, all are assumed given."""
    binding, held = Binding(catalog, policy), policy.held_by(roles)
    chosen = None if only is None else binding.names.table(only)
    if only is not None and chosen is None:
        raise PolicyError(binding.names.explain_miss(SourceText(only, 0)))
    tables = []
    for table in [chosen] if chosen else binding.tables_of(held):
        bound = [grant for role in held for grant in binding.grants(role, table)]
        grants = tuple(_explained(binding, grant, table, attributes) for grant in bound)
        readable = {column for grant in grants if grant.lapsed is None for column in grant.columns}
        columns = tuple(column for column in table.column_names if column in readable)
        withheld = tuple(column for column in table.column_names if column not in readable)
        computed_from = {
            column: tuple(sorted(sources))
            for grant in bound
            for column, sources in grant.passed_over.items()
            if column not in readable
        }
        if grants:
            tables.append(TableExplanation(catalog.label(table), columns, withheld, grants, computed_from))
    return tables


def _explained(
    binding: Binding, grant: BoundGrant, table: Table, attributes: Mapping[str, Any] | None
) -> GrantExplanation:
    lapsed = None
    if grant.stale:
        stale = grant.stale[0]
        cause = stale.error or binding.names.explain_miss(stale.name, stale.table)
        lapsed = f"policy_stale: line {stale.name.line}: {cause}"
    elif attributes is not None and isinstance(held := bind_attributes(grant, usable(attributes)), SuspendedGrant):
        lapsed = f"{held.why.reason}: {held.why.detail}"
    columns = tuple(column for column in table.column_names if column in grant.columns)
    masks = {column: str(grant.masks[column].rule) for column in columns if column in grant.masks}
    rows = grant.source.rows
    return GrantExplanation(grant.rule.text, grant.rule.line, columns, rows.text if rows else None, masks, lapsed)
