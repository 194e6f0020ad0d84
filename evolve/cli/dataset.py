"""`rolesql dataset build`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from assistant.cli.options import (
    DEFAULT_CONFIG,
    AttributesOption,
    ConfigOption,
    DatabaseOption,
    JsonOption,
    parse_attributes,
)
from assistant.cli.progress import progress
from assistant.errors import BadRequest

app = typer.Typer(help="Make data sets to score on.", no_args_is_help=True)


class Layout(StrEnum):
    spider = "spider"
    bird = "bird"
    rbac = "rbac"
    own = "own"
    starter = "starter"


@app.command()
def build(
    layout: Annotated[
        Layout, typer.Argument(help="A benchmark, your own questions and SQL, or the starter's training set.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the data set.")],
    path: Annotated[
        Path | None,
        typer.Option("--from", metavar="PATH", help="A folder; for rbac and own, a file. Optional for own."),
    ] = None,
    roles: Annotated[Path | None, typer.Option(metavar="FILE", help="Fixed roles for each database.")] = None,
    splits: Annotated[Path | None, typer.Option(metavar="FILE", help="Fixed splits, as lists of databases.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For roles, splits and samples.")] = 0,
    databases: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="A benchmark's SQLite files, if they are kept elsewhere. For starter: where to write some.",
        ),
    ] = None,
    synthetic: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="For own: make up N cases. 400 without --from, else 0.")
    ] = None,
    role: Annotated[
        str | None, typer.Option(metavar="NAME", help="For own: read data as this role, and not as `evolve.role`.")
    ] = None,
    attribute: AttributesOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    json: JsonOption = False,
) -> None:
    """Pair each question with the roles that ask it, and work out which should be refused."""
    import asyncio

    from evolve.cli.tables import show_dataset
    from evolve.datasets.build import build_dataset
    from evolve.datasets.mixture import read_mixture
    from evolve.datasets.readers import collected, own, public
    from evolve.datasets.roles import read_roles
    from evolve.datasets.splits import read_splits

    if layout is Layout.own:
        if databases:
            raise BadRequest("--databases is for benchmarks. Your own databases are those of --config.")
        attributes = parse_attributes(attribute)
        source = own.read_own(path, config, database, attributes) if path else None
        if source is None or synthetic:
            count = collected.SYNTHETIC if synthetic is None else synthetic
            with progress("Making up questions", count) as advance:
                source = asyncio.run(
                    collected.collect(source, config, database, role, attributes, count, seed, advance)
                )
    else:
        if attribute or database or role or synthetic:
            raise BadRequest("--attribute, --database, --role and --synthetic are for `own`. Leave them out.")
        if path is None:
            raise BadRequest(f"Name the files of {layout} with --from.")
        read = {Layout.spider: public.read_spider, Layout.bird: public.read_bird, Layout.rbac: public.read_rbac}
        if layout in read:
            source = read[layout](path, databases)
        else:
            source = asyncio.run(read_mixture(path, databases or out.with_name(f"{out.name}-databases"), seed))
    fixed_roles = read_roles(roles) if roles else None
    fixed_splits = read_splits(splits) if splits else None
    with progress("Checking gold SQL", len(source.entries)) as advance:
        dataset = asyncio.run(
            build_dataset(source, out, roles=fixed_roles, splits=fixed_splits, seed=seed, advance=advance)
        )
    if json:
        print(dataset.manifest.model_dump_json(exclude={"databases"}))
    else:
        show_dataset(dataset)
