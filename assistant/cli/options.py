"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from assistant.errors import BadRequest

DEFAULT_CONFIG = Path("rolesql.yaml")

ConfigOption = Annotated[Path, typer.Option("--config", metavar="FILE", help="The configuration file.")]
DatabaseOption = Annotated[
    str | None, typer.Option("--database", metavar="NAME", help="Which database, where there are several.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ServerOption = Annotated[
    str | None, typer.Option("--server", metavar="HOST:PORT", help="Go through a running service.")
]
TokenOption = Annotated[
    str | None,
    typer.Option(
        "--token", envvar="ROLESQL_TOKEN", help="A JWT or an API key for --server. Else the token beside --config."
    ),
]


def refuse_idle_token(server: str | None, token: str | None) -> None:
    if token and not server and token != os.environ.get("ROLESQL_TOKEN"):
        raise BadRequest("--token needs --server. Without a server nothing checks it, and it would not limit you.")
