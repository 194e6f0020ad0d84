"""`rolesql key`."""

import json
import sys
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer

from assistant.cli.options import AttributesOption, JsonOption, parse_attributes
from assistant.errors import BadRequest

app = typer.Typer(help="Make API keys for apps.", no_args_is_help=True)


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The app's name in the audit log.")],
    roles: Annotated[list[str] | None, typer.Option("--role", help="A role that it may act for. Repeatable.")] = None,
    attributes: AttributesOption = None,
    admin: Annotated[bool, typer.Option("--admin", help="Give it admin rights, which grant no data.")] = False,
    runs_sql: Annotated[bool, typer.Option("--runs-sql", help="Send it SQL with filters and masks in.")] = False,
    days: Annotated[int | None, typer.Option(min=1, max=36_500, help="Let it expire after this many days.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a key, and print it once, with the lines that admit it in rolesql.yaml."""
    from assistant.identity.authenticator import new_key

    if not (name.strip() and name.isprintable()):
        raise BadRequest("Give the key a printable name, such as dashboard.")
    if not (roles or admin):
        raise BadRequest("This key could do nothing. Give it --role ROLE, or --admin.")
    key, digest = new_key()
    expires = days and (datetime.now(UTC).date() + timedelta(days)).isoformat()
    rights = {"roles": roles, "attributes": parse_attributes(attributes), "admin": admin, "runs_sql": runs_sql}
    entry: dict[str, Any] = {"sha256": digest} | {k: v for k, v in (rights | {"expires": expires}).items() if v}
    if as_json:
        print(json.dumps({"key": key, "identity": {"keys": {name: entry}}}))
        return
    # The key and the lines go to different streams, so that `>> rolesql.yaml` never writes the key there.
    advice = "Add this to rolesql.yaml, under its `identity` if it has one, and restart the server"
    print(f"The key, which is kept nowhere:\n\n  {key}\n\n{advice}:\n", file=sys.stderr)
    print(f"identity:\n  keys:\n    {json.dumps(name, ensure_ascii=False)}:")
    for setting, value in entry.items():
        print(f"      {setting}: {json.dumps(value, ensure_ascii=False)}")
