"""A night's data set: the profile is brought up to date, and questions are collected, composed and reworded."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from assistant.checkpoint import Checkpoint
from assistant.cli.init.model import STARTER, first_model
from assistant.config import Config
from assistant.config.evolve import EvolveSettings
from assistant.databases import open_database
from assistant.errors import RolesqlError, SetupError
from assistant.harness import Harness, Notes, Toolbox
from assistant.models import Model, ModelSettings, open_model
from assistant.service.corrections import with_corrections
from assistant.service.profiles.file import ProfileFile
from assistant.service.releases import ModelOpener
from assistant.state import State
from assistant.text import counted
from evolve.archive import Archive
from evolve.archive.records import Round, Run
from evolve.datasets import Dataset
from evolve.datasets.build import build_dataset
from evolve.datasets.enforced import enforced_policy
from evolve.datasets.readers.collected import collect
from evolve.datasets.source import SourceQuestion
from evolve.digest import digest
from evolve.loop.budget import BudgetTracker, CountingModel, Progress
from evolve.loop.gpu import restore_gpu, room_to_train
from evolve.loop.memory import free_memory
from evolve.loop.schedule import Schedule
from evolve.privacy.shared import SharedVisibility
from evolve.rewording import Reworder, WordingStore, reword, untried, with_wordings
from evolve.rewording.proposals import NoteProposer
from policy import Policy

_QUERIES_A_MINUTE, _FEWEST_QUERIES, _MOST_QUERIES = 80, 150, 12_000
_COMPOSING_SHARE, _LEAST_COMPOSING_SECONDS = 0.04, 30
_REWORDING_SHARE = 0.3
_LEAST_REWORDING_SECONDS = 900  # less is not worth the download of a model that was not asked for
_DESCRIBING_SHARE = 0.1  # of the rewording's time
_SELECT_ONE_IN = 10
_SIDE_BY_SIDE, _BATCH = 20, 40  # which keeps a 3B model on a CPU within 8 GB
_FRESH = timedelta(hours=1)


@dataclass(frozen=True)
class Night:
    """What a run with no data set is asked to do for one database. The optional fields are those of a Plan."""

    config_path: Path
    config: Config
    database: str
    settings: EvolveSettings
    schedule: Schedule
    harness: Harness | None = None
    checkpoint: Checkpoint | None = None
    open_model: ModelOpener = open_model
    progress: Progress = lambda what, total: nullcontext(lambda: None)
    say: Callable[[str], None] = lambda line: None


async def prepare(night: Night, archive: Archive) -> Dataset:
    """Built anew each time, since feedback and reviews change by day. For whoever holds the archive."""
    settings, seconds, number = night.settings, night.schedule.seconds, len(archive.all(Round))
    restore_gpu(settings, archive.folder)
    tracker = BudgetTracker(archive, settings, night.progress)
    policy = enforced_policy(night.config, night.database)
    role = settings.role or (next(iter(policy.roles)) if len(policy.roles) == 1 else None)

    with tracker.step(number, "profile"):
        await asyncio.to_thread(_profile, night, policy)
    count = min(_MOST_QUERIES, max(_FEWEST_QUERIES, round(_QUERIES_A_MINUTE * seconds / 60)))
    with tracker.step(number, "compose"), night.progress("Composing queries", count) as advance:
        limit = max(_LEAST_COMPOSING_SECONDS, _COMPOSING_SHARE * seconds)
        source = await collect(
            None, night.config_path, night.database, role, settings.attributes, count, settings.seed, advance, limit
        )
    entries, store = _with_splits(source.entries), WordingStore(archive.folder / "wordings.jsonl")

    is_resumed = any(not run.ended for run in archive.all(Run))  # its time goes to what it has begun
    if role and not is_resumed and (editor := _editor(night)):
        gpu = room_to_train(settings, archive.folder, night.say) if settings.free_gpu else nullcontext()
        try:
            with tracker.step(number, "reword"), gpu:
                await _edit(night, editor, policy, role, entries, store, tracker)
        except RolesqlError as error:
            night.say(f"warning: the editing model failed, so the run goes on with the wordings so far. {error}")
        free_memory()

    worded = with_wordings(entries, store, settings.languages)
    with tracker.step(number, "build"), night.progress("Checking gold SQL", len(worded)) as advance:
        source = replace(source, entries=worded)
        dataset = await build_dataset(source, archive.folder / "cases", seed=settings.seed, advance=advance)
    composed, everything = (len({entry.question for entry in part if entry.synthetic}) for part in (entries, worded))
    real = counted(sum(not case.synthetic for case in dataset.cases()), "real question")
    for warning in dataset.manifest.warnings:
        night.say(warning)
    night.say(f"{night.database} has {real}, {composed:,} composed and {everything - composed:,} reworded.")
    return dataset


def _profile(night: Night, policy: Policy) -> None:
    file = ProfileFile.of(night.config, night.database)
    try:
        file.refresh(policy, max_age=_FRESH, progress=lambda what, total: night.progress(f"Profiling, {what}", total))
    except SetupError as error:
        night.say(f"warning: the servers' profile stays as it was. {error}")


def _with_splits(entries: Sequence[SourceQuestion]) -> list[SourceQuestion]:
    """Synthetic questions cannot pass the gate, so nearly all are for learning. A query's split never changes."""

    def split(entry: SourceQuestion) -> str:
        return "learn" if int(digest(entry.sql or entry.question), 16) % _SELECT_ONE_IN else "select"

    return [replace(entry, split=split(entry)) if entry.synthetic and not entry.split else entry for entry in entries]


