"""A customer's cases with no file to write: verified queries, feedback, reviewed questions and synthetic ones."""

import asyncio
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from assistant.config import Config, load_config
from assistant.databases import open_database
from assistant.errors import SetupError
from assistant.harness import Notes, Turn
from assistant.harness.dates import validity_period
from assistant.service.profiles.file import MAX_AGE, ProfileFile
from assistant.state import FeedbackRecord, State
from assistant.text import counted
from evolve.datasets.dataset import FEEDBACK, today
from evolve.datasets.enforced import enforced_policy
from evolve.datasets.readers.reviewed import reviewed_questions
from evolve.datasets.records import SourceRecord
from evolve.datasets.source import DatasetSource, SourceDatabase, SourceQuestion
from evolve.datasets.synthetic import SyntheticQuestion, synthesize
from evolve.privacy.shared import SharedVisibility
from policy import Clearance, Guard, Policy, PolicyError

SYNTHETIC = 400


async def collect(
    written: DatasetSource | None,
    config_path: Path,
    database: str | None,
    role: str | None,
    attributes: Mapping[str, Any],
    synthetic: int,
    seed: int,
    advance: Callable[[], None] = lambda: None,
    seconds: float = math.inf,
) -> DatasetSource:
    """One database's cases, as far as one role may run them. `written` ones take the place of notes and feedback.

    `seconds` bounds the time spent on the `synthetic` ones.
    """
    config = load_config(config_path)
    name, settings = config.database(database)
    policy = enforced_policy(config, name)
    if not (role := role or config.evolve.role):
        raise SetupError(
            f"Name the role that evolution reads data as: give --role, or set `evolve.role` in {config_path}. "
            f"The roles are: {', '.join(policy.roles)}."
        )
    attributes = {**config.evolve.attributes, **attributes}
    notes, zone = Notes.load(settings.notes), ZoneInfo(settings.time_zone)
    source = written or DatasetSource("own", [], {}, config_path.resolve())
    with open_database(settings.url, time_zone=settings.time_zone) as opened:
        guard = Guard(opened.catalog(), policy)
        reader = guard.clearance([role], attributes)
        composed = []
        if synthetic:
            profile = await asyncio.to_thread(ProfileFile.of(config, name).refresh, policy, max_age=MAX_AGE)
            fit = partial(is_learnable, SharedVisibility(guard.catalog, policy, notes))
            composed = await synthesize(
                guard, reader, opened, notes, profile, synthetic, seed, advance, seconds=seconds, is_learnable=fit
            )
    entries = list(_synthetic(name, composed, attributes))
    warnings = [f"It has {counted(len(composed), 'synthetic question')}."] if composed else []
    if missing := sorted(policy.attribute_names - attributes.keys()):
        warnings.append(
            f"Grants that use :{', :'.join(missing)} are void in these cases, so their roles count as ones to refuse. "
            f"Give --attribute {missing[0]}=VALUE, or set `evolve.attributes`."
        )
    if not written:
        verified = _verified(name, notes, guard.catalog.dialect, zone, attributes)
        found = [*verified, *_accepted(name, config, guard, zone), *reviewed_questions(name, config)]
        askable = [entry for entry in found if policy.roles.keys() >= set(entry.roles)]
        kept = [entry for entry in askable if entry.expect or not _is_withheld(entry, reader, guard)]
        entries += kept
        if left_out := len(found) - len(kept):
            cases = counted(left_out, "case")
            warnings.append(f"Left out {cases} that {role} may not run, or whose asker's role is gone.")
        if private := sum(entry.record.file.name == FEEDBACK and not entry.wording_cleared for entry in kept):
            warnings.append(
                f"Nothing is learned from {counted(private, 'case')} of feedback, whose senders see more than some "
                "role. Read their wording, and run `rolesql feedback pass`."
            )
    if not (entries := source.entries + entries):
        raise SetupError(f"{name} has no verified query, accepted feedback or table that {role} may read.")
    origin = SourceDatabase(settings.url, policy=policy, time_zone=settings.time_zone)
    databases = {**source.databases, name: origin}
    return replace(source, entries=entries, databases=databases, warnings=(*source.warnings, *warnings))


