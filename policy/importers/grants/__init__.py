"""Turns PostgreSQL's privileges into a policy that is never wider than they are."""

from dataclasses import dataclass

from policy.catalog import Catalog
from policy.importers.grants.privileges import Privileges
from policy.importers.grants.statements import replay
from policy.importers.grants.writer import write_policy
from policy.importers.tokens import SqlScript


@dataclass(frozen=True)
class ImportedPolicy:
    text: str  # a policy file, with the notes as comments at its top
    notes: tuple[str, ...]  # where it differs from the source


def import_grants(sql: str, catalog: Catalog | None = None, source: str = "grants") -> ImportedPolicy:
    privileges = Privileges(catalog)
    for statement in SqlScript(sql, "postgres", source).statements():
        replay(statement, privileges)
    return ImportedPolicy(write_policy(privileges), tuple(privileges.notes))
