"""The RBAC-Text2SQL benchmark: one record for each question and role, with the role's policy in it."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import count
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from assistant.errors import SetupError
from evolve.datasets.records import SourceRecord, read_records
from evolve.datasets.roles import Grants, Roles
from evolve.datasets.source import DatasetSource, SourceQuestion, find_databases

_REQUIRED = {"db_id": (), "input": (), "role": (), "policy": ()}
_OPTIONAL = {"output": (), "metadata": ()}
_DATABASE_FOLDERS = ("database", "databases", "train_databases", "dev_databases")
_QUERY = re.compile(r"[\s(]*(```\w*\s*)?(select|with)\b", re.IGNORECASE)
_GRANTS = TypeAdapter(Grants)


def read_rbac(path: Path, databases: Path | None = None) -> DatasetSource:
    if path.is_dir():
        raise SetupError(f"{path} is a folder. Give --from the file of records.")
    split = "" if "train" in path.stem.lower() else "test"
    roles: dict[str, Roles] = defaultdict(dict)
    entries = []
    for record in read_records(path, _REQUIRED, _OPTIONAL):
        metadata, output = record.parsed("metadata") or {}, record.text("output")
        if not isinstance(metadata, dict):
            raise record.error("metadata must be an object with gold_sql.")
        answers = bool(_QUERY.match(output))
        entry = SourceQuestion(
            record,
            record.text("db_id"),
            record.text("input"),
            str(metadata.get("gold_sql") or (output if answers else "")).strip(),
            hint=str(metadata.get("evidence") or ""),
            split=split,
            roles=(_add_role(roles[record.text("db_id")], record),),
            should_allow=answers if output else None,
        )
        entries.append(entry)
    found = find_databases(entries, [databases] if databases else [path.parent / name for name in _DATABASE_FOLDERS])
    return DatasetSource("rbac", entries, {name: replace(origin, roles=roles[name]) for name, origin in found.items()})


def _add_role(roles: Roles, record: SourceRecord) -> str:
    """The record's role, numbered if another record gave the same name other rights."""
    try:
        grants = _GRANTS.validate_python(record.parsed("policy"))
    except ValidationError:
        raise record.error('policy must be shaped {"table": ["column"]}.') from None
    if not (role := record.text("role")):
        raise record.error("role is empty. Name it.")
    grants = {table: sorted(columns) for table, columns in grants.items()}
    names = (role if number == 1 else f"{role} ({number})" for number in count(1))
    return next(name for name in names if roles.setdefault(name, grants) == grants)
