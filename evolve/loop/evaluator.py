"""Scores archived pairs, with one checkpoint in memory at a time."""

import asyncio
import time
from collections.abc import Sequence

from cachetools import LRUCache

from assistant.checkpoint import Checkpoint
from assistant.config import Config
from assistant.errors import Unavailable
from assistant.models import ModelSettings
from assistant.service.releases import ModelOpener
from evolve.archive import Archive, Pair
from evolve.archive.records import Score
from evolve.datasets import Case, Dataset
from evolve.datasets.dataset import SPLITS
from evolve.loop.budget import BudgetTracker, CountingModel
from evolve.loop.memory import free_memory
from evolve.scoring import Outcome, Scorer, summarize
from evolve.scoring.outcomes import ERROR_OUTCOMES, by_question

_PAIRS_IN_MEMORY = 40
_FEWEST_TIMED = 8


class Evaluator:
    def __init__(
        self,
        archive: Archive,
        dataset: Dataset,
        config: Config | None,
        budget_tracker: BudgetTracker,
        open_model: ModelOpener,
    ) -> None:
        self._archive, self._budget_tracker, self._open_model = archive, budget_tracker, open_model
        self._settings = config.model if config else ModelSettings()
        folder = archive.folder / "scoring"
        # A folder to a split, so that what an editor may read lies apart from what it may not.
        self.scorers = {split: Scorer(dataset, folder / split, config, folder / "profiles") for split in SPLITS}
        self.is_public = dataset.manifest.public
        self.breaches = 0
        self.question_seconds: dict[str, float] = {}
        """By base model, in its last scoring that was not mostly cached."""
        self.load_seconds = 0.0
        self._loaded: tuple[ModelSettings, Checkpoint, CountingModel] | None = None
        self._known: LRUCache[tuple[Pair, str], tuple[str, dict[str, list[Outcome]]]] = LRUCache(_PAIRS_IN_MEMORY)

    async def score(self, split: str, pair: Pair, cases: Sequence[Case]) -> list[Outcome]:
        scoring, known = self._known.get((pair, split), ("", {}))
        if missing := [case for case in cases if case.id not in known]:
            scoring, outcomes = await self.run(split, pair, missing)
            known |= by_question(outcomes)
            self._known[pair, split] = scoring, known
            self.breaches += sum(bool(outcome.breach) for outcome in outcomes)
        for synthetic in {case.synthetic for case in cases}:
            rows = [known[case.id] for case in cases if case.synthetic == synthetic]
            self._record(split, pair, scoring, synthetic, rows)
        return [outcome for case in cases for outcome in known[case.id]]

    async def model(self, checkpoint: Checkpoint, settings: ModelSettings | None = None) -> CountingModel:
        """On the served back end, unless other `settings` are given. It takes the place of the one before."""
        settings, before = settings or self._settings, self._loaded
        if before and before[:2] == (settings, checkpoint):
            return before[2]
        # Adapters of one base share a vLLM server, which would stop if the last were closed first.
        if not (before and settings.backend == "vllm" and (before[0], before[1].base) == (settings, checkpoint.base)):
            del before
            await self.unload()
        start = time.monotonic()
        model = CountingModel(await self._open_model(settings, checkpoint), self._budget_tracker)
        self.load_seconds = time.monotonic() - start
        await self.unload()
        self._loaded = settings, checkpoint, model
        return model

    async def unload(self) -> None:
        if self._loaded:
            await self._loaded[2].close()
            self._loaded = None
            free_memory()

    async def run(self, split: str, pair: Pair, cases: Sequence[Case]) -> tuple[str, list[Outcome]]:
        """Unrecorded. Rows that crash are tried once more. A failing server stops the run, and blames no pair."""
        release, in_order = self._archive.release(pair), sorted(cases, key=lambda case: case.database)
        for _ in range(2):
            with self._budget_tracker.working(f"{pair} on {split}", len(cases)) as advance:
                model = await self.model(release.checkpoint)
                for database in {case.database for case in cases} if not self.is_public else ():
                    await asyncio.to_thread(self.scorers[split].profile, database)  # or it would count as slowness
                run = await self.scorers[split].score(release.harness, model, in_order, advance=advance)
            if len(cases) >= _FEWEST_TIMED and run.model_calls >= len(cases) / 2:
                self.question_seconds[release.checkpoint.base] = run.seconds / len(cases)
            outcomes = list(run.outcomes())
            if not any(outcome.outcome in ERROR_OUTCOMES for outcome in outcomes):
                return run.id, outcomes
        if failed := next((outcome for outcome in outcomes if outcome.request_failed), None):
            raise Unavailable(failed.message)
        return run.id, outcomes

    def _record(self, split: str, pair: Pair, scoring: str, synthetic: bool, rows: Sequence[list[Outcome]]) -> None:
        earlier = self._archive.get(Score, Score.key_of(self._budget_tracker.round, pair, split, synthetic))
        # A round can resume on a rebuilt data set, and its pairs must then be compared on the same questions.
        if earlier is None or earlier.questions < len(rows) or earlier.scoring != scoring:
            summary = summarize(outcome for question in rows for outcome in question)
            score = Score(
                round=self._budget_tracker.round,
                pair=pair,
                split=split,
                synthetic=synthetic,
                questions=len(rows),
                breaches=summary.breaches,
                scores=summary,
                scoring=scoring,
                calls=summary.usage.calls,
            )
            self._archive.put(score)
