"""Sets up the demo company in a folder."""

from contextlib import closing
from datetime import UTC, date, datetime
from importlib.resources import files
from pathlib import Path

import duckdb

from assistant.errors import SetupError

_CONFIG = "rolesql.yaml"
_COPIED = (_CONFIG, "policy.yaml", "notes.yaml")
_DATABASE = "company.duckdb"


def write_company(folder: Path, today: date | None = None) -> Path:
    """Write the database, with orders up to `today`, and its three files. Return the configuration's path."""
    shipped = files(__package__) / "company"
    try:
        for name in (*_COPIED, _DATABASE):
            if (folder / name).exists():
                raise SetupError(f"{folder / name} already exists. Name a new or empty folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for name in _COPIED:
            (folder / name).write_bytes((shipped / name).read_bytes())
    except OSError as error:
        raise SetupError(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from None
    with closing(duckdb.connect(folder.absolute() / _DATABASE)) as connection:
        connection.execute("SET VARIABLE today = ?", [today or datetime.now(UTC).date()])
        connection.execute((shipped / "company.sql").read_text(encoding="utf-8"))
    return folder / _CONFIG
