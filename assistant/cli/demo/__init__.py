"""`rolesql demo`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assistant.cli.serve import until_stopped

if TYPE_CHECKING:
    from assistant.config import Config


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    model: Annotated[
        str | None, typer.Option("--model", metavar="NAME", help="Another model to run: a hub name or a folder.")
    ] = None,
    write: Annotated[
        Path | None, typer.Option("--write", metavar="DIR", help="Only write the company's files, to explore them.")
    ] = None,
    console: Annotated[bool, typer.Option("--console", help="Open the web console on it, until Ctrl-C.")] = False,
) -> None:
    """See the same questions answered for one role and refused for another, on an invented company."""
    import asyncio
    import tempfile

    from assistant.cli.demo.files import write_company
    from assistant.cli.profile import first_profile
    from assistant.config import load_config
    from assistant.config.model import ModelSettings
    from assistant.errors import BadRequest

    if write:
        if console:
            raise BadRequest("--write starts nothing. In its folder, run `rolesql serve --console 127.0.0.1:8080`.")
        if model:
            raise BadRequest("--write runs no model. Leave out --model, and set `model` in the written rolesql.yaml.")
        first_profile(load_config(write_company(write)))
        print(f"Wrote the demo company. Try:\n  cd {shlex.quote(str(write))}")
        print('  rolesql check "SELECT name, email FROM customers" --role support --execute --max-rows 5')
        print('  rolesql ask "How many customers are there?" --role sales --attribute country=Korea --execute')
        return
    with tempfile.TemporaryDirectory(prefix="rolesql-demo-") as folder:
        config = load_config(write_company(Path(folder)))
        first_profile(config)
        if model:
            config = config.model_copy(update={"model": ModelSettings(name=model)})
        if console:
            until_stopped(_console(config))
        else:
            asyncio.run(_tour(config))


async def _console(config: "Config") -> None:
    import asyncio
    import os
    import webbrowser

    from assistant.cli.demo.console import running_console

    print(f"Starting the server with {config.model.name} ...", file=sys.stderr)
    async with running_console(config) as opened:
        request = '{"question": "Show headcount by city.", "roles": ["staff"], "execute": true}'
        print(f"The console, by a link that works once:\n\n  {opened.link}\n\nTo call it as an app does:\n")
        print(f"  curl {opened.url}/v1/ask -H 'Authorization: Bearer {opened.app_key}' \\\n    -d '{request}'")
        print("\nCtrl-C stops it, and every change is forgotten.", flush=True)
        # Without a desktop, a text browser would take over the terminal and use the link up.
        desktop = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
        if desktop and sys.stdout.isatty():
            await asyncio.to_thread(webbrowser.open, opened.link)
        await asyncio.Event().wait()


async def _tour(config: "Config") -> None:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from assistant.cli.demo.tour import QUESTIONS, asking
    from assistant.cli.output import show

    out, err = Console(markup=False, highlight=False), Console(stderr=True)
    out.print("Quillfern is an invented tea wholesaler. A local model drafts the SQL; the guard decides for each role.")
    print(f"Starting the server with {config.model.name} ...", file=sys.stderr)
    async with asking(config) as replies:
        print(f"Asking {len(QUESTIONS)} questions.", file=sys.stderr)
        for question, askers in QUESTIONS.items():
            out.print(f"\n{question}", style="bold underline")
            for asker in askers:
                columns = SpinnerColumn(), TextColumn("The model is writing"), TimeElapsedColumn()
                with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as waiting:
                    waiting.add_task("")
                    reply = await replies[question][asker.role]
                style = "bold green" if reply.ok else "bold red"
                out.print(f"\n[{reply.outcome}] for {asker.role}, which {asker.rights}", style=style, soft_wrap=True)
                show(reply)
                sys.stdout.flush()
    out.print("\nTo ask your own questions: rolesql demo --write quillfern\nTo use your own database: rolesql init URL")
