"""`rolesql serve`."""

import sys
from collections.abc import Awaitable
from typing import Annotated

import typer

from assistant.cli.options import DEFAULT_CONFIG, ConfigOption


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Anything but loopback needs `identity` in the configuration.")
    ] = "127.0.0.1:50051",
    console: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve the admins' web console and HTTP/JSON here.")
    ] = None,
    metrics: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Serve Prometheus metrics here.")] = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Run the gRPC service until SIGTERM or Ctrl-C."""
    import asyncio
    import logging
    from contextlib import AsyncExitStack

    from assistant.config import load_config
    from assistant.identity.owner_token import TOKEN_FILE, sign_in_page
    from assistant.server.http.app import WebServer
    from assistant.server.logs import log_as_json, prints_logged
    from assistant.server.serve import serving

    settings = load_config(config)
    log_as_json()
    log = logging.getLogger(__name__)

    async def run() -> None:
        web = WebServer(console) if console else None
        async with AsyncExitStack() as stack:
            server = serving(settings, listen, metrics_listen=metrics, web=web, refresh_profiles=True)
            address = await stack.enter_async_context(server)
            if settings.identity.uses_owner_token:
                log.info("callers and the console need the token in %s", settings.folder / TOKEN_FILE)
            if anonymous := settings.identity.anonymous:
                rights = ", also as an admin" if anonymous.admin else ""
                log.warning("identity.anonymous is set: every user of this machine is served%s", rights)
            if web:
                log.info("console at %s", web.url, extra={"fields": {"url": web.url}})
                if web.owner_link:
                    page = stack.enter_context(sign_in_page(settings.folder, web.owner_link)).absolute().as_uri()
                    log.info("to sign in to the console, open %s", page, extra={"fields": {"sign_in": page}})
                    _tell_terminal(f"\nTo sign in to the console, open:\n\n  {web.owner_link}\n")
            log.info("listening on %s", address, extra={"fields": {"address": address}})
            await asyncio.Event().wait()

    with prints_logged():
        until_stopped(run())
    log.info("stopped")


def _tell_terminal(secret: str) -> None:
    """A file, a pipe or a journal may have other readers."""
    if terminal := next((stream for stream in (sys.stdout, sys.stderr) if stream and stream.isatty()), None):
        print(secret, file=terminal, flush=True)


def until_stopped(work: Awaitable[None]) -> None:
    """By SIGTERM or Ctrl-C."""
    import asyncio
    import signal
    from contextlib import suppress

    async def run() -> None:
        # As asyncio treats Ctrl-C: a cancellation, which also unwinds a start that is under way.
        task = asyncio.current_task()
        assert task
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        await work

    with suppress(asyncio.CancelledError, KeyboardInterrupt):
        asyncio.run(run())
