"""The `rolesql` command. Modules here import heavy libraries inside their commands, so that it starts quickly."""

import atexit
import gc
import sys
from importlib import import_module
from importlib.metadata import entry_points, version
from io import TextIOWrapper
from typing import Annotated

import typer

from assistant.errors import RolesqlError

# Each has `register(app)`. The order is that of `--help`.
_COMMAND_MODULES: tuple[str, ...] = ("demo", "init", "profile", "serve", "mcp", "ask", "policy", "notes", "admin")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rolesql {version('rolesql')}")
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Each option does its work in its callback."""


def build_app() -> typer.Typer:
    app = _app_of(*_COMMAND_MODULES)
    for plugin in entry_points(group="rolesql.commands"):
        plugin.load()(app)
    return app


def _app_of(*modules: str) -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        help="Turn a question into SQL that the asker's roles may run, or refuse and say why.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name in modules:
        import_module(f"{__name__}.{name}").register(app)
    return app


def main() -> None:
    from policy import PolicyError

    # Searching the libraries' objects for garbage, as they load and at exit, would take a third of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        # Names come in any script. What goes to a file is UTF-8, as rolesql reads it, whatever the locale.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        # Scripts call `check` over and over, and Typer would build every other command first.
        app = _app_of("ask") if sys.argv[1:2] == ["check"] else build_app()
        app(prog_name="rolesql")
    except (RolesqlError, PolicyError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
