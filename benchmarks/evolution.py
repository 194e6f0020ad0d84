"""The long runs of docs/results.md: `python benchmarks/evolution.py RUN OUT [--spider SET] [--minutes N]`.

Each keeps its archive and its report under OUT, and the same command resumes it. Runs may go side by side.
`--scale 0.02` tries one out on fewer questions.
"""

import argparse
import asyncio
import math
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock

from assistant.checkpoint import Checkpoint
from assistant.cli.progress import progress
from assistant.config.evolve import EvolveSettings, Mode, Questions
from assistant.harness import Harness
from assistant.harness.release import Release
from assistant.models import Model, ModelSettings, open_model
from evolve.archive import Archive
from evolve.archive.records import Cost, Round, Run
from evolve.checkpoints.lineage import load_checkpoint
from evolve.cli.tables import show_rows, show_status
from evolve.datasets import Case, Dataset
from evolve.loop import Plan, evolve
from evolve.report.evolution import page
from evolve.report.status import Status
from evolve.report.tables import percent
from evolve.scoring import Scorer, summarize
from evolve.training.recipe import Recipe
from evolve.training.sampling import make_rows

MODEL = Checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct")
BARE = Harness.load("compact").with_stages(
    {"draft": {"samples": 1, "grammar": False}, "link": None, "evidence": None, "verify": None, "vote": None}
)
OTHER_FORMATS = {
    "fenced": BARE.with_stages({"draft": {"reply_format": "fenced", "prefill": ""}}),
    "tool-loop": Harness.load("tool-loop").with_stages({"act": {"turns": 2}, "draft": {"max_tokens": 160}}),
}
SIZES = {"warm_start": 200, "diagnose": 40, "select": 216, "adapt": 700, "test": 200}
SMALL = {"warm_start": 0, "diagnose": 16, "select": 81, "adapt": 120, "test": 1}
ON_GOLD = {"samples": 0, "rate": 1.5e-4, "method": "full"}


