"""Finds a benchmark's SQLite files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from assistant.errors import SetupError
from evolve.datasets.source import SourceDatabase, SourceQuestion, sqlite_url


def find_databases(entries: Iterable[SourceQuestion], folders: Sequence[Path]) -> dict[str, SourceDatabase]:
    """The entries' databases, each at FOLDER/NAME/NAME.sqlite. A benchmark is often passed around without some."""
    files = {file.stem: file.resolve() for folder in folders for file in sorted(folder.glob("*/*.sqlite"))}
    found = {entry.database for entry in entries} & files.keys()
    if not found:
        places = " or ".join(map(str, folders))
        raise SetupError(f"none of the questions' databases is in {places}, as NAME/NAME.sqlite. Give --databases DIR.")
    return {name: SourceDatabase(sqlite_url(files[name]), files[name]) for name in sorted(found)}
