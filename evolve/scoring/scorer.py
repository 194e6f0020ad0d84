"""A scoring run: replies are cached, and every row is on disk as soon as it ends."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from cachetools import LRUCache
from filelock import FileLock, Timeout

from assistant.config import Config, DatabaseSettings, load_config
from assistant.databases import Database, open_database
from assistant.databases.urls import file_of, kind_of, server_of
from assistant.errors import Conflict, SetupError
from assistant.harness import Harness, Notes
from assistant.models import Model, ModelSettings
from assistant.profile import Profile
from assistant.service.corrections import with_corrections
from assistant.service.profiles.file import ProfileFile
from assistant.state import State
from assistant.state.corrections import Corrections
from evolve.datasets import Case, Dataset
from evolve.datasets.enforced import enforced_policy
from evolve.datasets.source import file_url
from evolve.digest import digest
from evolve.scoring.cache import CachedModel, OutageDetector, ReplyStore
from evolve.scoring.concurrency import CaseRunner
from evolve.scoring.grader import Grader, ResultCache
from evolve.scoring.outcomes import Outcome, OutcomeLog, read_outcomes
from evolve.scoring.replay import Replay
from policy import Policy
from policy.files import read_text

_PROFILES_KEPT = 8


@dataclass
class ScoringRun:
    id: str
    file: Path
    """Every row scored under this id, by earlier calls on other cases too."""
    model: str
    """The model's identity."""
    questions: set[str] = field(default_factory=set)
    synthetic: set[str] = field(default_factory=set)
    """Those of the questions that were made from the schema."""
    model_calls: int = 0
    """Requests that reached the model in this call. Cached replies and replayed drafts are none."""
    resumed_rows: int = 0
    seconds: float = 0.0

    def outcomes(self) -> Iterator[Outcome]:
        return (outcome for outcome in read_outcomes(self.file) if outcome.question_id in self.questions)

    def apart(self) -> tuple["ScoringRun", "ScoringRun"]:
        """The real questions, and the synthetic ones."""
        real = replace(self, questions=self.questions - self.synthetic, synthetic=set())
        return real, replace(self, questions=self.synthetic)


