"""What one caller may know and read."""

import hashlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from policy.access import Access, Grant, Mask, SuspendedGrant, Withheld
from policy.catalog import Catalog, Table, TableKey
from policy.errors import PolicyError
from policy.rules.binding import Binding, BoundGrant
from policy.rules.secrecy import VisibleCatalog
from policy.sql.check import check
from policy.verdict import Verdict

_STALE = "A name in the policy no longer matches the database, so the grant is suspended: see `rolesql policy lint`."


class Clearance:
    """Made by `Guard.clearance`. It is the only source for prompts, suggestions, look-ups and listings."""

    def __init__(
        self, binding: Binding, visible: VisibleCatalog, roles: tuple[str, ...], attributes: Mapping[str, Any]
    ) -> None:
        self.roles = roles
        self.attributes = attributes
        self._binding = binding
        self._visible = visible
        self._held = binding.policy.held_by(roles)
        self._access: dict[TableKey, Access] = {}

    @property
    def catalog(self) -> Catalog:
        """The names that this caller may know. Callers who know the same names share one object."""
        return self._visible.catalog

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the catalog, the policy, the roles and the attributes."""
        binding = self._binding
        parts = (binding.catalog.fingerprint, binding.policy.fingerprint, self.roles, sorted(self.attributes.items()))
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]

    @cached_property
    def functions(self) -> frozenset[str]:
        """The functions that the policy allows beyond the guard's own, in lower case."""
        policy = self._binding.policy
        return policy.functions.union(*(policy.roles[role].functions for role in self._held))

    @property
    def attribute_names(self) -> frozenset[str]:
        """All that the policy uses: the same for every caller."""
        return self._binding.policy.attribute_names

    def check(self, sql: str) -> Verdict:
        return check(sql, self)

    def can_read(self, table: Table, column: str | None = None) -> bool:
        return self.access(table).withheld(column) is None

    @property
    def ungranted(self) -> frozenset[TableKey]:
        """The tables of `catalog` that no role may read: the same for all who know the same names."""
        return frozenset(table.key for table in self.catalog.tables) - self._binding.granted

    @property
    def conceals(self) -> Callable[[str], bool]:
        """Whether free text mentions a name that is hidden from this caller. Equal where the same are hidden."""
        return self._visible.conceals

    def hidden_names_in(self, text: str) -> set[str]:
        """The mentions for which `conceals` holds, case-folded."""
        return self._visible.hidden_names_in(text)

    def access(self, table: Table) -> Access:
        if table.key not in self._access:
            whole = self._binding.catalog.table(table.name, table.schema)
            if whole is None:
                return Access(table)
            grants = [
                bind_attributes(g, self.attributes) for role in self._held for g in self._binding.grants(role, whole)
            ]
            self._access[table.key] = Access(
                whole,
                tuple(grant for grant in grants if isinstance(grant, Grant)),
                tuple(grant for grant in grants if isinstance(grant, SuspendedGrant)),
            )
        return self._access[table.key]


def bind_attributes(grant: BoundGrant, attributes: Mapping[str, Any]) -> Grant | SuspendedGrant:
    """The grant with a caller's attributes written in, or why it does not hold for that caller."""
    if grant.stale:
        return SuspendedGrant(grant.columns, Withheld("policy_stale", grant.rule, _STALE))

    try:
        rows = None if grant.rows is None else grant.rows.bind(attributes)
        masks = {
            column: Mask(mask.rule.kind, mask.value.bind(attributes), mask.unmasked.bind(attributes))
            for column, mask in grant.masks.items()
            if column in grant.columns
        }
    except PolicyError as error:
        return SuspendedGrant(grant.columns, Withheld("attribute_missing", grant.rule, str(error)))
    return Grant(grant.rule, grant.columns, rows, masks)
