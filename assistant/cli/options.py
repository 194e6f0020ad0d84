"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from assistant.errors import BadRequest
from assistant.text import typed_attribute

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

RolesOption = Annotated[list[str] | None, typer.Option("--role", metavar="ROLE", help="A role to act as. Repeatable.")]
AttributesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--attribute",
        metavar="NAME=VALUE",
        help='For row filters: country=KR, dept=3, zip=\'"10115"\', regions=\'["EU","US"]\'. Repeatable.',
    ),
]


def refuse_unused_token(server: str | None, token: str | None) -> None:
    if token and not server and token != os.environ.get("ROLESQL_TOKEN"):
        raise BadRequest("--token needs --server. Without a server nothing checks it, and it would not limit you.")


def parse_attributes(pairs: list[str] | None) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise BadRequest(f"--attribute takes NAME=VALUE, such as country=KR, and got {pair!r}.")
        if name in attributes:
            raise BadRequest(
                f'--attribute {name} is given twice. Write several values as a list: {name}=\'["a","b"]\'.'
            )
        attributes[name] = typed_attribute(text)
    return attributes
