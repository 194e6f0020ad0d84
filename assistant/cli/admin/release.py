"""`rolesql release`."""

import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from assistant.cli.admin.client import AdminClient, Record, open_admin_client
from assistant.cli.options import DEFAULT_CONFIG, ConfigOption, DatabaseOption, JsonOption, ServerOption, TokenOption
from assistant.cli.output import print_table, say, when
from assistant.errors import BadRequest, SetupError

PIECE_BYTES = 1 << 20

app = typer.Typer(help="List, add, switch and roll back releases: a harness with a checkpoint.", no_args_is_help=True)


@app.command("list")
def list_releases(
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the releases, and what each running server serves or failed to load."""
    with open_admin_client(config, server, token) as client:
        reply = client.call("ListReleases", database=database)
    if as_json:
        print(json.dumps(reply))
        return
    rows = (
        (each["id"], each["status"], _model(each), when(each["time"]), each["author"], _note(each))
        for each in reply["releases"]
    )
    print_table(("release", "status", "model", "added (UTC)", "by", "comment"), rows, "")
    print()
    rows_of_replicas = (
        (each["name"], when(each["time"]), each["serving"], each["error"] and f"{each['failed']}: {each['error']}")
        for each in reply["replicas"]
    )
    print_table(("replica", "seen (UTC)", "serving", "failed to load"), rows_of_replicas, "No server is running.")


@app.command()
def show(
    release: Annotated[str, typer.Argument(help="An id or its beginning. By default, the current one.")] = "",
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a release and its harness's files."""
    with open_admin_client(config, server, token) as client:
        reply = client.call("GetRelease", database=database, id=release)
    if as_json:
        print(json.dumps(reply["release"] | {name: reply[name] for name in ("harness_files", "code_diff")}))
        return
    for name, value in reply["release"].items():
        if value not in ("", None):
            say(f"{name + ':':13}{value}")
    for name, text in reply["harness_files"].items():
        say(f"\n--- {name}\n{text.rstrip()}")


@app.command()
def add(
    harness: Annotated[str, typer.Argument(help="A harness's folder, or a built-in one's name.")],
    adapter: Annotated[Path | None, typer.Option(metavar="DIR", help="A LoRA adapter, copied into the store.")] = None,
    model: Annotated[
        str, typer.Option(metavar="NAME", help="A hub name, or a folder on every server. By default, the configured.")
    ] = "",
    model_revision: Annotated[str, typer.Option(help="The model's commit on the hub.")] = "",
    comment: Annotated[str, typer.Option("--comment", "-m", help="What is new in it.")] = "",
    pending: Annotated[bool, typer.Option("--pending", help="Hold it until `release approve`.")] = False,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Keep a harness and a checkpoint as a release. Nothing serves it until `release use`."""
    from assistant.checkpoint import Checkpoint
    from assistant.harness import Harness

    files = Checkpoint(model, adapter=adapter).adapter_files()
    first = {
        "database": database,
        "harness_files": dict(Harness.load(harness).files),
        "model": model,
        "model_revision": model_revision,
        "comment": comment,
        "pending": pending,
        "adapter_bytes": sum(file.stat().st_size for file in files),
    }
    with open_admin_client(config, server, token) as client:
        added = client.upload("AddRelease", chain([first], _pieces(files)))["release"]
    next_step = f"rolesql release {'approve' if added['status'] == 'pending' else 'use'} {added['id']}"
    _report(
        added, as_json, "is the current one already" if added["status"] == "current" else f"is kept. Next: {next_step}"
    )


@app.command()
def use(
    release: Annotated[str, typer.Argument(help="An id or its beginning.")],
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have every server switch to a release."""
    with open_admin_client(config, server, token) as client:
        _report(client.call("SwitchRelease", database=database, id=release)["release"], as_json)


@app.command()
def approve(
    release: Annotated[str, typer.Argument(help="An id or its beginning. By default, the only pending one.")] = "",
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Approve a pending release, and switch to it. New code is shown first."""
    with open_admin_client(config, server, token) as client:
        chosen = release or _only_pending(client, database)
        shown = client.call("GetRelease", database=database, id=chosen) if chosen else {}
        if shown.get("code_diff"):
            with redirect_stdout(sys.stderr if as_json else sys.stdout):
                _confirm(shown, release)
        digest = shown.get("code_digest")
        reply = client.call("SwitchRelease", database=database, id=chosen, approve=True, code_digest=digest)
    _report(reply["release"], as_json)


@app.command()
def rollback(
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Undo the last switch. Doing so again goes further back."""
    with open_admin_client(config, server, token) as client:
        _report(client.call("RollbackRelease", database=database)["release"], as_json)


def _only_pending(client: AdminClient, database: str | None) -> str:
    """Empty unless there is just one. The service then says what to do."""
    pending = [
        one["id"] for one in client.call("ListReleases", database=database)["releases"] if one["status"] == "pending"
    ]
    return pending[0] if len(pending) == 1 else ""


def _confirm(shown: Record, named: str) -> None:
    """An id is a hash of the content, so a script that names a whole one approves nothing but that code."""
    release = shown["release"]["id"]
    say(f"Release {release} has new code, which will run in the sandbox:\n\n{shown['code_diff'].expandtabs()}\n")
    if sys.stdin.isatty():
        typer.confirm("Approve it?", abort=True)
    elif named != release:
        raise BadRequest(f"There is no terminal to ask. Read the code, then run `rolesql release approve {release}`.")


def _report(
    release: Record, as_json: bool, news: str = "is current. `rolesql release list` shows which servers have loaded it."
) -> None:
    say(json.dumps(release) if as_json else f"Release {release['id']} {news}")


def _model(release: Record) -> str:
    return f"{release['model']}{' + adapter' if release['has_adapter'] else ''}"


def _note(release: Record) -> str:
    return str(release["comment"] or ("from the configuration file" if release["configured"] else ""))


def _pieces(files: list[Path]) -> Iterator[Record]:
    from rich.console import Console
    from rich.progress import open as open_with_progress

    console = Console(stderr=True)
    for field, path in zip(("adapter_config", "adapter_weights"), files, strict=False):
        try:
            with open_with_progress(
                path, "rb", description=path.name, console=console, disable=not console.is_terminal
            ) as file:
                while piece := file.read(PIECE_BYTES):
                    yield {field: piece}
        except OSError as error:
            raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
