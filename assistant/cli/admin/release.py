"""`rolesql release`."""

import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assistant.cli.admin.connect import connect_admin
from assistant.cli.options import DEFAULT_CONFIG, ConfigOption, DatabaseOption, JsonOption, ServerOption, TokenOption
from assistant.cli.output import message_object, print_table, say, when
from assistant.errors import BadRequest, SetupError
from assistant.text import counted

if TYPE_CHECKING:
    from assistant.cli.admin.client import AdminClient
    from assistant.v1.admin_pb2 import Comparison, GetReleaseResponse, Release

PIECE_BYTES = 1 << 20

IdArgument = Annotated[str, typer.Argument(help="An id or its beginning.")]

app = typer.Typer(help="Add, review, switch and delete releases: a harness with a checkpoint.", no_args_is_help=True)


@app.command("list")
def list_releases(
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the releases, and what each running server serves or failed to load."""
    with connect_admin(config, server, token) as client:
        reply = client.releases(database=database)
    if as_json:
        print(json.dumps(message_object(reply)))
        return
    rows = (
        (release.id, release.status, _model(release), when(release.time), release.author, _note(release))
        for release in reply.releases
    )
    print_table(("release", "status", "model", "added (UTC)", "by", "comment"), rows, "")
    print()
    rows_of_replicas = (
        (replica.name, when(replica.time), replica.serving, replica.error and f"{replica.failed}: {replica.error}")
        for replica in reply.replicas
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
    with connect_admin(config, server, token) as client:
        reply = message_object(client.release(database=database, id=release))
    if as_json:
        print(json.dumps(reply["release"] | {name: reply[name] for name in ("harness_files", "code_diff")}))
        return
    for name, value in reply["release"].items():
        if value not in ("", None):
            say(f"{name + ':':13}{value}")
    for name, text in reply["harness_files"].items():
        say(f"\n--- {name}\n{text.rstrip()}")


@app.command()
def diff(
    release: IdArgument,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how a release differs from the one in service: its parts, its scores and its answers."""
    with connect_admin(config, server, token) as client:
        reply = client.release(database=database, id=release)
    if as_json:
        print(json.dumps({name: message_object(reply)[name] for name in ("in_service", "changes", "comparison")}))
        return
    say(f"Release {reply.release.id} differs from {reply.in_service} in {counted(len(reply.changes), 'part')}.")
    for change in reply.changes:
        say(f"\n{change.part}: {change.path}".rstrip(": ") + f"\n{change.diff.expandtabs()}")
    if reply.HasField("comparison"):
        _show_comparison(reply.comparison)
    else:
        say(f"\nIt came with no scores. For those, run `rolesql eval DATASET --release {reply.release.id} --compare`.")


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
    harness_files = dict(Harness.load(harness).files)
    with connect_admin(config, server, token) as client:
        added = client.add_release(
            _pieces(files),
            database=database,
            harness_files=harness_files,
            model=model,
            model_revision=model_revision,
            comment=comment,
            pending=pending,
            adapter_bytes=sum(file.stat().st_size for file in files),
        )
    next_step = f"rolesql release {'approve' if added.status in ('pending', 'declined') else 'use'} {added.id}"
    _report(
        added, as_json, "is the current one already" if added.status == "current" else f"is kept. Next: {next_step}"
    )


@app.command()
def use(
    release: IdArgument,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have every server switch to a release."""
    with connect_admin(config, server, token) as client:
        _report(client.switch_release(database=database, id=release), as_json)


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
    with connect_admin(config, server, token) as client:
        chosen = release or _only_pending(client, database)
        digest = ""
        if chosen and (shown := client.release(database=database, id=chosen)).code_diff:
            with redirect_stdout(sys.stderr if as_json else sys.stdout):
                _confirm(shown, release)
            digest = shown.code_digest
        _report(client.switch_release(database=database, id=chosen, approve=True, code_digest=digest), as_json)


@app.command()
def rollback(
    to: Annotated[str, typer.Option(metavar="ID", help="Change nothing unless that serves this release.")] = "",
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Undo the last switch. Doing so again goes further back."""
    with connect_admin(config, server, token) as client:
        _report(client.rollback_release(database=database, to=to), as_json)


@app.command()
def decline(
    release: IdArgument,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Decline a pending release. It is kept, and can still be approved."""
    with connect_admin(config, server, token) as client:
        _report(client.decline_release(database=database, id=release), as_json, "is declined.")


@app.command()
def delete(
    release: IdArgument,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete a release that is not in service, with its adapter. Rollbacks then pass over it."""
    with connect_admin(config, server, token) as client:
        _report(client.delete_release(database=database, id=release), as_json, "is deleted.")


def _show_comparison(comparison: "Comparison") -> None:
    questions = (
        f"{counted(comparison.questions, 'question')} of {comparison.split}, {comparison.synthetic:,} of them synthetic"
    )
    say(f"\nScored against {comparison.against} on {questions}:\n")
    scores = ((score.name, f"{score.before:.1%}", f"{score.after:.1%}") for score in comparison.scores)
    print_table(("score", "before", "after"), scores, "")
    print()
    answers = ((answer.before, answer.after, answer.role, answer.question) for answer in comparison.changed)
    print_table(("before", "after", "role", "question"), answers, "No changed answer is listed.")
    if comparison.unlisted:
        say(f"And {comparison.unlisted:,} more, which are too many or not for every role to see.")


def _only_pending(client: "AdminClient", database: str | None) -> str:
    """Empty unless there is just one. The service then says what to do."""
    pending = [release.id for release in client.releases(database=database).releases if release.status == "pending"]
    return pending[0] if len(pending) == 1 else ""


def _confirm(shown: "GetReleaseResponse", named: str) -> None:
    """An id is a hash of the content, so a script that names a whole one approves nothing but that code."""
    release = shown.release.id
    say(f"Release {release} has new code, which will run in the sandbox:\n\n{shown.code_diff.expandtabs()}\n")
    if sys.stdin.isatty():
        typer.confirm("Approve it?", abort=True)
    elif named != release:
        raise BadRequest(f"There is no terminal to ask. Read the code, then run `rolesql release approve {release}`.")


def _report(
    release: "Release",
    as_json: bool,
    news: str = "is current. `rolesql release list` shows which servers have loaded it.",
) -> None:
    say(json.dumps(message_object(release)) if as_json else f"Release {release.id} {news}")


def _model(release: "Release") -> str:
    return f"{release.model}{' + adapter' if release.has_adapter else ''}"


def _note(release: "Release") -> str:
    return release.comment or ("from the configuration file" if release.configured else "")


def _pieces(files: list[Path]) -> Iterator[dict[str, bytes]]:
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
