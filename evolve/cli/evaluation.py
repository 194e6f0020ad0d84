"""The work of `eval` and `calibrate`. It is apart from their options, so that `--help` does not import it."""

import asyncio
import sys
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from assistant.cli.progress import progress
from assistant.config import Config
from assistant.errors import NotFound, SetupError, Unavailable
from assistant.harness import Harness
from assistant.harness.release import Release, configured_release
from assistant.models import Model, ModelSettings, open_model
from assistant.state import State
from assistant.text import printable
from evolve.cli.options import find_config
from evolve.datasets import Case, Dataset
from evolve.privacy.redactor import Redactor
from evolve.report import Result, check_reportable
from evolve.report.comparison import compare
from evolve.scoring import Replay, Scorer, ScoringRun, summarize


class EvalCommand:
    def __init__(
        self,
        folder: Path,
        split: str,
        limit: int | None,
        runs: Path | None,
        config_path: Path | None,
        database: str | None,
        release: str | None,
        harness: str | None,
        drafts: Sequence[Path],
    ) -> None:
        self._dataset = Dataset.load(folder)
        self._split, self._limit, self._database, self._drafts = split, limit, database, drafts
        self._questions = sum(1 for _ in self._cases())
        if not self._questions:
            raise NotFound(f"Split {split} of {folder} has no database {database!r}. Check --database and --split.")
        # A customer's data set stays with the configuration that it was built from, wherever it is scored.
        self._config = config = find_config(config_path or self._dataset.manifest.config)
        self._settings = config.model if config else ModelSettings()
        self._release = _find_release(release, config) if release else configured_release(self._settings)
        self._scorer = Scorer(self._dataset, runs, config)
        if drafts and not release and not self._settings.model_fields_set:
            harness = harness or "default"  # the starter's own harness is tuned to the starter's weights
        self.harness = Harness.load(harness) if harness else self._release.harness

    @property
    def has_real_questions(self) -> bool:
        return not all(case.synthetic for case in self._cases())

    def run(self, timeout: float, report: Path | None) -> tuple[ScoringRun, Result]:
        """Both are of the real questions, unless there are only synthetic ones."""
        if report:
            check_reportable(report)
        for name in self._scorer.changed_policies():
            _warn(
                f"The policy of {name} has changed. Scoring uses the data set's copy; build it again for the new one."
            )
        real, synthetic = asyncio.run(self._score(Release(self.harness, self._release.checkpoint), timeout)).apart()
        run = real if real.questions else synthetic
        summary = summarize(run.outcomes())
        apart = summarize(synthetic.outcomes()) if synthetic.questions else None
        if apart and real.questions:  # a breach or a crash counts wherever it is
            summary.breaches += apart.breaches
            summary.breaches_unjudged += apart.breaches_unjudged
            summary.first_fault = summary.first_fault or apart.first_fault
        result = Result(
            **dict(summary),
            synthetic=apart,
            all_synthetic=not real.questions,
            dataset=str(self._dataset.folder),
            split=self._split,
            harness=self.harness.id,
            model=None if self._drafts else self._release.checkpoint.base,
            checkpoint=None if self._drafts else self._release.checkpoint.id,
            drafts=list(map(str, self._drafts)),
            model_calls=run.model_calls,
            resumed_rows=run.resumed_rows,
            seconds=run.seconds,
            rows_file=str(run.file),
        )
        if result.first_fault:
            _warn("Some rows crashed or timed out. They count as failures, and the next run tries them again.")
            _warn(f"The first was {result.first_fault}")
        return run, result

    def compare(self, timeout: float) -> None:
        """Gives the release's offer its scores against the release in service, as evolution does for its own."""
        assert self._config
        release, cases = self._release, list(self._cases())
        with State(self._config.state) as state:
            # One database's questions are not for another's admins to see, unless they are public.
            named = self._config.databases if self._dataset.manifest.public else {case.database for case in cases}
            offered = [name for name in named if release.id in {offer.release for offer in state.releases.offers(name)}]
            if not offered:
                raise NotFound(
                    f"Release {release.id} was not added to this data set's database. Run `rolesql release add`."
                )
            for name in offered:
                chosen = state.releases.chosen().get(name)
                served = state.releases.load(chosen) if chosen else configured_release(self._settings)
                old, new = (list(asyncio.run(self._score(each, timeout)).outcomes()) for each in (served, release))
                comparison = compare(served.id, self._split, cases, old, new, Redactor(self._scorer))
                state.releases.attach(name, release.id, comparison)
        print(f"`rolesql release diff {release.id}` and the console now show the comparison.", file=sys.stderr)

    def _cases(self) -> Iterator[Case]:
        return self._dataset.cases(self._split, self._limit, self._database)

    async def _score(self, release: Release, timeout: float) -> ScoringRun:
        async with AsyncExitStack() as stack:
            model: Model | Replay
            if self._drafts:
                model = Replay(self._drafts, self._dataset, self._cases())
            else:
                model = await open_model(self._settings, release.checkpoint)
                stack.push_async_callback(model.close)
            with progress("Scoring questions", self._questions) as advance:
                cases = self._cases()
                try:
                    return await self._scorer.score(release.harness, model, cases, timeout=timeout, advance=advance)
                except Unavailable as error:
                    raise Unavailable(f"{error} The rows so far are kept, and the same command goes on.") from None


def _find_release(prefix: str, config: Config | None) -> Release:
    if config is None:
        raise SetupError("--release reads the state store of a rolesql.yaml. Name it with --config.")
    configured = configured_release(config.model)
    with State(config.state) as state:
        stored = {offer.release for database in config.databases for offer in state.releases.offers(database)}
        found = [release for release in {configured.id, *stored} if release.startswith(prefix)]
        if len(found) != 1:
            raise NotFound(f"{prefix!r} begins the id of {len(found)} releases. `rolesql release list` shows them.")
        return configured if found == [configured.id] else state.releases.load(found[0])


def _warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)
