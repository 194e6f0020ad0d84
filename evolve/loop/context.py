"""What a run is asked to do, and the parts that are set up from that for its steps."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import get_args

from assistant import sandbox
from assistant.checkpoint import Checkpoint
from assistant.config import Config, load_config
from assistant.config.evolve import EditorName, EvolveSettings
from assistant.databases.urls import file_of, kind_of
from assistant.errors import BadRequest, SetupError
from assistant.harness import Harness
from assistant.models import Model, ModelSettings, open_model
from assistant.service.releases import ModelOpener
from evolve.archive import Archive, Pair
from evolve.archive.records import Candidate, Round, RoundStart, Speed
from evolve.datasets import Case, Dataset
from evolve.editors import Editor, MemoryEditor, PromptEditor, StructureEditor
from evolve.editors.agent import AgentCoder, archive_files, check_agent
from evolve.editors.code import CodeEditor, ModelCoder
from evolve.editors.library import Library, LibraryEditor
from evolve.gate import EvalSet, Gate, Ledger, RowResults
from evolve.gate.reviews import no_reviews
from evolve.loop.budget import BudgetTracker, Progress
from evolve.loop.cases import CaseSampler
from evolve.loop.evaluator import Evaluator
from evolve.loop.general import open_general
from evolve.loop.proposer import Proposer
from evolve.loop.publisher import Publisher
from evolve.loop.review import ReviewFeeder
from evolve.loop.schedule import FEWEST_SCORED, Phase, RoundSize, RoundSizer, Schedule
from evolve.loop.weights import CheckpointBuilder
from evolve.privacy.checks import check_not_narrowed, check_policy, check_wording
from evolve.privacy.redactor import Redactor
from evolve.search.race import Race, thresholds_for
from evolve.training.recipe import Recipe
from policy.files import validate

_FIRST_EPOCHS = 3
_UNMEASURED = Speed(round=0, question_seconds=2, load_seconds=20)


@dataclass(frozen=True)
class Plan:
    """What a run is asked to do."""

    dataset: Dataset
    settings: EvolveSettings
    config: Config | None = None
    database: str | None = None
    harness: Harness | None = None
    """For round 0, in the place of the served one. So is `checkpoint`."""
    checkpoint: Checkpoint | None = None
    open_model: ModelOpener = open_model
    progress: Progress = lambda what, total: nullcontext(lambda: None)
    say: Callable[[str], None] = lambda line: None
    schedule: Schedule | None = None
    """With one, rounds are sized to end in time, and the best pair is offered even where the gate cannot test it."""

    @property
    def own_database(self) -> str | None:
        """A customer's databases evolve one at a time, so that no prompt and no weight mixes two."""
        manifest = self.dataset.manifest
        if manifest.public:
            if self.database:
                raise BadRequest("A public data set evolves one release for all databases. Leave --database out.")
            return None
        names = [name for name in manifest.databases if self.database in (None, name)]
        if len(names) != 1:
            raise BadRequest(f"Give --database one of the data set's databases: {', '.join(manifest.databases)}.")
        return names[0]

    @property
    def subject(self) -> str:
        return self.own_database or self.dataset.manifest.layout


