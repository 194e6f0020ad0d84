"""What a run is asked to do, and all that its rounds work with."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar, get_args

from assistant import sandbox
from assistant.checkpoint import Checkpoint
from assistant.config import Config, load_config
from assistant.config.evolve import EditorName, EvolveSettings
from assistant.databases.urls import dialect_of, file_of
from assistant.errors import BadRequest, SetupError
from assistant.harness import Harness
from assistant.models import Model, ModelSettings, open_model
from assistant.service.releases import ModelOpener
from evolve.archive import Archive, Pair
from evolve.archive.records import Record, Round, RoundStart
from evolve.datasets import Case, Dataset
from evolve.editors.agent import check_agent
from evolve.editors.base import EditorModelFactory
from evolve.gate import Ledger
from evolve.loop.budget import BudgetTracker, Progress
from evolve.loop.evaluator import Evaluator
from evolve.loop.publisher import Publisher
from evolve.loop.weights import CheckpointBuilder
from evolve.privacy.checks import check_not_narrowed, check_policy, check_wording
from evolve.privacy.redactor import Redactor
from evolve.search.race import THRESHOLDS, Race
from evolve.training.recipe import Recipe
from policy.files import validate

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Plan:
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
    """Making one checks the set-up, before any long work."""

    def __init__(self, plan: Plan, archive: Archive) -> None:
        self.plan, self.archive, self.settings, self.say = plan, archive, plan.settings, plan.say
        self.budget_tracker = BudgetTracker(archive, plan.settings, plan.progress)
        self.evaluator = Evaluator(archive, plan.dataset, plan.config, self.budget_tracker, plan.open_model)
        self.builder = CheckpointBuilder(
            archive, self.evaluator, self.budget_tracker, plan.settings, _recipe(plan), plan.say
        )
        self.publisher = Publisher(archive, plan.config, plan.own_database)
        self.redactor = Redactor(self.evaluator.scorers["learn"])
        self.editor_model: EditorModelFactory | None = self._editing_model if plan.settings.editor else None
        self.roster = enabled_editors(plan.settings, archive, plan.dataset, plan.config, plan.say)

        self.cases = list(plan.dataset.cases(database=plan.own_database))
        if (database := plan.own_database) and (path := plan.dataset.manifest.config):
            check_policy(plan.config or load_config(path), database, plan.dataset)
            check_wording(archive, self.cases)
            check_not_narrowed(archive, self.redactor.common(database))
        # Tried out first: the ledger keeps each question's place for good, and must not keep an unusable division.
        ledger = archive.folder / "ledger.json"
        if not ledger.exists() and archive.all(Round):
            raise SetupError(
                f"{ledger} is missing, so the gate would test on questions that have been learned. "
                "Restore it from a backup, or start a new archive from a release that never evolved here."
            )
        self.ledger = Ledger(self.cases, ledger if ledger.exists() else None)
        if empty := [split for split in ("learn", "select") if not self.ledger.cases(split)]:
            raise SetupError(
                f"{plan.dataset.folder} has no `{empty[0]}` questions for {plan.subject}. Build it with more, as "
                "`--synthetic N` does for your own, and from one database at a time."
            )
        self.ledger = Ledger(self.cases, ledger)

    async def step(self, round: int, name: str, kind: type[R], take: Callable[[], Awaitable[R]]) -> R:
        """The step's record: the archived one, or else what taking it gives."""
        if found := self.archive.get(kind, round):
            return found
        with self.budget_tracker.step(round, name):
            return self.archive.put(await take())

    def lessons(self, round: int, count: int) -> list[Case]:
        """Questions of `learn`. Each round goes on where the last left off, and round again at the end.

        That is where its training left off, since the weights fail too seldom on what they have learned.
        """
        cases, questions = self.ledger.cases("learn"), self.settings.questions
        strides = (questions.diagnose, questions.adapt * self.settings.mode.trains)
        stride = max((one for one in strides if one < len(cases)), default=0)
        start = questions.warm_start + (round - 1) * stride if round else 0
        return [cases[(start + index) % len(cases)] for index in range(min(count, len(cases)))]

    def sample(self, split: str, count: int) -> list[Case]:
        """Real questions come before synthetic ones."""
        return sorted(self.ledger.cases(split), key=lambda case: case.synthetic)[:count]

    def race(self, opening: RoundStart, anchor: Pair) -> Race:
        cases, budget = self.sample("select", self.settings.questions.select), self.settings.gate.safe_deny_budget
        # A model is surer of template questions, so a threshold that was fitted to them would refuse real ones.
        are_real = not any(case.synthetic for case in cases)
        fits = opening.mode.edits and are_real and not all(row.should_allow for case in cases for row in case.rows)
        score, incumbent = partial(self.evaluator.score, "select"), self.publisher.incumbent(opening.round, anchor)
        return Race(cases, anchor, score, incumbent, budget, THRESHOLDS if fits else ())

    async def _editing_model(self) -> Model:
        editor = self.settings.editor or ModelSettings()
        return await self.evaluator.model(editor.checkpoint, editor)


def _recipe(plan: Plan) -> Recipe:
    recipe = validate(Recipe, plan.settings.training, "evolve.training")
    served = plan.config.model if plan.config else ModelSettings()
    if plan.settings.mode.trains or plan.settings.questions.warm_start:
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


def enabled_editors(
    settings: EvolveSettings, archive: Archive, dataset: Dataset, config: Config | None, say: Callable[[str], None]
) -> set[str]:
    """The names of those that may work. Raises SetupError if one that the settings ask for cannot."""
    names = set(settings.editors or get_args(EditorName))
    if settings.mode.edits and "code" in names and (settings.agent or settings.editor):
        try:
            sandbox.require()
        except sandbox.NoSandbox as reason:
            if settings.agent or settings.editors:
                raise
            say(f"warning: the code editor is left out. {reason}")
            return names - {"code"}
    if settings.agent and "code" in names:
        check_agent(settings.agent, [archive.folder, settings.folder, *filter(None, _private(dataset, config))])
    return names


def _private(dataset: Dataset, config: Config | None) -> Iterator[Path | None]:
    """Where gold answers, stored values, policies and passwords lie."""
    yield from (dataset.folder, dataset.manifest.config, *(one.file for one in dataset.manifest.databases.values()))
    if config:
        databases = config.databases.values()
        yield from config.secret_files
        yield from (path for one in databases for path in (one.policy, one.notes))
        urls = (config.state, *(one.url for one in databases))
        yield from (file_of(url) for url in urls if dialect_of(url) in ("sqlite", "duckdb"))