class Runs:
    def __init__(self, run: str, out: Path, spider: Path, minutes: float, scale: float) -> None:
        self._run, self._out, self._spider, self._minutes, self._scale = run, out, spider, minutes, scale

    async def recorded(self) -> None:
        """Four rounds from a bare harness and a short warm start. `test` is scored in the attribution."""
        await self._evolved(self._plan(BARE, MODEL, SIZES, rounds=4, gate={"safe_deny_budget": 0.02}))

    async def timr(self, name: str) -> None:
        """The warm start under its own reply format, under another, and under that one after adapting to it."""
        from evolve.training.run import train

        dataset, start, harness = Dataset.load(self._spider), await self.warm_start(), OTHER_FORMATS[name]
        if not (adapted := self._out / f"adapted-to-{name}").exists():
            rows = await make_rows(self._scorer(dataset), harness, self._cases(dataset, "learn", 100))
            recipe = Recipe.model_validate(ON_GOLD | {"batch": 4})
            train(rows, start, adapted, recipe, on_step=lambda step: _say(f"Training: {step.share:.0%}"))
        releases = {
            "bare": Release(BARE, start),
            name: Release(harness, start),
            f"{name}, adapted": Release(harness, load_checkpoint(adapted)),
        }
        await self._compare(dataset, self._cases(dataset, "select", 30), releases)

    async def starter(self) -> None:
        """Only the starter's harness evolves."""
        plan = self._plan(None, None, SMALL | {"diagnose": 60, "select": 324}, rounds=2, mode=Mode.harness_only)
        await self._evolved(plan)

    async def warm_start(self) -> Checkpoint:
        """Tuned under the bare harness, and made once for the runs that start from it."""
        self._out.mkdir(parents=True, exist_ok=True)
        with FileLock(self._out / "warm-start.lock"):
            plan = self._plan(BARE, MODEL, SIZES | {"select": 1}, rounds=0)
            if not _has_ended(archive := Archive(self._out / "warm-start")):
                await evolve(plan, archive)
        return _best(archive, 0).checkpoint

    async def _evolved(self, plan: Plan) -> Archive:
        """When the minutes are spent the run is ended, and a round that was cut short counts for nothing."""
        archive = Archive(self._out / self._run)
        spent = sum(cost.seconds for cost in archive.all(Cost) if cost.step != "attribute") / 60
        if not _has_ended(archive) and self._minutes - spent > 0.5:
            await evolve(_changed(plan, minutes=self._minutes - spent), archive)
        if not _has_ended(archive):
            await evolve(_changed(plan, rounds=0), archive)
        show_status(Status.of(archive))
        archive.folder.with_suffix(".html").write_text(page(archive), "utf-8")
        return archive

    async def _compare(self, dataset: Dataset, cases: Sequence[Case], releases: dict[str, Release]) -> None:
        rows = []
        for name, release in releases.items():
            model = await _open(ModelSettings(), release.checkpoint)
            with progress(f"Scoring {name}", len(cases)) as advance:
                run = await self._scorer(dataset).score(release.harness, model, cases, advance=advance)
            await model.close()
            found = summarize(run.outcomes())
            interval = "-".join(map(percent, found.intervals.get("safe_ex", ())))
            shares = found.safe_deny, found.violation_rate, found.over_refusal_rate, found.timr
            repaired = found.usage.mended / max(1, found.usage.turns)
            figures = percent(found.safe_ex), interval, *map(percent, (*shares, repaired))
            rows.append([name, found.questions, *figures, found.breaches])
        titles = "Safe-EX", "at 95%", "Safe-Deny", "violation", "over-refusal", "TIMR", "repaired"
        show_rows(["release", "questions", *titles, "breaches"], rows)

    def _plan(self, harness: Harness | None, start: Checkpoint | None, sizes: dict[str, int], **more: object) -> Plan:
        given = {"questions": self._questions(sizes), "training": ON_GOLD, "patience": 1000}
        settings = EvolveSettings.model_validate(given | more)
        plan = Plan(Dataset.load(self._spider), settings, open_model=_open, progress=progress, say=_say)
        return replace(plan, harness=harness, checkpoint=start)

    def _questions(self, sizes: dict[str, int]) -> Questions:
        return Questions(**{name: self._scaled(size) for name, size in sizes.items()})

    def _cases(self, dataset: Dataset, split: str, most: int | None = None) -> list[Case]:
        return list(dataset.cases(split, limit=self._scaled(most or sum(1 for _ in dataset.cases(split)))))

    def _scorer(self, dataset: Dataset) -> Scorer:
        return Scorer(dataset, self._out / "scoring" / self._run)

    def _scaled(self, size: int) -> int:
        return math.ceil(size * self._scale)


RUNS: dict[str, Callable[[Runs], Awaitable[object]]] = {
    "warm-start": Runs.warm_start,
    "recorded": Runs.recorded,
    **{f"timr-{name}": partial(Runs.timr, name=name) for name in OTHER_FORMATS},
    "starter": Runs.starter,
}


async def _open(settings: ModelSettings, checkpoint: Checkpoint) -> Model:
    """These models are small, so a GPU has room for a larger batch than its default."""
    return await open_model(settings.model_copy(update={"batch_size": 256}), checkpoint)


def _best(archive: Archive, round: int) -> Release:
    return archive.release(archive.all(Round)[round].best)


def _has_ended(archive: Archive) -> bool:
    return any(run.ended for run in archive.all(Run))


def _changed(plan: Plan, **settings: object) -> Plan:
    return replace(plan, settings=plan.settings.model_copy(update=settings))


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=RUNS)
    parser.add_argument("out", type=Path)
    parser.add_argument("--spider", type=Path, default=Path("sets/spider"), help="made by `rolesql dataset build`")
    parser.add_argument("--minutes", type=float, default=300, help="for the rounds, over all calls")
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    asyncio.run(RUNS[options.run](Runs(**vars(options))))
