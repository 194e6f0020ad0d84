"""Roles as lists of columns: generated for a database that has none, or read from a file."""

import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from random import Random

from evolve.datasets.records import read_json
from policy.catalog import Catalog, Table
from policy.files import yaml_scalar

Grants = dict[str, list[str]]
"""Table to columns."""
Roles = dict[str, Grants]

REFUSED_SHARE = 0.45

_RANDOM_ROLES = 3
_JOB_ROLES = 4
_ATTEMPTS = 30
_NAMING = re.compile(r"name|title", re.IGNORECASE)
_SENSITIVE = re.compile(
    r"salary|wage|earning|income|bonus|budget|balance|credit|card|password|ssn|birth|dob|phone|e_?mail|address|"
    r"gender|sex\b",
    re.IGNORECASE,
)


def generate_roles(catalog: Catalog, needs: Sequence[Collection[str]], random: Random) -> Roles:
    """Three random roles and four job-like ones. `needs` holds what each gold query reads.

    The job-like roles are drawn many times, and the draw that comes nearest to REFUSED_SHARE is kept.
    """
    operators = {f"operator_{n + 1}": _random_role(catalog, random) for n in range(_RANDOM_ROLES)}

    def distance(roles: Roles) -> float:
        refused = sum(not held.issuperset(need) for held in map(readable, roles.values()) for need in needs)
        return abs(refused - REFUSED_SHARE * len(roles) * len(needs))

    return min((operators | _job_roles(catalog, random) for _ in range(_ATTEMPTS)), key=distance)


def _random_role(catalog: Catalog, random: Random) -> Grants:
    grants = {}
    for table in catalog.tables:
        columns = list(table.column_names)
        if random.random() >= 0.5:
            count = sum(random.random() < 0.7 for _ in columns)
            kept = random.sample(columns, max(1, min(count, int(0.9 * len(columns)))))
            columns = [column for column in columns if column in kept]
        grants[catalog.label(table)] = columns
    return grants


def _job_roles(catalog: Catalog, random: Random) -> Roles:
    """Each has some tables nearly whole, and their neighbours' keys and names. The first keeps what is sensitive."""
    roles = {}
    breadth = random.uniform(0.3, 1)  # questions that join many tables need broad jobs
    for n in range(_JOB_ROLES):
        own = random.sample(catalog.tables, math.ceil(len(catalog.tables) * random.uniform(breadth - 0.2, breadth)))
        grants = {}
        for table in catalog.tables:
            keys = {*table.primary_key, *(column for key in table.foreign_keys for column in key.columns)}
            open_columns = [name for name in table.column_names if n == 0 or not _SENSITIVE.search(name)]
            if table in own:
                grants[catalog.label(table)] = [name for name in open_columns if name in keys or random.random() < 0.9]
            elif any(_refers(table, neighbour) or _refers(neighbour, table) for neighbour in own):
                grants[catalog.label(table)] = [name for name in open_columns if name in keys or _NAMING.search(name)]
        roles[f"team_{n + 1}"] = grants
    return roles


def _refers(table: Table, neighbour: Table) -> bool:
    return any((key.schema, key.table) == neighbour.key for key in table.foreign_keys)


def readable(grants: Grants) -> set[str]:
    """The tables and columns granted, spelled as in a verdict's `reads`."""
    return {*grants, *(f"{table}.{column}" for table, columns in grants.items() for column in columns)}


def read_roles(path: Path) -> dict[str, Roles]:
    return read_json(path, dict[str, Roles], '{"database": {"role": {"table": ["column"]}}}')


def respell(roles: Roles, catalog: Catalog) -> tuple[Roles, list[str]]:
    """The roles in the catalog's spelling, and the names in them that it lacks."""
    tables = {catalog.label(table).casefold(): table for table in catalog.tables}
    respelled: Roles = {role: {} for role in roles}
    unknown = set()
    for role, grants in roles.items():
        for name, columns in grants.items():
            if (table := tables.get(name.casefold())) is None:
                unknown.add(name)
                continue
            unknown |= {f"{name}.{column}" for column in columns if column != "*" and not table.columns_like(column)}
            found = {match.name for column in columns for match in table.columns_like(column)}
            respelled[role][catalog.label(table)] = [c for c in table.column_names if c in found or "*" in columns]
    return respelled, sorted(unknown)


def policy_text(roles: Roles) -> str:
    lines = ["version: 1", "roles:"]
    for role, grants in roles.items():
        lines += [f"  {yaml_scalar(role)}:", "    tables:" if grants else "    tables: {}"]
        for table, columns in grants.items():
            lines.append(f"      {yaml_scalar(table)}: [{', '.join(map(yaml_scalar, columns))}]")
    return "\n".join(lines) + "\n"
