"""`rolesql train` and `rolesql merge`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

import typer

from assistant.cli.options import JsonOption
from assistant.cli.progress import progress
from assistant.errors import SetupError
from evolve.cli.options import ConfigOption, DatabaseOption, DatasetArgument, HarnessOption, LimitOption, RunsOption

OutOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="A new folder for the checkpoint.")]

_BARS = "▁▂▃▄▅▆▇█"
_WIDTH = 60


def train(
    dataset: DatasetArgument,
    out: OutOption,
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="A built-in recipe, or a YAML file of settings.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="NAME|DIR", help="A model or a checkpoint in place of the configured one."),
    ] = None,
    harness: HarnessOption = None,
    method: Annotated[Literal["lora", "qlora", "full"] | None, typer.Option(help="What to train.")] = None,
    samples: Annotated[
        int | None, typer.Option(metavar="N", help="Tries at each question. 0 trains on gold SQL alone.")
    ] = None,
    rate: Annotated[float | None, typer.Option(metavar="R", help="The highest learning rate.")] = None,
    epochs: Annotated[float | None, typer.Option(metavar="N", help="May be a fraction.")] = None,
    minutes: Annotated[float | None, typer.Option(metavar="N", help="A time budget for the training itself.")] = None,
    limit: LimitOption = None,
    runs: RunsOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Train a checkpoint on the learn split. Options override the recipe. An interrupted run resumes."""
    from evolve.datasets import Dataset
    from evolve.training.recipe import Recipe

    data, plan = Dataset.load(dataset), Recipe.load(recipe) if recipe else Recipe()
    plan = plan.overridden(harness=harness, method=method, samples=samples, rate=rate, epochs=epochs, minutes=minutes)
    with needing_extra():
        from evolve.cli.training import run_training

        if run_training(data, plan, start, out, config, runs, limit, database):
            show_checkpoint(out, json)


def merge(
    checkpoints: Annotated[
        list[Path], typer.Argument(metavar="CHECKPOINT...", exists=True, file_okay=False, help="Two or more folders.")
    ],
    out: OutOption,
    method: Annotated[Literal["ties", "linear"], typer.Option(help="How to combine their changes.")] = "ties",
    weight: Annotated[
        list[float] | None, typer.Option(metavar="W", help="One for each checkpoint, in order. By default, equal.")
    ] = None,
    density: Annotated[float, typer.Option(metavar="SHARE", help="How much of each change TIES keeps.")] = 0.2,
    rank: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=512, help="Of a merged adapter. By default, the highest.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Merge adapters, or fully tuned checkpoints, of one base."""
    from evolve.checkpoints.lineage import load_checkpoint

    parents = list(map(load_checkpoint, checkpoints))
    with needing_extra():
        from evolve.checkpoints import merge

    merge.merge(parents, out, method, weight, density, rank, progress)
    show_checkpoint(out, json)


@contextmanager
def needing_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{error.name} is not installed. Run `pip install '.[evolve]'` in rolesql's source folder."
        ) from None


def show_checkpoint(folder: Path, json: bool) -> None:
    from evolve.checkpoints.lineage import read_lineage

    lineage = read_lineage(folder)
    if json:
        print(lineage.model_dump_json())
        return
    kind = "an adapter for" if lineage.kind == "adapter" else "a fully tuned"
    print(f"Wrote checkpoint {lineage.id}, {kind} {lineage.base}, in {folder}")
    if data := lineage.data:
        print(f"rows           {_counts(data.rows)}; left out: {_counts(data.left_out)}")
    if run := lineage.progress:
        print(f"training       {run.steps:,} steps, {run.epochs:.2f} epochs, {run.seconds:,.0f} s on {run.device}")
        print(f"loss           {_curve(run.losses)}")
        if run.held_out_before is not None:
            print(f"held-out loss  {run.held_out_before:.3f} before, {run.held_out_after:.3f} after")
    checkpoint = lineage.checkpoint(folder)
    print("To score or serve it, set under `model` in rolesql.yaml, beside the `harness` that it was trained with:")
    for key, value in {"name": checkpoint.base, "revision": checkpoint.revision, "adapter": checkpoint.adapter}.items():
        if value:
            print(f"  {key}: {value}")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"


def _curve(losses: Sequence[float]) -> str:
    points = min(len(losses), _WIDTH)
    means = [fmean(losses[len(losses) * at // points : len(losses) * (at + 1) // points]) for at in range(points)]
    bars = "".join(_BARS[round(mean / (max(means) or 1) * (len(_BARS) - 1))] for mean in means)
    return f"{means[0]:.3f} {bars} {means[-1]:.3f}"
