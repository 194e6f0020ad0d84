"""What the sources of the mixture have in common."""

import gzip
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from assistant.errors import SetupError
from evolve.datasets.records import SourceRecord
from evolve.datasets.source import SourceDatabase, SourceQuestion
from policy import Policy

READER = "reader"


@dataclass(frozen=True)
class Part:
    """One database, and questions about it."""

    name: str
    origin: SourceDatabase
    entries: list[SourceQuestion]


def read_all_policy(own_rows: Mapping[str, str] | None = None) -> Policy:
    """Drafts ignore the role, so one will do. `own_rows` are row filters, which give askers their attributes."""
    roles: dict[str, object] = {READER: {"tables": {"*": "*"}}}
    if own_rows:
        roles["owner"] = {"tables": {table: {"columns": "*", "rows": rows} for table, rows in own_rows.items()}}
    return Policy.from_yaml(json.dumps({"version": 1, "roles": roles}))


def read_packed(path: Path) -> list[SourceRecord]:
    """Gzipped JSON Lines. The records go by the folder's name, since every set calls its file the same."""
    try:
        lines = gzip.decompress(path.read_bytes()).splitlines()
        return [SourceRecord(path.parent, index, index + 1, json.loads(line)) for index, line in enumerate(lines)]
    except (OSError, EOFError, ValueError):
        raise SetupError(f"{path} is missing, or is not gzipped JSON Lines. See datasets/README.md.") from None
