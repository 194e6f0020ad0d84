"""`rolesql profile`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from assistant.cli.options import DEFAULT_CONFIG, ConfigOption, JsonOption
from assistant.cli.progress import progress
from assistant.errors import RolesqlError
from assistant.text import counted, printable

if TYPE_CHECKING:
    from assistant.config import Config
    from policy import Policy

_SECONDS = 20


def register(app: typer.Typer) -> None:
    app.command()(profile)


def profile(
    database: Annotated[
        str | None, typer.Option("--database", metavar="NAME", help="Only this one. By default, all.")
    ] = None,
    seconds: Annotated[int, typer.Option(metavar="N", min=1, help="The time limit of each query.")] = _SECONDS,
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
) -> None:
    """Learn the values, ranges, formats and joins of the databases, so that answers can use them.

    Exits with 1 if a table could not be read, and with 2 if a database could not.
    """
    from assistant.config import load_config
    from assistant.service.policies.policy_file import in_force
    from assistant.state import State
    from policy import Policy, PolicyError

    settings, status = load_config(config), 0
    for name in [settings.database(database)[0]] if database else settings.databases:
        path = settings.databases[name].policy
        try:
            with State(settings.state) as state:
                text, _ = in_force(state, name, path)
            summary = _refresh(settings, name, Policy.from_yaml(text, str(path)), seconds)
        except (RolesqlError, PolicyError) as error:
            _say(f"error: {name}: {error}")
            status = 2
        else:
            print(json.dumps(summary) if as_json else _sentence(summary))
            status = max(status, int(bool(summary["errors"])))
    raise typer.Exit(status)


def first_profile(config: "Config") -> None:
    """For a set-up that has just been written. It works without a profile, so an error here is only a warning."""
    from policy import Policy
    from policy.files import read_text

    name, settings = config.database()
    try:
        _say(_sentence(_refresh(config, name, Policy.from_yaml(read_text(settings.policy)), _SECONDS)))
    except RolesqlError as error:
        _say(f"warning: there is no profile yet. {error} Then run `rolesql profile`.")


def _refresh(config: "Config", name: str, policy: "Policy", seconds: int) -> dict[str, Any]:
    from assistant.service.profiles.file import ProfileFile

    file = ProfileFile.of(config, name)
    facts = file.refresh(
        policy, seconds=seconds, progress=lambda what, total: progress(printable(f"Profiling {name}, {what}"), total)
    ).facts
    errors = [{"table": ".".join(filter(None, key)), "error": error} for key, error in facts.errors]
    for error in errors:
        _say(f"warning: {error['table']}: {error['error']}")
    return {
        "database": name,
        "file": str(file.path),
        "tables": len(facts.tables),
        "sampled": sum(not table.complete for _, table in facts.tables),
        "columns": len(facts.columns),
        "values": facts.values,
        "errors": errors,
    }


def _sentence(summary: dict[str, Any]) -> str:
    tables, columns, values = (counted(summary[f"{noun}s"], noun) for noun in ("table", "column", "value"))
    sampled = f" ({summary['sampled']:,} sampled)" if summary["sampled"] else ""
    hint = "" if summary["tables"] or summary["errors"] else " No role reads a column without a row filter or a mask."
    return printable(f"Profiled {summary['database']}: {tables}{sampled}, {columns}, {values}.{hint}")


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr)
