"""BIRD: train.json and dev.json beside train_databases/ and dev_databases/."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path

from assistant.errors import SetupError
from evolve.datasets.records import read_records
from evolve.datasets.source import DatasetSource, SourceQuestion, find_databases
from policy.errors import PolicyError
from policy.files import clean, read_text

_SPLIT_OF_FILE = {"train.json": "", "dev.json": "test"}


def read_bird(folder: Path, databases: Path | None = None) -> DatasetSource:
    entries = [
        SourceQuestion(
            record,
            record.text("db_id"),
            record.text("question"),
            record.text("sql"),
            hint=record.text("evidence"),
            split=split,
        )
        for name, split in _SPLIT_OF_FILE.items()
        if (folder / name).is_file()
        for record in read_records(folder / name, {"db_id": (), "question": (), "sql": ()}, {"evidence": ()})
    ]
    if not entries:
        raise SetupError(f"{folder} has neither dev.json nor train.json. Give --from BIRD's folder.")
    found = find_databases(
        entries, [databases] if databases else [folder / "train_databases", folder / "dev_databases"]
    )
    return DatasetSource(
        "bird",
        entries,
        {name: replace(origin, notes=_notes(origin.file.parent)) for name, origin in found.items() if origin.file},
    )


def _notes(folder: Path) -> str | None:
    """The column descriptions as a notes file."""
    descriptions = {
        f"{file.stem}.{column}": text
        for file in sorted(folder.glob("database_description/*.csv"))
        for column, text in _descriptions(file).items()
    }
    if not descriptions:
        return None
    return json.dumps({"version": 1, "descriptions": descriptions}, indent=2, ensure_ascii=False) + "\n"


def _descriptions(file: Path) -> dict[str, str]:
    try:
        text = read_text(file)
    except PolicyError:  # some of the files were saved in a Windows code page
        text = clean(file.read_bytes().removeprefix(b"\xef\xbb\xbf").decode("cp1252", "replace"))
    descriptions = {}
    for row in csv.DictReader(io.StringIO(text)):
        parts = [row.get("column_description") or row.get("column_name"), row.get("value_description")]
        description = ". ".join(" ".join(part.split()).rstrip(".") for part in parts if part and part.strip())
        if description and (column := (row.get("original_column_name") or "").strip()):
            descriptions[column] = "".join(filter(str.isprintable, description))
    return descriptions
