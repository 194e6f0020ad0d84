"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assistant.cli.options import DEFAULT_CONFIG

if TYPE_CHECKING:
    from assistant.config import Config

DatasetArgument = Annotated[Path, typer.Argument(metavar="DATASET", help="A folder made by `rolesql dataset build`.")]
DatabaseOption = Annotated[str | None, typer.Option(metavar="NAME", help="Only this database's questions.")]
HarnessOption = Annotated[
    str | None, typer.Option(metavar="NAME|FOLDER", help="A harness in place of the configured one.")
]
LimitOption = Annotated[int | None, typer.Option(metavar="N", min=1, help="A seeded sample of this many questions.")]
RunsOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where outcomes and replies are kept. By default, DATASET/runs.")
]
ConfigOption = Annotated[Path | None, typer.Option(metavar="FILE", help="By default ./rolesql.yaml, if there is one.")]


def find_config(path: Path | None) -> "Config | None":
    """The one that is named, or else the working folder's if it has one. A public data set needs none."""
    from assistant.config import load_config

    return load_config(path or DEFAULT_CONFIG) if path or DEFAULT_CONFIG.exists() else None
