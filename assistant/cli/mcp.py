"""`rolesql mcp`."""

from importlib.util import find_spec

import typer

from assistant.cli.connect import connect
from assistant.cli.options import (
    DEFAULT_CONFIG,
    AttributesOption,
    ConfigOption,
    DatabaseOption,
    RolesOption,
    ServerOption,
    TokenOption,
    parse_attributes,
    refuse_unused_token,
)
from assistant.errors import BadRequest, SetupError
from assistant.messages import RequestScope


def register(app: typer.Typer) -> None:
    app.command()(mcp)


def mcp(
    role: RolesOption = None,
    attribute: AttributesOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
) -> None:
    """Serve an MCP client on standard input and output. The client cannot choose its roles."""
    if find_spec("mcp") is None:
        raise SetupError("The MCP server needs its SDK. Run `pip install '.[mcp]'` in rolesql's source folder.")
    refuse_unused_token(server, token)
    if not server:
        from assistant.config import load_config

        load_config(config).database(database)
        if not role:
            raise BadRequest("Name the roles that the client acts as, with --role.")
    scope = RequestScope(database=database, roles=role or (), attributes=parse_attributes(attribute))

    import asyncio
    from contextlib import suppress

    from assistant.cli.mcp_tools import serve
    from assistant.server.logs import log_as_json

    log_as_json()
    with suppress(KeyboardInterrupt):
        asyncio.run(serve(lambda: connect(config, server, token, follow_state=True), scope))
