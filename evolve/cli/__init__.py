"""The commands that `evolve` adds to `rolesql`. Heavy libraries are imported inside them."""

import typer

from evolve.cli import dataset, eval, evolve, train


def register(app: typer.Typer) -> None:
    """Called through the `rolesql.commands` entry point."""
    app.add_typer(dataset.app, name="dataset")
    app.command("eval")(eval.evaluate)
    app.command()(eval.calibrate)
    app.command()(train.train)
    app.command()(train.merge)
    app.add_typer(evolve.app, name="evolve")
