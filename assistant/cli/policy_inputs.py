"""Where the `policy` commands find their policy and their catalog."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from assistant.cli.output import writing
from assistant.config import Config, DatabaseSettings, load_config
from assistant.errors import BadRequest, SetupError
from policy import Catalog, Column, Policy, Table
from policy.files import read_text
from policy.importers.ddl import read_ddl

_SEEN_VERSION = 1


@dataclass(frozen=True)
class PolicyInputs:
    """The configuration is read only if it is needed: a policy file and a DDL file are enough."""

    config_path: Path
    database: str | None
    ddl: Path | None
    dialect: str | None
    schema: str | None

    def __post_init__(self) -> None:
        if self.ddl is None and (self.dialect or self.schema):
            raise BadRequest("--dialect and --schema describe a DDL file. Add --ddl FILE, or leave them off.")

    @cached_property
    def config(self) -> Config:
        return load_config(self.config_path)

    @property
    def settings(self) -> DatabaseSettings:
        return self.config.database(self.database)[1]

    @property
    def policy_file(self) -> Path:
        return _short(self.settings.policy)

    @property
    def notes_file(self) -> Path | None:
        """None with a DDL file, which needs no configuration."""
        return _short(self.settings.notes) if self.ddl is None and self.settings.notes else None

    def policy(self, file: Path | None) -> Policy:
        file = file or self.policy_file
        return Policy.from_yaml(read_text(file), str(file))

    def newest_revision(self) -> tuple[str, Policy]:
        from assistant.state import State

        with State(self.config.state) as state:
            revision = state.revisions.latest(self.config.database(self.database)[0])
        if revision is None:
            raise BadRequest("No revision is recorded yet. Name two files, or run `rolesql policy apply` first.")
        name = f"revision {revision.number}"
        return name, Policy.from_yaml(revision.text, name)

    @cached_property
    def catalog(self) -> Catalog:
        if self.ddl is not None:
            catalog = read_ddl(read_text(self.ddl), self.dialect or "postgres", self.schema, str(self.ddl))
            if not catalog.tables:
                raise SetupError(f"{self.ddl} creates no table. Give a file of CREATE TABLE statements.")
            return catalog
        from assistant.databases import open_database

        with open_database(self.settings.url) as database:
            return database.catalog()

    @property
    def seen_file(self) -> Path | None:
        """Where lint remembers the columns of a live database."""
        if self.ddl is not None:
            return None
        return self.config.folder / ".rolesql" / f"seen-{quote(self.config.database(self.database)[0], safe='')}.json"


def _short(file: Path) -> Path:
    return file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file


def read_seen(path: Path, like: Catalog) -> Catalog:
    try:
        document = json.loads(read_text(path))
        if document["version"] != _SEEN_VERSION:
            raise SetupError(f"{path} was written by a newer rolesql. Upgrade, or replace it with --accept.")
        tables = [
            Table(schema, name, tuple(map(Column, columns)))
            for schema, tables in document["schemas"].items()
            for name, columns in tables.items()
        ]
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError, RecursionError):
        raise SetupError(f"{path} is not a list of columns that lint wrote. Name another, or delete it.") from None
    return Catalog(like.dialect, tables, like.schema)


def write_seen(path: Path, catalog: Catalog) -> None:
    schemas: dict[str, dict[str, tuple[str, ...]]] = {}
    for table in catalog.tables:
        schemas.setdefault(table.schema, {})[table.name] = table.column_names
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None
    with writing(path) as file:
        print(json.dumps({"version": _SEEN_VERSION, "schemas": schemas}, indent=1, ensure_ascii=False), file=file)
