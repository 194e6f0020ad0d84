"""`rolesql evolve`."""

import json as jsonlib
import signal
import sys
import traceback
from collections.abc import Coroutine
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from assistant.cli.options import DEFAULT_CONFIG, AttributesOption, JsonOption, parse_attributes
from assistant.cli.progress import progress
from assistant.errors import BadRequest, Conflict, NotFound, RolesqlError, SetupError, Unavailable
from assistant.text import counted, printable
from evolve.cli.options import ConfigOption, find_config

if TYPE_CHECKING:
    from evolve.archive import Archive
    from evolve.loop import RunResult

BREACH, BAD_SETUP, BUSY, OUTAGE, CRASH, PROMOTED, UNFINISHED = 1, 2, 3, 4, 5, 10, 11

app = typer.Typer(help="Improve the harness and the weights together, and release real gains.", no_args_is_help=True)

ArchiveOption = Annotated[Path | None, typer.Option(metavar="DIR", help="By default, one under `evolve.folder`.")]
DatabaseOption = Annotated[str | None, typer.Option(metavar="NAME", help="Which database, where there are several.")]


@app.command()
def run(
    dataset: Annotated[
        Path | None,
        typer.Argument(metavar="[DATASET]", help="A folder made by `rolesql dataset build`. By default, one is made."),
    ] = None,
    rounds: Annotated[int | None, typer.Option(metavar="N", min=0, help="How many the whole run has.")] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="Without a data set, end in this time (300). With one, stop then.")
    ] = None,
    model_calls: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after this many.")] = None,
    mode: Annotated[
        str | None, typer.Option("--mode", metavar="MODE", help="full, harness-only, model-only or latest-only.")
    ] = None,
    harness: Annotated[str | None, typer.Option(metavar="NAME|FOLDER", help="For round 0 of a new archive.")] = None,
    checkpoint: Annotated[str | None, typer.Option(metavar="NAME|FOLDER", help="For round 0 too.")] = None,
    detailed_exit: Annotated[
        bool, typer.Option("--detailed-exit", help="Exit with 10 after a promotion, else 11 if a budget ran out.")
    ] = False,
    role: Annotated[
        str | None, typer.Option(metavar="NAME", help="Without a data set: read data as this role, not `evolve.role`.")
    ] = None,
    attribute: AttributesOption = None,
    archive: ArchiveOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Study each database and offer a better release for it, or resume an unfinished run.

    Exits with 0 when done, 1 on a breach, 2 on bad set-up, 3 if another run is going on, 4 on an outage, 5 on a crash.
    """
    _need_extra()
    from assistant.config import load_config
    from assistant.config.evolve import EvolveSettings
    from assistant.harness import Harness
    from assistant.models import open_model
    from evolve.archive import Archive
    from evolve.checkpoints.lineage import load_checkpoint
    from evolve.datasets import Dataset
    from evolve.loop import Plan, evolve
    from evolve.loop.night import MINUTES, evolve_overnight
    from evolve.loop.preparation import Night
    from evolve.loop.schedule import Schedule
    from policy import PolicyError
    from policy.files import validate

    if dataset and (role or attribute):
        raise BadRequest("--role and --attribute are for a run that makes its own data set. Leave them out.")
    cases, path = Dataset.load(dataset) if dataset else None, config or DEFAULT_CONFIG
    loaded = find_config(config or cases.manifest.config) if cases else load_config(path)
    stored = dict(loaded.evolve if loaded else {})
    given = {"rounds": rounds, "minutes": minutes, "model_calls": model_calls, "mode": mode, "role": role}
    given = {key: value for key, value in given.items() if value is not None}
    attributes = {"attributes": stored.get("attributes", {}) | parse_attributes(attribute)}
    settings = validate(EvolveSettings, stored | given | attributes, "the command line")
    start = Harness.load(harness) if harness else None, load_checkpoint(checkpoint) if checkpoint else None

    def archive_of(subject: str) -> Archive:
        return Archive(archive or settings.folder / quote(subject, safe=""))

    statuses = []
    if cases:
        plan = Plan(cases, settings, loaded, database, *start, open_model, progress, _say)
        opened = archive_of(plan.subject)
        statuses.append(_exit_status(evolve(plan, opened), opened, json))
    elif loaded:
        names = [loaded.database(database)[0]] if database else list(loaded.databases)
        if archive and len(names) > 1:
            raise BadRequest(f"An archive is for one database. Give --database one of: {', '.join(names)}.")
        whole = Schedule(60 * (settings.minutes or MINUTES))
        for place, name in enumerate(names):
            schedule = Schedule(max(0, whole.left) / (len(names) - place))
            night = Night(path, loaded, name, settings, schedule, *start, open_model, progress, _say)
            try:
                opened = archive_of(name)
                statuses.append(_exit_status(evolve_overnight(night, opened), opened, json))
            except (RolesqlError, PolicyError) as error:  # the other databases still get their night
                _say(f"error: {name}: {error}")
                statuses.append(BAD_SETUP)
    status = min(filter(None, statuses), default=0)
    raise typer.Exit(status if detailed_exit or status < PROMOTED else 0)


def _exit_status(run: "Coroutine[None, None, RunResult]", archive: "Archive", as_json: bool) -> int:
    """Takes one archive's run to its end, and shows the result."""
    import asyncio

    from policy import PolicyError

    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a stopped unit restores the GPU
    try:
        result = asyncio.run(run)
    except (Conflict, Unavailable) as error:
        _say(f"error: {error}")
        return BUSY if isinstance(error, Conflict) else OUTAGE
    except (RolesqlError, PolicyError):
        raise
    except Exception:  # Python's own status would say that there was a breach
        traceback.print_exc()
        return CRASH
    finally:
        signal.signal(signal.SIGTERM, before)
    _show(archive, as_json, run=asdict(result))
    _say(result.message)
    offered = f"release {result.release}, which `rolesql release list` shows" if result.release else "no release"
    _say(f"It has offered {offered}. `rolesql evolve report` says why.")
    if result.breaches:
        _say(f"{counted(result.breaches, 'row')} breached the policy. See `outcomes` in `rolesql evolve query`.")
        return BREACH
    return PROMOTED if result.promoted else UNFINISHED if result.ended == "budget" else 0


