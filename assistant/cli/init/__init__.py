"""`rolesql init`."""

import shlex
import sys
from typing import Annotated

import typer

from assistant.cli.options import DEFAULT_CONFIG, ConfigOption


def register(app: typer.Typer) -> None:
    app.command()(init)


def init(
    url: Annotated[
        str,
        typer.Argument(
            help="postgresql://USER:PASSWORD@HOST/NAME, mysql://..., trino://..., sqlite:///FILE or duckdb:///FILE"
        ),
    ],
    config: ConfigOption = DEFAULT_CONFIG,
    database: Annotated[
        str | None, typer.Option("--database", metavar="NAME", help="What callers will call the database.")
    ] = None,
    download: Annotated[
        bool, typer.Option("--download", help="Without a terminal too, choose a model that is a download of gigabytes.")
    ] = False,
) -> None:
    """Write rolesql.yaml and a policy.yaml to edit, from a live database, and profile it."""
    from assistant.cli.init.files import write_setup
    from assistant.cli.init.policy import ROLE
    from assistant.cli.profile import first_profile
    from assistant.config import load_config

    write_setup(
        url, config, database, lambda line: print(line, file=sys.stderr), may_download=download or sys.stderr.isatty()
    )
    first_profile(load_config(config))
    where = "" if config == DEFAULT_CONFIG else f" --config {shlex.quote(str(config))}"
    print(f"Next:\n  rolesql policy explain --role {ROLE}{where}")
    print(f'  rolesql ask "YOUR QUESTION" --role {ROLE} --execute{where}')