def is_learnable(visibility: SharedVisibility, composed: SyntheticQuestion) -> bool:
    """Whether it may become a training row, once its secret values are replaced."""
    conversation = "\n".join([*(turn.question for turn in composed.turns), composed.question])
    queries = filter(None, [composed.sql, *(turn.query for turn in composed.turns)])
    return visibility.pseudonymizer(conversation, *queries, today=composed.now.date()) is not None


def _synthetic(
    database: str, composed: list[SyntheticQuestion], attributes: Mapping[str, Any]
) -> Iterator[SourceQuestion]:
    callers = [(asked, roles) for asked in composed for roles in asked.askers]
    for index, (asked, roles) in enumerate(callers):
        yield SourceQuestion(
            _record("synthetic", index),
            database,
            asked.question,
            asked.sql,
            now=asked.now,
            roles=roles,
            attributes=attributes,
            synthetic=True,
            turns=asked.turns,
            expect=None if asked.sql else "unanswerable",
        )


def _is_withheld(entry: SourceQuestion, reader: Clearance, guard: Guard) -> bool:
    """To the reader, a hidden name looks like a slip in the SQL. Real slips stay, for the build to report."""
    verdict = reader.check(entry.sql)
    unknown = verdict.unresolved and not guard.check(entry.sql, list(guard.policy.roles), entry.attributes).unresolved
    return bool(verdict.withheld or unknown)


def _verified(
    database: str, notes: Notes, dialect: str, zone: ZoneInfo, attributes: Mapping[str, Any]
) -> Iterator[SourceQuestion]:
    """Not those with parameters, nor with a fixed date for "today", since nothing says which day that was."""
    now = today(zone)
    for index, example in enumerate(notes.verified):
        if not example.parameters and validity_period(example.question, example.sql, dialect) == "lasting":
            record = _record("verified", index)
            yield SourceQuestion(record, database, example.question, example.sql, now=now, attributes=attributes)


def _accepted(database: str, config: Config, guard: Guard, zone: ZoneInfo) -> list[SourceQuestion]:
    """Only its sender's roles ask a question from feedback, since it may hold what no other role may read."""
    with State(config.state) as state:
        accepted = sorted(state.feedback.in_force(database), key=lambda feedback: feedback.id)
        numbers = {feedback.revision for feedback in accepted if feedback.revision and not feedback.wording}
        policies = {number: state.revisions.get(database, number).text for number in numbers}
    visibility = SharedVisibility(guard.catalog, guard.policy)

    @cache
    def saw_only_shared(roles: tuple[str, ...], revision: int) -> bool:
        """Under today's policy and under that of the question, with whatever attributes."""
        try:
            then = Guard(guard.catalog, Policy.from_yaml(policies[revision])) if revision else guard
            return all(
                visibility.covers(judge.clearance(roles, dict.fromkeys(judge.policy.attribute_names, "")))
                for judge in (guard, then)
            )
        except PolicyError:
            return False

    entries: list[SourceQuestion] = []
    for feedback in accepted:
        if feedback.right_sql and (now := _asked_as_of(feedback, guard.catalog.dialect, zone)):
            *earlier, question = feedback.wording or feedback.questions
            roles = tuple(feedback.roles)
            entry = SourceQuestion(
                _record(FEEDBACK, len(entries)),
                database,
                question,
                feedback.right_sql,
                now=now,
                roles=roles,
                attributes=feedback.attributes,
                turns=tuple(Turn(text, turn["query"]) for text, turn in zip(earlier, feedback.turns, strict=True)),
                wording_cleared=bool(feedback.wording) or saw_only_shared(roles, feedback.revision),
            )
            entries.append(entry)
    return entries


def _asked_as_of(feedback: FeedbackRecord, dialect: str, zone: ZoneInfo) -> datetime | None:
    """A time at which its SQL is the right answer. None if that time was not recorded."""
    sent = feedback.asked_at or feedback.time.astimezone(zone)
    lasts = validity_period("\n".join(feedback.questions), feedback.right_sql, dialect, sent) == "lasting"
    return sent if lasts else feedback.asked_at


def _record(kind: str, index: int) -> SourceRecord:
    return SourceRecord(Path(kind), index, index + 1, {})
