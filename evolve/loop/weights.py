"""Makes checkpoints, by training and by merging, and puts them in the archive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from assistant.checkpoint import Checkpoint
from assistant.config.evolve import EvolveSettings
from assistant.errors import SetupError
from assistant.harness.release import Release
from evolve.archive import Archive, Pair
from evolve.archive.files import write_file
from evolve.checkpoints.lineage import load_checkpoint
from evolve.datasets import Case, Dataset
from evolve.digest import digest
from evolve.loop.budget import BudgetTracker
from evolve.loop.evaluator import Evaluator
from evolve.loop.general import general_cases
from evolve.loop.gpu import room_to_train
from evolve.loop.memory import free_memory
from evolve.scoring import Scorer
from evolve.training.job import TrainingStep
from evolve.training.launch import check_machines
from evolve.training.recipe import Recipe
from evolve.training.rows import TrainingRow, TrainingSet
from evolve.training.sampling import make_rows
from policy.files import read_text

_TICKS = 100
_ROWS = TypeAdapter(TrainingSet)


@dataclass(frozen=True)
class CheckpointBuilder:
    archive: Archive
    evaluator: Evaluator
    budget_tracker: BudgetTracker
    settings: EvolveSettings
    recipe: Recipe
    say: Callable[[str], None]
    general: Dataset | None = None
    minutes_left: Callable[[], float | None] = lambda: None
    """For a training that is about to begin, or to go on."""

    def __post_init__(self) -> None:
        if self.recipe.launches and (self.settings.mode.trains or self.settings.questions.warm_start):
            check_machines(self.recipe, self.archive.work_path("check"))

    async def trained(self, start: Pair, cases: Sequence[Case], *, on_gold: bool) -> Pair:
        """Under the pair's harness: on the model's own verified replies as the recipe says, or on gold SQL alone."""
        round, release = self.budget_tracker.round, self.archive.release(start)
        for weights in self.archive.checkpoints():
            if weights.round == round and weights.harness:
                return Pair(harness=start.harness, checkpoint=weights.id)
        recipe = self.recipe.model_copy(update={"seed": abs(self.settings.seed) + round, "held_out": 0})
        # Named for what may not change while it is made. The rows may: each night's data set has new dates and values.
        scorer = self.evaluator.scorers["learn"]
        policies = [read_text(scorer.settings(name).policy) for name in sorted({case.database for case in cases})]
        out = self.archive.work_path(digest(round, start, policies, recipe, len(recipe.machines)))
        if (kept := out.with_suffix(".rows")).exists():
            data = _ROWS.validate_json(kept.read_bytes())
        else:
            data = await self._rows(release, cases, recipe, on_gold=on_gold)
            write_file(kept, _ROWS.dump_json(data).decode())
        await self.evaluator.unload()
        made = load_checkpoint(out) if out.exists() else self._train(data, release.checkpoint, out, recipe)
        free_memory()
        lineage = {"parents": (start.checkpoint,), "harness": start.harness, "rows": len(data.rows)}
        name = self.archive.add_checkpoint(made, round=round, origin="adapted" if round else "warm start", **lineage)
        kept.unlink()
        return Pair(harness=start.harness, checkpoint=name)

    async def merged(self, parents: Sequence[str]) -> str:
        parents = tuple(sorted(parents))
        for weights in self.archive.checkpoints():
            if (weights.origin, weights.parents) == ("merged", parents):
                return weights.id
        self.budget_tracker.check()
        self.say(f"Merging {', '.join(name[:6] for name in parents)} ...")
        await self.evaluator.unload()
        out = self.archive.work_path(digest(parents))
        made = load_checkpoint(out) if out.exists() else self._merge(list(map(self.archive.checkpoint, parents)), out)
        return self.archive.add_checkpoint(made, round=self.budget_tracker.round, origin="merged", parents=parents)

    async def _rows(self, release: Release, cases: Sequence[Case], recipe: Recipe, *, on_gold: bool) -> TrainingSet:
        with self.budget_tracker.working("training rows", len(cases)) as advance:
            data = await make_rows(
                self.evaluator.scorers["learn"],
                release.harness,
                sorted(cases, key=lambda case: case.database),
                model=None if on_gold or not recipe.samples else await self.evaluator.model(release.checkpoint),
                samples=recipe.samples,
                gold=on_gold or recipe.gold,
                repairs=recipe.repairs,
                seed=recipe.seed,
                advance=advance,
            )
        if not data.rows:
            raise SetupError(f"None of {len(cases):,} questions gave a row to train on: {dict(data.left_out)}.")
        if data.left_out:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in data.left_out.items())
            self.say(f"Of {len(cases):,} questions, these gave no row: {reasons}. See docs/training.md, Rows.")
        return replace(data, rows=data.rows + await self._general_rows(release, len(data.rows), recipe.seed))

    async def _general_rows(self, release: Release, own_rows: int, seed: int) -> tuple[TrainingRow, ...]:
        if not (self.general and (cases := general_cases(self.general, own_rows, seed))):
            return ()
        scorer = Scorer(self.general, self.archive.folder / "scoring" / "general")
        with self.budget_tracker.working("general rows", len(cases)) as advance:
            return (await make_rows(scorer, release.harness, cases, advance=advance)).rows

    def _train(self, data: TrainingSet, start: Checkpoint, out: Path, recipe: Recipe) -> Checkpoint:
        from evolve.training.run import train

        with (
            self.budget_tracker.working(f"training on {len(data.rows):,} rows, in percent", _TICKS) as advance,
            room_to_train(self.settings, self.archive.folder, self.say),
        ):
            shown = 0

            def on_step(step: TrainingStep) -> None:
                nonlocal shown
                while shown < int(step.share * _TICKS):
                    shown += 1
                    advance()

            return train(data, start, out, recipe, on_step=on_step, minutes_left=self.minutes_left())

    def _merge(self, parents: Sequence[Checkpoint], out: Path) -> Checkpoint:
        from evolve.checkpoints.merge import merge

        return merge(parents, out)
