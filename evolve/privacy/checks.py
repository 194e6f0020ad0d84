"""Stops a run whose policy is not the one that servers enforce, or now withholds what earlier rounds learned."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from assistant.config import Config
from assistant.errors import SetupError
from assistant.harness.schema import Name
from assistant.state import State
from evolve.archive import Archive
from evolve.archive.files import write_file
from evolve.archive.records import Round
from evolve.datasets import Case, Dataset
from evolve.datasets.enforced import enforced_policy
from evolve.privacy.shared import SharedVisibility
from policy import Catalog
from policy.files import clean, read_text

_NAMED = 5


class _SharedColumns(BaseModel):
    """The columns that every role could see at some time in an archive's life, as table.column."""

    version: Literal[1] = 1
    names: set[str] = set()
    values: set[str] = set()
    wording_checked: bool = False
    """False where rounds may have learned from feedback whose wording no admin had passed."""


def check_policy(config: Config, database: str, dataset: Dataset) -> None:
    text = clean(enforced_policy(config, database).text)
    with State(config.state) as state:
        served = state.revisions.latest(database)
    if served and clean(served.text) != text:
        raise SetupError(
            f"{config.database(database)[1].policy} has been edited, and servers still enforce revision "
            f"{served.number}. Run `rolesql policy apply`, or undo the edit."
        )
    if text != read_text(dataset.folder / dataset.manifest.databases[database].policy):
        raise SetupError(
            f"The policy of {database} has changed, and what may enter a release depends on it. "
            f"Build {dataset.folder} again."
        )


def check_wording(archive: Archive, cases: Iterable[Case]) -> None:
    """An earlier rolesql learned from all accepted feedback, and the next release would carry that on."""
    path = archive.folder / "common.json"
    unchecked = path.exists() and not _read(path).wording_checked
    if unchecked and archive.all(Round) and any(case.is_private and not case.is_reviewed for case in cases):
        raise SetupError(
            f"{archive.folder} may have learned from feedback whose wording no admin has passed. Roll back to a "
            "release from before it, and move that folder away. Or, if every role may know those words, pass them with "
            "`rolesql feedback pass` and build the data set again."
        )


def check_not_narrowed(archive: Archive, visibility: SharedVisibility) -> None:
    """Nothing can be taken out of weights, so what was once learned as visible to every role must still be so."""
    path, known = archive.folder / "common.json", _columns(visibility.catalog)
    readable = {label for label, name in known.items() if visibility.is_open(name)}
    before = _read(path) if path.exists() and archive.all(Round) else _SharedColumns()
    withdrawn = (before.names - known.keys()) | (before.values - readable)
    if lost := sorted(withdrawn & _columns(visibility.guard.catalog).keys()):
        raise SetupError(
            f"Not every role may see {', '.join(lost[:_NAMED])}{' and more' * (len(lost) > _NAMED)} any longer, and "
            f"what has evolved may repeat it. Roll back to a release from before {archive.folder}, and move that "
            f"folder away. Or, to accept the risk, delete {path}."
        )
    now = _SharedColumns(names=before.names | known.keys(), values=before.values | readable, wording_checked=True)
    write_file(path, now.model_dump_json())


def _columns(catalog: Catalog) -> dict[str, Name]:
    return {catalog.label(table, name): Name(table, name) for table in catalog.tables for name in table.column_names}


def _read(path: Path) -> _SharedColumns:
    try:
        return _SharedColumns.model_validate_json(path.read_bytes())
    except ValidationError:
        raise SetupError(f"{path} is damaged, or from a newer rolesql. Restore it from a backup.") from None
