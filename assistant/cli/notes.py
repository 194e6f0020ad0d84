"""`rolesql notes import`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assistant.cli.options import DEFAULT_CONFIG, ConfigOption, DatabaseOption
from assistant.errors import BadRequest, Conflict
from assistant.text import counted, printable

if TYPE_CHECKING:
    from assistant.notes.additions import Additions
    from assistant.notes.query_log import LoggedQuery

_MOST_NAMED = 8

app = typer.Typer(help="Teach the model what your team knows about a database.", no_args_is_help=True)


def register(root: typer.Typer) -> None:
    root.add_typer(app, name="notes")


@app.command("import")
def import_(
    files: Annotated[
        list[Path] | None, typer.Argument(help="A dbt project or its manifest.json, or a log of queries: SQL or CSV.")
    ] = None,
    from_server: Annotated[
        bool, typer.Option("--pg-stat-statements", help="Read the queries that PostgreSQL has counted.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Write the changes without asking.")] = False,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Add descriptions, metrics, joins and usual filters to the notes. It shows a diff first, and only ever adds."""
    import asyncio
    import difflib

    from assistant.cli.policy_inputs import PolicyInputs
    from assistant.databases import open_database
    from assistant.harness.notes import Notes
    from assistant.notes.additions import Additions
    from assistant.notes.editing import with_entries
    from assistant.notes.query_log import add_views, read_pg_stat_statements
    from policy import Guard
    from policy.files import read_text

    inputs = PolicyInputs(config, database, None, None, None)
    path = inputs.settings.notes or inputs.config.folder / "notes.yaml"
    if not inputs.settings.notes and len(inputs.config.databases) > 1:
        raise BadRequest(f"This database has no notes file. Name one with `notes:` beside its `url` in {config}.")
    before = read_text(path) if path.exists() else ""
    additions = Additions(Guard(inputs.catalog, inputs.policy(None)), Notes.from_yaml(before, str(path)))
    queries = [query for file in files or () for query in _read(file, additions)]
    if from_server:
        with open_database(inputs.settings.url) as opened:
            queries += asyncio.run(read_pg_stat_statements(opened))
    if queries or from_server:
        _add_queries(additions, queries)
    add_views(additions)

    sections = additions.sections()
    after = with_entries(before, sections, str(path)) if sections else before
    for line in difflib.unified_diff(before.splitlines(), after.splitlines(), path.name, path.name, lineterm=""):
        print(printable(line))
    for reason, names in additions.left_out.items():
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        print(printable(f"Left out {reason}: {'; '.join(list(names)[:_MOST_NAMED])}{more}."))
    if not sections:
        print("There is nothing to add.")
    elif yes or (sys.stdin.isatty() and typer.confirm(f"Every role sees descriptions. Add these to {path.name}?")):
        _write(path, before, after)
        print(f"Added {counted(sum(map(len, sections.values())), 'entry', 'entries')} to {printable(str(path))}.")
        if not inputs.settings.notes:
            print(f"To use them, write `notes: notes.yaml` beside the database's `url` in {config}.")
    else:
        print("Nothing was changed. Add --yes to write this.")


def _read(file: Path, additions: "Additions") -> list["LoggedQuery"]:
    """A manifest is added at once. The logs are counted together, so their queries are returned."""
    from assistant.notes.dbt import add_manifest
    from assistant.notes.manifest import read_manifest
    from assistant.notes.query_log import read_log
    from policy.files import read_text

    if file.is_dir():
        file = file / "manifest.json" if (file / "manifest.json").exists() else file / "target" / "manifest.json"
    text = read_text(file)
    if file.suffix.lower() == ".json" or text.lstrip().startswith("{"):
        add_manifest(additions, read_manifest(text, str(file)))
        return []
    return read_log(text, str(file), additions.catalog.dialect)


def _add_queries(additions: "Additions", queries: list["LoggedQuery"]) -> None:
    from assistant.cli.progress import progress
    from assistant.notes.query_log import add_queries

    with progress("Reading queries", len(queries)) as advance:
        count = add_queries(additions, queries, advance)
    if queries and not count:
        raise BadRequest(f"{queries[0].place}: this is not {additions.catalog.dialect} SQL, nor is any query after it.")
    print(f"Read {counted(count, 'query', 'queries')}.")


def _write(path: Path, before: str, after: str) -> None:
    from assistant.cli.output import writing
    from policy.files import decode

    data = path.read_bytes() if path.exists() else b""
    if decode(data) != before:
        raise Conflict(f"{path} has changed since the diff was made. Run the import again.")
    with writing(path) as file:
        file.write(after.replace("\n", "\r\n") if b"\r\n" in data else after)
