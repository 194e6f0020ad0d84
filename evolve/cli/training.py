"""The work of `train`. It is apart from its options, so that `--help` does not import it."""

import asyncio
import gc
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from assistant.checkpoint import Checkpoint
from assistant.cli.progress import LOG_SECONDS, progress
from assistant.errors import NotFound
from assistant.harness import Harness
from assistant.models import open_model
from evolve.checkpoints.lineage import load_checkpoint, staging_folder
from evolve.cli.options import find_config
from evolve.datasets import Dataset
from evolve.scoring import Scorer
from evolve.training.job import TrainingStep
from evolve.training.recipe import Recipe
from evolve.training.rows import TrainingSet
from evolve.training.sampling import make_rows


def run_training(
    dataset: Dataset,
    recipe: Recipe,
    origin: str | None,
    out: Path,
    config_path: Path | None,
    runs: Path | None,
    limit: int | None,
    database: str | None,
) -> bool:
    """Whether this process is the first, which alone makes rows and speaks."""
    scorer = Scorer(dataset, runs, find_config(config_path or dataset.manifest.config))
    settings = scorer.model_settings
    harness = Harness.load(recipe.harness or settings.harness or "default")
    if origin:
        start = load_checkpoint(origin)
    else:
        start = Checkpoint(recipe.base, recipe.revision) if recipe.base else settings.checkpoint
    cases = list(dataset.cases("learn", limit, database)) if "learn" in dataset.manifest.splits else []
    if not cases:
        about = f" about {database!r}" if database else ""
        raise NotFound(f"{dataset.folder} has no question{about} in its learn split, which training reads.")
    held_out = list(dataset.cases("select", recipe.held_out, database)) if "select" in dataset.manifest.splits else []
    staging_folder(out)
    # PyTorch takes seconds to import, which bad input need not wait for.
    from accelerate.utils import broadcast_object_list

    from evolve.training.run import check_run, train

    async def make_sets() -> tuple[TrainingSet, TrainingSet]:
        async with AsyncExitStack() as stack:
            model = None
            if recipe.samples:
                model = await open_model(settings, start)
                stack.push_async_callback(model.close)
            with progress("Making rows", len(cases)) as advance:
                rows = await make_rows(
                    scorer,
                    harness,
                    cases,
                    model,
                    samples=recipe.samples,
                    gold=recipe.gold,
                    repairs=recipe.repairs,
                    seed=recipe.seed,
                    advance=advance,
                )
        return rows, await make_rows(scorer, harness, held_out)

    check_run(start, out, recipe)
    is_main = os.environ.get("RANK", "0") == "0"
    [(learn_set, held_out_set)] = broadcast_object_list([asyncio.run(make_sets()) if is_main else None])
    gc.collect()  # the model that sampled has the memory that training needs
    with _steps_shown(is_main) as show:
        train(learn_set, start, out, recipe, held_out=held_out_set.rows, on_step=show)
    return is_main


@contextmanager
def _steps_shown(is_main: bool) -> Iterator[Callable[[TrainingStep], None]]:
    """A bar on a terminal, and a line now and then in a log."""
    due = 0.0

    def show(step: TrainingStep) -> None:
        nonlocal due
        text = f"Training: step {step.number:,}, loss {step.loss:.3f}"
        bar.update(task, completed=step.share, description=text)
        if is_main and bar.disable and (time.monotonic() >= due or step.share == 1):
            due = time.monotonic() + LOG_SECONDS
            print(f"{text}, {step.share:.0%} after {step.seconds:.0f} s", file=sys.stderr, flush=True)

    with Progress(console=Console(stderr=True), disable=not (is_main and sys.stderr.isatty())) as bar:
        task = bar.add_task("Training", total=1)
        yield show