class RunContext:
    """Checks the set-up before any long work, and makes the parts that `run.py` passes to the steps."""

    def __init__(self, plan: Plan, archive: Archive) -> None:
        self.plan, self.archive, self.settings = plan, archive, plan.settings
        self.budget_tracker = BudgetTracker(archive, plan.settings, plan.progress)
        self.evaluator = Evaluator(archive, plan.dataset, plan.config, self.budget_tracker, plan.open_model)
        self._recipe = checked_recipe(plan.settings, plan.config)
        general = open_general(plan.settings.general) if plan.settings.general and plan.settings.mode.trains else None
        self.builder = CheckpointBuilder(
            archive, self.evaluator, self.budget_tracker, plan.settings, self._recipe, plan.say, general
        )
        self.size: RoundSize | None = None
        """That of the round under way, in a run with a schedule."""
        self.publisher = Publisher(archive, plan.config, plan.own_database)
        self.redactor = Redactor(self.evaluator.scorers["learn"])
        self.editor_model = self._load_editor_model if plan.settings.editor else None
        self.enabled_editors = _enabled_editors(plan, archive)
        self._loading = asyncio.Lock()

        cases = list(plan.dataset.cases(database=plan.own_database))
        if (database := plan.own_database) and (path := plan.dataset.manifest.config):
            check_policy(plan.config or load_config(path), database, plan.dataset)
            check_wording(archive, cases)
            check_not_narrowed(archive, self.redactor.visibility(database))
        self.ledger = _open_ledger(plan, archive, cases)
        self.sampler = CaseSampler(self.ledger, plan.settings)
        self.reviews: ReviewFeeder | None = None
        if plan.config and database:
            self.reviews = ReviewFeeder(plan.config, database, archive, self.ledger, self.evaluator, self.redactor)
            self.reviews.begin()
        if plan.schedule:
            questions = plan.settings.questions
            self._use(questions=questions.model_copy(update={"select": min(questions.select, FEWEST_SCORED)}))

    def resize(self, schedule: Schedule, round: int, phase: Phase, done: int) -> RoundSize:
        """Sizes the steps of the next round, of a run that has `done` behind it."""
        if timed := self.evaluator.question_seconds.values():
            self.archive.put(Speed(round=round, question_seconds=max(timed), load_seconds=self.evaluator.load_seconds))
        speed = (self.archive.all(Speed) or [_UNMEASURED])[-1]
        learn, test = (len(self.ledger.cases(split)) for split in ("learn", "test"))
        gate = self.ledger.available() + (self.reviews.to_ask() // 2 if self.reviews else 0)  # each is for two pairs
        size = self.size = RoundSizer(self.plan.settings, schedule, speed, learn, gate, test).size(phase, done)
        self._use(questions=size.questions, hypotheses=size.hypotheses)
        recipe = self._recipe
        if size.phase == "training" and "epochs" not in recipe.model_fields_set:
            recipe = recipe.overridden(epochs=_FIRST_EPOCHS)
        self.builder = replace(self.builder, recipe=recipe, minutes_left=partial(size.training_minutes, schedule))
        return size

    def _use(self, **sizes: object) -> None:
        self.settings = self.plan.settings.model_copy(update=sizes)
        self.sampler = CaseSampler(self.ledger, self.settings)

    def race(self, start: RoundStart, anchor: Pair) -> Race:
        cases, budget = self.sampler.select(), self.settings.gate.safe_deny_budget
        # A model is surer of template questions, so a threshold that was fitted to them would refuse real ones.
        are_real = not any(case.synthetic for case in cases)
        fits = start.mode.edits and are_real and not all(row.should_allow for case in cases for row in case.rows)
        score, incumbent = partial(self.evaluator.score, "select"), self.publisher.incumbent(start.round, anchor)
        thresholds = thresholds_for(self.archive.harness(anchor.harness)) if fits else ()
        return Race(cases, anchor, score, incumbent, budget, thresholds)

    def gate(self, anchor: Pair) -> Gate:
        time_for = self.size.gate_questions if self.size else None
        reviews = self.reviews.status if self.reviews else no_reviews
        return Gate(self.ledger, self.settings.gate, anchor, self._evaluate, time_for, reviews)

    def proposer(self, start: RoundStart, earlier: Sequence[Candidate], seed: int) -> Proposer:
        library = Library(self.archive, earlier)
        are_real = not any(case.synthetic for case in self.sampler.select())
        editors: list[Editor] = [StructureEditor(moves_thresholds=are_real), LibraryEditor(library)]
        # Synthetic examples help with synthetic questions, and mislead the model on people's.
        if are_real or "memory" in self.settings.editors:
            editors.insert(1, MemoryEditor())
        if self.editor_model:
            editors.append(PromptEditor(self.editor_model))
        if agent := self.settings.agent:
            files = cache(partial(archive_files, self.archive, start.round, earlier, library))
            editors.append(CodeEditor(AgentCoder(agent, files, self.plan.say), library))
        elif self.editor_model:
            editors.append(CodeEditor(ModelCoder(self.editor_model), library))
        return Proposer(
            editors=[editor for editor in editors if editor.name in self.enabled_editors],
            start=start,
            archive=self.archive,
            evaluator=self.evaluator,
            budget_tracker=self.budget_tracker,
            trial_cases=self.sampler.diagnose(start.round),
            slots=asyncio.Semaphore(self.settings.side_by_side),
            seed=seed,
        )

    async def _evaluate(self, pair: Pair, eval_set: EvalSet) -> RowResults:
        return eval_set.results(await self.evaluator.score(eval_set.split, pair, eval_set.cases))

    async def _load_editor_model(self) -> Model:
        """The first editor to ask loads it, and the others wait."""
        settings = self.settings.editor or ModelSettings()
        async with self._loading:
            return await self.evaluator.model(settings.checkpoint, settings)


def _open_ledger(plan: Plan, archive: Archive, cases: Sequence[Case]) -> Ledger:
    path = archive.folder / "ledger.json"
    if not path.exists() and archive.all(Round):
        raise SetupError(
            f"{path} is missing, so the gate would test on questions that have been learned. "
            "Restore it from a backup, or start a new archive from a release that never evolved here."
        )
    # Tried out first: the ledger keeps each question's place for good, and must not keep an unusable division.
    trial = Ledger(cases, path if path.exists() else None)
    if empty := [split for split in ("learn", "select") if not trial.cases(split)]:
        raise SetupError(
            f"{plan.dataset.folder} has no `{empty[0]}` questions for {plan.subject}. Build it with more, as "
            "`--synthetic N` does for your own, and from one database at a time."
        )
    return Ledger(cases, path)


def checked_recipe(settings: EvolveSettings, config: Config | None) -> Recipe:
    recipe = validate(Recipe, settings.training, "evolve.training")
    served = config.model if config else ModelSettings()
    if settings.mode.trains or settings.questions.warm_start:
        instead = "or give --mode harness-only."
        if not (find_spec("torch") and find_spec("accelerate")):
            raise SetupError(f"To train, run `pip install '.[evolve]'` in rolesql's source folder, {instead}")
        if served.backend == "openai":
            raise SetupError(f"The openai back end cannot load new weights. Use vllm or embedded, {instead}")
        if served.url and recipe.method == "full":
            raise SetupError(
                "A running vLLM server cannot load a fully tuned model. Set `evolve.training.method` to lora."
            )
    return recipe


def _enabled_editors(plan: Plan, archive: Archive) -> set[str]:
    """The names of those that may work. Raises SetupError if one that the settings ask for cannot."""
    settings = plan.settings
    names = set(settings.editors or get_args(EditorName))
    if settings.mode.edits and "code" in names and (settings.agent or settings.editor):
        try:
            sandbox.require()
        except sandbox.NoSandbox as reason:
            if settings.agent or settings.editors:
                raise
            plan.say(f"warning: the code editor is left out. {reason}")
            return names - {"code"}
    if settings.agent and "code" in names:
        private = filter(None, _private(plan.dataset, plan.config))
        check_agent(settings.agent, [archive.folder, settings.folder, *private])
    return names


def _private(dataset: Dataset, config: Config | None) -> Iterator[Path | None]:
    """Where gold answers, stored values, policies and passwords lie."""
    yield from (dataset.folder, dataset.manifest.config)
    yield from (database.file for database in dataset.manifest.databases.values())
    if config:
        databases = config.databases.values()
        yield from config.secret_files
        yield from (path for database in databases for path in (database.policy, database.notes))
        urls = (config.state, *(database.url for database in databases))
        yield from (file_of(url) for url in urls if kind_of(url).is_file)