@app.command()
def status(
    archive: ArchiveOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Show the rounds so far. It can be asked while a run goes on."""
    _show(_find(archive, database, config), json)


@app.command()
def report(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path("evolution.html"),
    archive: ArchiveOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Write one self-contained HTML page: scores, lineage, diffs, the gate's reasoning, attribution and cost."""
    _need_extra()
    from evolve.report.evolution import page
    from evolve.report.page import write_page

    write_page(out, page(_find(archive, database, config)), "--out")
    print(jsonlib.dumps({"report": str(out)}) if json else printable(f"Wrote {out}"))


@app.command()
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="In DuckDB's dialect.")],
    archive: ArchiveOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Query the archive's records, such as `candidates`, `scores`, `decisions` and `outcomes`."""
    from evolve.archive import export as archived
    from evolve.cli.tables import show_rows

    columns, rows = archived.query(_find(archive, database, config), sql)
    if json:
        print(jsonlib.dumps({"columns": columns, "rows": rows}, default=str))
    else:
        show_rows(columns, rows)


@app.command()
def export(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path("edits.jsonl"),
    archive: ArchiveOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Write each edit with its evidence and its measured gain, as training data for an editor."""
    from evolve.archive.export import edits
    from evolve.report.page import write_page

    found = _find(archive, database, config)
    if not (lines := [f"{edit.model_dump_json()}\n" for edit in edits(found)]):
        raise NotFound(f"{found.folder} has no edits yet. Run `rolesql evolve run`, or give another --archive.")
    write_page(out, "".join(lines), "--out")
    summary = f"Wrote {counted(len(lines), 'edit')} to {out}"
    print(jsonlib.dumps({"export": str(out), "edits": len(lines)}) if json else printable(summary))


def _find(folder: Path | None, database: str | None, config: Path | None) -> "Archive":
    """The one that is named, or the only one."""
    from assistant.config.evolve import EvolveSettings
    from evolve.archive.archive import MANIFEST, Archive

    if folder:
        return Archive(folder)
    home = (loaded.evolve if (loaded := find_config(config)) else EvolveSettings()).folder
    if database:
        return Archive(home / quote(database, safe=""))
    found = [Archive(path.parent) for path in sorted(home.glob(f"*/{MANIFEST}"))]
    if len(found) > 1:
        raise BadRequest(f"There are several archives. Give --database one of: {', '.join(a.subject for a in found)}.")
    return found[0] if found else Archive(home)


def _show(archive: "Archive", as_json: bool, **more: object) -> None:
    from evolve.cli.tables import show_status
    from evolve.report.status import Status

    found = Status.of(archive)
    if as_json:
        print(jsonlib.dumps(found.model_dump(mode="json") | more))
    else:
        show_status(found)


def _need_extra() -> None:
    if not (find_spec("numpy") and find_spec("matplotlib")):
        raise SetupError("Evolution needs its extra. Run `pip install '.[evolve]'` in rolesql's source folder.")


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