def _editor(night: Night) -> ModelSettings | None:
    settings = night.settings
    if settings.editor is False or not settings.languages:
        return None
    if settings.editor is None and _REWORDING_SHARE * night.schedule.seconds < _LEAST_REWORDING_SECONDS:
        night.say("The budget is too short for a model to reword questions, so they keep their templates' words.")
        return None
    if (editor := settings.editor or first_model(night.say)) == STARTER:
        night.say("This machine runs no model that can reword questions, so they keep their templates' words.")
        return None
    return (
        editor.model_copy(update={"batch_size": editor.batch_size or _BATCH})
        if editor.backend == "embedded"
        else editor
    )


async def _edit(
    night: Night,
    editor: ModelSettings,
    policy: Policy,
    role: str,
    entries: Sequence[SourceQuestion],
    store: WordingStore,
    tracker: BudgetTracker,
) -> None:
    """All that needs the editing model, which is loaded only if there is work for it, and is closed at the end."""
    settings, place = night.settings, night.config.databases[night.database]
    schedule = Schedule(_REWORDING_SHARE * night.schedule.seconds)
    with State(night.config.state) as state:
        notes = with_corrections(Notes.load(place.notes), state.corrections.of(night.database))
        known = {proposal.subject for proposal in state.proposals.of(night.database)}
    with open_database(place.url, time_zone=place.time_zone) as database:
        visibility = SharedVisibility(database.catalog(), policy, notes)
        reader = visibility.guard.clearance([role], settings.attributes)
        reworder = Reworder(database, reader, visibility, notes, entries, settings.seed)
        proposer = NoteProposer(visibility, reworder.entries, known)
        waiting = untried(reworder.entries, store, settings.languages)
        if not (waiting or proposer.undescribed()):
            return
        night.say(f"{editor.name} rewords questions for up to {schedule.seconds / 60:.0f} minutes.")
        model: Model = CountingModel(await night.open_model(editor, editor.checkpoint), tracker)
        proposals = []
        try:
            with suppress(TimeoutError):
                describing = proposer.descriptions(Toolbox(model, reader, database, notes))
                proposals = await asyncio.wait_for(describing, _DESCRIBING_SHARE * schedule.left)
            with night.progress("Rewording queries, while time lasts", len(waiting)) as advance:
                await reword(reworder, model, store, settings.languages, schedule.left, _SIDE_BY_SIDE, advance)
        finally:
            await model.close()
    counts, language = reworder.counts, settings.languages[0]
    night.say(
        f"Kept {counts['kept']:,} of {counted(counts.total(), 'wording')}: {counts['changed']:,} lost a value or were "
        f"not new, and {counts['other_result']:,} led to another result."
    )
    wordings = {entry.sql: found for entry in reworder.entries if (found := store.get(entry, language))}
    with State(night.config.state) as state:
        if added := state.proposals.add(night.database, [*proposals, *proposer.terms(wordings, notes.glossary)]):
            night.say(f"The console has {counted(added, 'proposed note')} for an admin to accept.")
