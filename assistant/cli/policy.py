"""`rolesql policy lint | test | explain | diff | import`."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assistant.cli.options import (
    DEFAULT_CONFIG,
    AttributesOption,
    ConfigOption,
    DatabaseOption,
    JsonOption,
    RolesOption,
    parse_attributes,
)
from assistant.errors import BadRequest, SetupError
from assistant.text import counted, printable

if TYPE_CHECKING:
    from assistant.cli.policy_inputs import PolicyInputs
    from policy.tools import TableExplanation

app = typer.Typer(help="Check, explain, compare, import and apply policies.", no_args_is_help=True)

FileArgument = Annotated[Path | None, typer.Argument(help="By default, the configured policy file.")]
DdlOption = Annotated[
    Path | None, typer.Option("--ddl", metavar="FILE", help="Take the schema from this file, not from the database.")
]
DialectOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of the DDL file: postgres (the default), mysql, sqlite, duckdb or trino."),
]
SchemaOption = Annotated[str | None, typer.Option(metavar="NAME", help="The DDL file's default schema.")]


def register(root: typer.Typer) -> None:
    root.add_typer(app, name="policy")


@app.command()
def lint(
    file: FileArgument = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    seen: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where known columns are remembered, to tell new ones.")
    ] = None,
    accept: Annotated[bool, typer.Option("--accept", help="Remember today's columns as known.")] = False,
    ddl: DdlOption = None,
    dialect: DialectOption = None,
    schema: SchemaOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
) -> None:
    """Check a policy and the notes against the schema: unknown names, and grants that give more than they seem to."""
    from assistant.cli.policy_inputs import read_seen, write_seen
    from policy import tools
    from policy.errors import BrokenReference
    from policy.files import read_text

    inputs = _inputs(config, database, ddl, dialect, schema)
    file, seen_file = file or inputs.policy_file, seen or inputs.seen_file
    if accept and seen_file is None:
        raise BadRequest("With --ddl, --accept needs a file to remember the columns in. Add --seen FILE.")
    in_notes: list[tools.Finding] = []
    try:
        policy = inputs.policy(file)
    except BrokenReference as error:
        findings = [tools.Finding(error.line, "error", error.code, error.message)]
    else:
        previous = read_seen(seen_file, inputs.catalog) if seen_file and seen_file.exists() else None
        findings = tools.lint(policy, inputs.catalog, None if accept else previous)
        if notes := inputs.notes_file:
            from assistant.notes.lint import lint_notes

            in_notes = lint_notes(read_text(notes), str(notes), policy, inputs.catalog)
        if seen_file and (accept or previous is None):
            # A folder that cannot be written must not fail a lint that did not ask to write.
            with suppress(*() if accept or seen else [SetupError]):
                write_seen(seen_file, inputs.catalog)
    files = [file] * len(findings) + [inputs.notes_file] * len(in_notes)
    findings = findings + in_notes
    errors = sum(finding.severity == "error" for finding in findings)
    passed = not (findings if strict else errors)
    if as_json:
        found = [asdict(finding) | {"file": str(path)} for path, finding in zip(files, findings, strict=True)]
        print(json.dumps({"passed": passed, "findings": found}))
    else:
        for path, finding in zip(files, findings, strict=True):
            _say(f"{path}, {finding} [{finding.code}]")
        if any(finding.code.startswith("new_") for finding in findings):
            _say("Once you have looked at what is new, run `rolesql policy lint --accept`.")
        _say(f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}.")
    raise typer.Exit(int(not passed))


@app.command()
def test(
    file: FileArgument = None,
    ddl: DdlOption = None,
    dialect: DialectOption = None,
    schema: SchemaOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
) -> None:
    """Run the tests that a policy holds. They are checked, and never executed."""
    from policy.tools import run_tests

    inputs = _inputs(config, database, ddl, dialect, schema)
    results = run_tests(inputs.policy(file), inputs.catalog)
    failures = [result for result in results if not result.passed]
    if as_json:
        print(json.dumps({"passed": not failures, "tests": [asdict(result) for result in results]}))
    else:
        for failure in failures:
            _say(f"{file or inputs.policy_file}, {failure}")
        passed = len(results) - len(failures)
        _say(f"{passed} passed, {len(failures)} failed." if results else "The policy has no `tests` yet.")
    raise typer.Exit(int(bool(failures)))


@app.command()
def explain(
    file: FileArgument = None,
    roles: RolesOption = None,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="Only this table.")] = None,
    attributes: AttributesOption = None,
    ddl: DdlOption = None,
    dialect: DialectOption = None,
    schema: SchemaOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
) -> None:
    """Show what the roles can read together, and through which rule. Without --role, each role in turn."""
    from policy import tools

    inputs = _inputs(config, database, ddl, dialect, schema)
    if file and not file.exists() and not file.suffix:
        raise BadRequest(f"There is no file {file}. To explain a role, write --role {file}.")
    policy, values = inputs.policy(file), parse_attributes(attributes) if attributes else None
    callers = [roles] if roles else [[role] for role in policy.roles]
    explained = [(caller, tools.explain(policy, inputs.catalog, caller, values, table)) for caller in callers]
    if as_json:
        print(json.dumps([{"roles": caller, "tables": list(map(asdict, tables))} for caller, tables in explained]))
        return
    for caller, tables in explained:
        inherited = [role for role in policy.held_by(caller) if role not in caller]
        _say(" + ".join(caller) + (f" (inherits {', '.join(inherited)})" if inherited else ""))
        for line in [line for explanation in tables for line in _table_lines(explanation)] or [
            "No rule grants anything here."
        ]:
            _say(f"  {line}")


def _table_lines(table: "TableExplanation") -> Iterator[str]:
    yield table.table
    for grant in table.grants:
        yield f"  {', '.join(grant.columns) or 'COUNT(*) only'}  <- {grant.rule} (line {grant.line})"
        if grant.rows:
            first, *others = grant.rows.strip().split("\n")
            yield from (f"    rows: {first}", *(f"          {line}" for line in others))
        yield from (f"    mask on {column}: {mask}" for column, mask in grant.masks.items())
        if grant.lapsed:
            yield f"    DOES NOT HOLD: {grant.lapsed}"
    if table.withheld:
        yield f"  withheld: {', '.join(table.withheld)}"
    for column, sources in table.computed_from.items():
        yield f"    {column} is computed from {', '.join(sources)}, so only its name grants it"


@app.command()
def diff(
    files: Annotated[list[Path] | None, typer.Argument(metavar="[[OLD] NEW]")] = None,
    fail_on_gain: Annotated[bool, typer.Option("--fail-on-gain", help="Exit with 1 if any role gains.")] = False,
    ddl: DdlOption = None,
    dialect: DialectOption = None,
    schema: SchemaOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
) -> None:
    """Show who gains or loses what: from OLD, by default the configured file, to NEW.

    With no file: from the newest revision to the configured file.
    """
    from policy import tools

    inputs = _inputs(config, database, ddl, dialect, schema)
    if len(files := files or []) > 2:
        raise BadRequest("Name at most two files: the old policy, then the new one.")
    *before, after = files if len(files) == 2 else [inputs.policy_file, *files]
    old_name, old = (str(before[0]), inputs.policy(before[0])) if before else inputs.newest_revision()
    changes = tools.diff(old, inputs.policy(after), inputs.catalog)
    if as_json:
        print(json.dumps({"from": old_name, "to": str(after), "changes": [asdict(change) for change in changes]}))
    else:
        _say(f"From {old_name} to {after}:" + ("" if changes else " nobody gains or loses anything."))
        for sign, direction in (("+", "gains"), ("-", "loses")):
            for line in tools.summary(change for change in changes if change.direction == direction):
                _say(f"{sign} {line}")
    raise typer.Exit(int(fail_on_gain and any(change.direction == "gains" for change in changes)))


@app.command("import")
def import_(
    file: Annotated[
        Path | None, typer.Argument(help="GRANT statements. By default, the live PostgreSQL's privileges.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the policy here.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file of --out.")] = False,
    ddl: DdlOption = None,
    schema: SchemaOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
) -> None:
    """Print a policy that gives what PostgreSQL's privileges give, and never more."""
    import asyncio

    from assistant.cli.output import writing
    from policy import Policy
    from policy.files import read_text
    from policy.importers.grants import import_grants

    inputs = _inputs(config, database, ddl, None, schema)
    if out and out.exists() and not force:
        raise BadRequest(f"{out} exists. Name another file, or add --force to replace it.")
    if file is None:
        from assistant.databases import open_database
        from assistant.databases.introspection.privileges import read_privileges

        with open_database(inputs.settings.url) as opened:
            catalog = opened.catalog()
            imported = import_grants(asyncio.run(read_privileges(opened, catalog)), catalog, "the privileges")
    else:
        has_schema = ddl or database or config != DEFAULT_CONFIG or config.exists()
        imported = import_grants(read_text(file), inputs.catalog if has_schema else None, str(file))
    if not Policy.from_yaml(imported.text, "the imported policy").roles:
        raise BadRequest(f"{file} grants nothing. Give a file of GRANT statements, or none for the live database.")
    for note in imported.notes:
        print(f"note: {printable(note)}", file=sys.stderr)
    if out or not as_json:
        with writing(out) as stream:
            stream.write(imported.text)
    if as_json:
        print(json.dumps({"policy": imported.text, "notes": imported.notes}))


def _inputs(
    config: Path, database: str | None, ddl: Path | None, dialect: str | None, schema: str | None
) -> "PolicyInputs":
    from assistant.cli.policy_inputs import PolicyInputs

    return PolicyInputs(config, database, ddl, dialect, schema)


def _say(line: str) -> None:
    print(printable(line))
