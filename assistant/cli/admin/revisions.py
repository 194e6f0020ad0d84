"""`rolesql policy apply | show | history | rollback`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from assistant.cli.admin.connect import connect_admin
from assistant.cli.options import DEFAULT_CONFIG, ConfigOption, DatabaseOption, JsonOption, ServerOption, TokenOption
from assistant.cli.output import message_object, print_table, say, when, writing
from assistant.text import counted

if TYPE_CHECKING:
    from assistant.v1.policy_pb2 import PolicyChange, PolicyRevision

app = typer.Typer()

RevisionArgument = Annotated[int | None, typer.Argument(min=1, max=2**31 - 1, metavar="[REVISION]")]
CommentOption = Annotated[str, typer.Option("--comment", "-m", help="Why, for the history.")]
EtagOption = Annotated[str, typer.Option(help="Fail unless this is still the etag of the policy in force.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace the policy even if that undoes a revocation.")]
ValidateOption = Annotated[bool, typer.Option("--validate-only", help="Check everything and save nothing.")]


@app.command()
def apply(
    file: Annotated[Path | None, typer.Argument(help="By default, the configured policy file.")] = None,
    comment: CommentOption = "",
    etag: EtagOption = "",
    force: ForceOption = False,
    validate_only: ValidateOption = False,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put a policy file in force, if it passes lint and its own tests, and undoes no edit made since its own."""
    from assistant.config import load_config
    from assistant.service.policies.file_base import base_etag, remember_base
    from policy.files import load_yaml, read_text

    if file is None:
        database, settings = load_config(config).database(database)
        file = settings.policy
    base, text = base_etag(file), read_text(file)
    load_yaml(text, str(file))  # The server could not name the file in its message.
    with connect_admin(config, server, token) as client:
        options = {"database": database, "etag": etag, "comment": comment, "validate_only": validate_only}
        change = client.update_policy(text=text, base_etag=base, force=force, **options)
    if change.outcome in ("saved", "unchanged"):
        remember_base(file, change.revision.etag)
    _report(change, as_json)


@app.command()
def show(
    revision: RevisionArgument = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it here.")] = None,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the stored policy in force, or an earlier revision."""
    from assistant.service.policies.file_base import remember_base

    with connect_admin(config, server, token) as client:
        found = client.policy(database=database, revision=revision)
    with writing(out) as file:
        file.write(json.dumps(message_object(found)) + "\n" if as_json else found.text)
    if not as_json:
        remember_base(out or Path("/dev/stdout"), found.etag)  # The shell may have redirected it to a file.


@app.command()
def history(
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="At most this many.")] = 100,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the stored revisions, newest first."""
    with connect_admin(config, server, token) as client:
        revisions = list(client.policy_revisions(limit, database=database))
    if as_json:
        print(json.dumps([_without_text(revision) for revision in revisions]))
        return
    print_table(
        ("revision", "time (UTC)", "author", "etag", "comment", "changes"),
        (
            (
                revision.number,
                when(revision.time),
                revision.author,
                revision.etag,
                revision.comment,
                "; ".join(revision.summary),
            )
            for revision in revisions
        ),
        "No revision is recorded yet. `rolesql policy apply` and `rolesql serve` record the policy file.",
    )


@app.command()
def rollback(
    revision: RevisionArgument = None,
    comment: CommentOption = "",
    etag: EtagOption = "",
    validate_only: ValidateOption = False,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Undo the last edit, or put an earlier revision back in force."""
    with connect_admin(config, server, token) as client:
        options = {"database": database, "etag": etag, "comment": comment, "validate_only": validate_only}
        _report(client.rollback_policy(revision=revision, **options), as_json)


def _report(change: "PolicyChange", as_json: bool) -> None:
    revision = change.revision if change.HasField("revision") else None
    if as_json:
        print(json.dumps(message_object(change) | {"revision": revision and _without_text(revision)}))
    else:
        if change.diff and revision and (revision.number, change.outcome) != (1, "saved"):
            say(change.diff + "\n")
        for line in (*change.effects, *change.warnings, *change.errors, *change.suspended):
            say(line)
        in_force = f"Revision {revision.number} is in force." if revision else "No revision is recorded."
        despite = " It only takes rights away, so its errors do not block it." if change.errors else ""
        if change.suspended:
            despite = f" {counted(len(change.suspended), 'grant')} will not work until the errors above are repaired."
        words = {"saved": f"Saved.{despite}", "valid": f"Valid, and not saved.{despite}", "unchanged": "No change."}
        rejected = f"Rejected for the {counted(len(change.errors), 'error')} above."
        say(f"{words.get(change.outcome, rejected)} {in_force}")
    if change.outcome == "rejected":
        raise typer.Exit(1)


def _without_text(revision: "PolicyRevision") -> dict[str, Any]:
    return {name: value for name, value in message_object(revision).items() if name != "text"}
