"""A policy as it was written: names are not yet matched with a catalog."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from policy.catalog import Catalog, reachable
from policy.errors import UnknownRole
from policy.nearest import suggestion

# Quoted text, comments and casts are matched only to be passed over.
_ATTRIBUTE = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--.*|/\*[^*]*\*/|::\w*|:([^\W\d]\w*)""")


@dataclass(frozen=True, slots=True)
class SourceText:
    """A name or a piece of SQL, with its line in the policy."""

    text: str
    line: int = field(compare=False)

    @property
    def tag(self) -> str | None:
        return self.text[4:].strip() if self.text.startswith("tag:") else None


@dataclass(frozen=True)
class MaskRule:
    column: SourceText
    kind: str
    sql: SourceText | None = None

    def __str__(self) -> str:
        return f"{{sql: {self.sql.text}}}" if self.sql else self.kind


@dataclass(frozen=True)
class GrantRule:
    """One entry under a role's `tables`."""

    role: str
    table: SourceText
    columns: tuple[SourceText, ...]
    excepted: tuple[SourceText, ...] = ()
    rows: SourceText | None = None
    masks: tuple[MaskRule, ...] = ()
    exposes: tuple[SourceText, ...] = ()

    @property
    def is_schema_wide(self) -> bool:
        return self.table.text == "*" or self.table.text.endswith(".*")

    @property
    def has_every_column(self) -> bool:
        return any(column.text == "*" for column in self.columns)


@dataclass(frozen=True)
class Role:
    name: str
    line: int = field(compare=False)
    inherits: tuple[SourceText, ...] = ()
    grants: tuple[GrantRule, ...] = ()
    functions: frozenset[str] = frozenset()


@dataclass(frozen=True)
class PolicyTest:
    line: int = field(compare=False)
    roles: tuple[str, ...]
    attributes: Mapping[str, Any]
    sql: str
    expect: str


@dataclass(frozen=True)
class Policy:
    """Who may read what. `text` is the YAML that it was read from, comments and all."""

    text: str = field(repr=False)
    roles: Mapping[str, Role] = field(compare=False, repr=False)
    tags: Mapping[str, tuple[SourceText, ...]] = field(compare=False, repr=False)
    hidden: tuple[SourceText, ...] = field(compare=False, repr=False)
    functions: frozenset[str] = field(compare=False, repr=False)
    tests: tuple[PolicyTest, ...] = field(compare=False, repr=False)
    # Each `table.column` with its new name.
    renames: tuple[tuple[SourceText, SourceText], ...] = field(default=(), compare=False, repr=False)
    upcoming: tuple[SourceText, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def from_yaml(cls, text: str | bytes, source: str = "policy") -> "Policy":
        """Read a policy file. `source` names it in messages."""
        from policy.rules.reader import read_policy

        return read_policy(text, source)

    @classmethod
    def from_grants(cls, sql: str, catalog: Catalog | None = None, source: str = "grants") -> "Policy":
        """Read PostgreSQL's GRANT, REVOKE and row-level security statements. Comments in `text` say what was left out.

        With a catalog, ALL TABLES IN SCHEMA means today's tables, as in PostgreSQL. Without one it becomes `schema.*`.
        """
        from policy.importers.grants import import_grants

        return cls.from_yaml(import_grants(sql, catalog, source).text, source)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()[:32]

    @cached_property
    def attribute_names(self) -> frozenset[str]:
        """Every attribute that a row filter or a mask uses."""
        grants = [grant for role in self.roles.values() for grant in role.grants]
        pieces = {grant.rows for grant in grants} | {mask.sql for grant in grants for mask in grant.masks}
        return frozenset(name for sql in pieces if sql for name in _ATTRIBUTE.findall(sql.text) if name)

    def held_by(self, roles: Iterable[str]) -> tuple[str, ...]:
        """These roles and all that they inherit, nearest first."""
        return tuple(reachable(roles, self._parents))

    def _parents(self, role: str) -> list[str]:
        if role not in self.roles:
            hint = suggestion(role[:200], self.roles) or " Use one that is listed under `roles` in the policy."
            raise UnknownRole(f"unknown role {role[:200]!r}.{hint}")
        return [parent.text for parent in self.roles[role].inherits]