class Scorer:
    """`folder` keeps runs and replies, and `profiles` unless scorers share those.

    `config` finds a customer's databases; by default, the one used to build.
    """

    def __init__(
        self, dataset: Dataset, folder: Path | None = None, config: Config | None = None, profiles: Path | None = None
    ) -> None:
        self.dataset = dataset
        self.folder = folder or dataset.folder / "runs"
        self._profile_folder = profiles or self.folder / "profiles"
        self.model_settings = config.model if config else ModelSettings()
        built_with = dataset.manifest.config
        self._config = (config or load_config(built_with)) if built_with else None
        self._profiles: LRUCache[Path, Profile] = LRUCache(_PROFILES_KEPT)

    async def score(
        self,
        harness: Harness,
        model: Model | Replay,
        cases: Iterable[Case],
        *,
        timeout: float = 3600,
        advance: Callable[[], None] = lambda: None,
    ) -> ScoringRun:
        """Score the cases, which should come one database after another. `advance` is called once for each.

        Rows that the same harness, model, data and code have already scored are kept. `timeout` is for one row.
        An outage of the model or a database raises Unavailable, and the same call again goes on from there.
        """
        harness.require_sandbox()
        start = time.monotonic()
        if isinstance(model, Replay):
            harness = harness.replaying(model.samples)
        identity = {
            "dataset": self.dataset.manifest.id,
            "databases": digest([_state(self.settings(name)) for name in self.dataset.manifest.databases]),
            "corrections": digest([vars(self._corrections(name)) for name in self.dataset.manifest.databases]),
            "harness": harness.id,
            "model": model.identity,
            "code": code_version(),
        }
        run = ScoringRun(digest(identity), self.folder / digest(identity) / "rows.jsonl", model.identity)
        with ExitStack() as stack:
            with self._writing():
                run.file.parent.mkdir(exist_ok=True)
                try:
                    stack.enter_context(FileLock(run.file.with_name("lock"), timeout=0))
                except Timeout:
                    raise Conflict(f"The same run is going on in {run.file.parent}. Wait for it, or stop it.") from None
                run.file.with_name("run.json").write_text(json.dumps({"version": 1, **identity}, indent=1) + "\n")
                log = stack.enter_context(closing(OutcomeLog(run.file)))
            if not isinstance(model, Replay):
                model = stack.enter_context(self.cached(model))
            runner = CaseRunner(self.model_settings, advance)
            ask = partial(_ask, harness, model if isinstance(model, Replay) else runner.wrap(model), log, timeout)
            await runner.run(_unscored(cases, log, run, advance), self._grader, ask)
        run.model_calls = model.calls if isinstance(model, CachedModel) else 0
        run.seconds = time.monotonic() - start
        return run

    @contextmanager
    def cached(self, model: Model) -> Iterator[CachedModel]:
        """The model, with its replies kept in the folder. It raises Unavailable only in an outage."""
        with self._writing():
            store = ReplyStore(self.folder / "replies.sqlite")
        with closing(store):
            yield CachedModel(OutageDetector(model), store)

    def changed_policies(self) -> list[str]:
        """The customer's databases whose policy is no longer the one that the cases were labelled by."""
        return [
            name
            for name, entry in self.dataset.manifest.databases.items()
            if self._config
            and enforced_policy(self._config, name).text != read_text(self.dataset.folder / entry.policy)
        ]

    def settings(self, name: str) -> DatabaseSettings:
        """The policy is the data set's copy. A customer's notes are today's, since they are part of what is scored."""
        entry, folder = self.dataset.manifest.databases[name], self.dataset.folder
        if self._config:
            return self._config.database(name)[1].model_copy(update={"policy": folder / entry.policy})
        if entry.file is None or not entry.file.is_file():
            raise SetupError(f"{entry.file} has gone. Put it back, or build {folder} again.")
        notes = folder / entry.notes if entry.notes else None
        return DatabaseSettings(url=file_url(entry.file), policy=folder / entry.policy, notes=notes)

    def open(self, name: str) -> tuple[Database, Policy, Notes]:
        """One of the data set's databases, for the caller to close."""
        settings = self.settings(name)
        policy, notes = Policy.from_yaml(read_text(settings.policy), str(settings.policy)), Notes.load(settings.notes)
        notes = with_corrections(notes, self._corrections(name))
        return open_database(settings.url, time_zone=settings.time_zone), policy, notes

    def profile(self, name: str, *, every_role: bool = False) -> Profile:
        """Made when first needed, and again when the data may have changed. This blocks.

        With `every_role` it holds only what every role reads, and so what may enter a release.
        """
        settings = self.settings(name)
        path = self._profile_folder / f"{quote(name, safe='')}{'@shared' * every_role}.sqlite"
        source = digest([_state(settings), code_version()])
        if (profile := self._profiles.get(path)) is None or profile.facts.source != source:
            with self._writing():
                file = ProfileFile(path=path, settings=settings, source=source)
            policy = Policy.from_yaml(read_text(settings.policy), str(settings.policy))
            profile = self._profiles[path] = file.refresh(policy, max_age=timedelta.max, every_role=every_role)
        return profile

    def _corrections(self, name: str) -> Corrections:
        if not self._config:
            return Corrections()
        with State(self._config.state) as state:
            return state.corrections.of(name)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.folder.mkdir(mode=0o777 if self.dataset.manifest.public else 0o700, parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise SetupError(f"cannot write in {self.folder}: {error.strerror}. Give --runs DIR.") from None

    def _grader(self, name: str) -> Grader:
        profile = self.profile(name)
        return Grader(*self.open(name), profile, is_benchmark=self._config is None)


async def _ask(
    harness: Harness, model: Model | Replay, log: OutcomeLog, timeout: float, grader: Grader, case: Case
) -> None:
    """Callers go in turn, so all but the first find the model's replies and the results cached."""
    results = ResultCache()
    for caller, row in enumerate(case.rows):
        if not log.holds(case.id, caller):
            writer = model.model_for(case, row) if isinstance(model, Replay) else model
            log.append(await grader.grade(case, caller, harness, writer, results, timeout))


def _unscored(cases: Iterable[Case], log: OutcomeLog, run: ScoringRun, advance: Callable[[], None]) -> Iterator[Case]:
    for case in cases:
        run.questions.add(case.id)
        if case.synthetic:
            run.synthetic.add(case.id)
        kept = sum(log.holds(case.id, caller) for caller in range(len(case.rows)))
        run.resumed_rows += kept
        if kept < len(case.rows):
            yield case
        else:
            advance()


def _state(settings: DatabaseSettings) -> object:
    """Changes when a database's answers could. A server's data cannot be watched, so it is trusted for the day."""
    data: object
    if kind_of(settings.url).is_file:
        parts = (Path(f"{file_of(settings.url)}{suffix}") for suffix in ("", "-wal", ".wal"))
        data = [(s.st_size, s.st_mtime_ns) for s in (part.stat() for part in parts if part.exists()) if s.st_size]
    else:
        data = server_of(settings.url).render_as_string(hide_password=True), datetime.now(UTC).date()
    return data, settings.time_zone, read_text(settings.policy), settings.notes and read_text(settings.notes)


@cache
def code_version() -> str:
    """A hash of the source, since a version number stays the same from one edit to the next."""
    content = hashlib.sha256(f"{version('sqlglot')} {sqlite3.sqlite_version}".encode())
    for package in ("policy", "assistant", "evolve"):
        for file in sorted(Path(str(files(package))).rglob("*.py")):
            content.update(file.read_bytes())
    return content.hexdigest()[:16]
