"""The public benchmarks: Spider, BIRD and RBAC-Text2SQL. Each keeps a database in NAME/NAME.sqlite."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from assistant.errors import SetupError
from evolve.datasets.records import SourceRecord, read_records
from evolve.datasets.roles import Grants, Roles
from evolve.datasets.source import DatasetSource, SourceDatabase, SourceQuestion, file_url
from policy.errors import PolicyError
from policy.files import clean, read_text

_RBAC_REQUIRED = {"db_id": (), "input": (), "role": (), "policy": ()}
_RBAC_OPTIONAL = {"output": (), "metadata": ()}
_RBAC_FOLDERS = ("database", "databases", "train_databases", "dev_databases")
_QUERY = re.compile(r"[\s(]*(```\w*\s*)?(select|with)\b", re.IGNORECASE)
_GRANTS = TypeAdapter(Grants)


def read_spider(folder: Path, databases: Path | None = None) -> DatasetSource:
    """Spider 1.0: train_spider.json and dev.json beside database/."""
    entries = _train_and_dev("Spider", folder, "train_spider.json", sql="query")
    return DatasetSource("spider", entries, _find_databases(entries, [databases or folder / "database"]))


def read_bird(folder: Path, databases: Path | None = None) -> DatasetSource:
    """train.json and dev.json beside train_databases/ and dev_databases/."""
    entries = _train_and_dev("BIRD", folder, "train.json", sql="sql", hint="evidence")
    folders = [databases] if databases else [folder / "train_databases", folder / "dev_databases"]
    found = _find_databases(entries, folders)
    described = {
        name: replace(origin, notes=_notes(origin.file.parent)) for name, origin in found.items() if origin.file
    }
    return DatasetSource("bird", entries, described)


def read_rbac(path: Path, databases: Path | None = None) -> DatasetSource:
    """One record for each question and role, with the role's policy in it."""
    if path.is_dir():
        raise SetupError(f"{path} is a folder. Give --from the file of records.")
    split = "" if "train" in path.stem.lower() else "test"
    roles: dict[str, Roles] = defaultdict(dict)
    entries = []
    for record in read_records(path, _RBAC_REQUIRED, _RBAC_OPTIONAL):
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
    found = _find_databases(entries, [databases] if databases else [path.parent / name for name in _RBAC_FOLDERS])
    return DatasetSource("rbac", entries, {name: replace(origin, roles=roles[name]) for name, origin in found.items()})


def _train_and_dev(benchmark: str, folder: Path, train: str, sql: str, hint: str = "") -> list[SourceQuestion]:
    """`sql` and `hint` are the benchmark's names for those fields. Its dev.json becomes the split `test`."""
    required, optional = {"db_id": (), "question": (), sql: ()}, {hint: ()} if hint else {}
    entries = []
    for file, split in ((folder / train, ""), (folder / "dev.json", "test")):
        for record in read_records(file, required, optional) if file.is_file() else ():
            database, question, gold = map(record.text, required)
            entries.append(SourceQuestion(record, database, question, gold, hint and record.text(hint), split=split))
    if not entries:
        raise SetupError(f"{folder} has neither dev.json nor {train}. Give --from {benchmark}'s folder.")
    return entries


def _find_databases(entries: Iterable[SourceQuestion], folders: Sequence[Path]) -> dict[str, SourceDatabase]:
    """The entries' databases, each at FOLDER/NAME/NAME.sqlite. A benchmark is often passed around without some."""
    files = {file.stem: file.resolve() for folder in folders for file in sorted(folder.glob("*/*.sqlite"))}
    found = {entry.database for entry in entries} & files.keys()
    if not found:
        places = " or ".join(map(str, folders))
        raise SetupError(f"none of the questions' databases is in {places}, as NAME/NAME.sqlite. Give --databases DIR.")
    return {name: SourceDatabase(file_url(files[name]), files[name]) for name in sorted(found)}


def _notes(folder: Path) -> str | None:
    """BIRD's column descriptions as a notes file."""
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
