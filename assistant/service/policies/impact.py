"""What a policy edit would change: its review, and the verdicts on recent requests when they are replayed."""

import difflib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from assistant.service.policies.conflicts import readable
from assistant.state import AuditRecord, Revision
from policy import Catalog, Guard, Policy, UnknownRole, Verdict
from policy.tools import Review, review

_REPLAY_SECONDS = 3


@dataclass(frozen=True)
class ChangedVerdict:
    """A statement that was really sent, and would now end otherwise."""

    newest: AuditRecord
    times: int
    before: str
    after: str
    withheld: Sequence[str]


@dataclass(frozen=True)
class EditImpact:
    review: Review
    tests: int
    diff: Sequence[str]
    flips: Sequence[ChangedVerdict] = field(default_factory=list)
    replayed: int = 0
    """Requests, counting repeats."""
    unreplayed: int = 0
    """Those for which time ran out."""


def impact(current: Revision, text: str, catalog: Catalog, recent: Sequence[AuditRecord]) -> EditImpact:
    """`recent` is newest first. Raises PolicyError unless the text is a well-formed policy."""
    new = Policy.from_yaml(text)
    diff = list(difflib.unified_diff(current.text.splitlines(), text.splitlines(), lineterm=""))[2:]
    if not (old := readable(current)):
        return EditImpact(review(None, new, catalog), len(new.tests), diff)

    alike: dict[object, list[AuditRecord]] = {}
    for record in recent:
        if record.query:
            alike.setdefault((record.query, tuple(record.roles), repr(record.attributes)), []).append(record)
    guards, flips, replayed = (Guard(catalog, old), Guard(catalog, new)), [], 0
    deadline = time.thread_time() + _REPLAY_SECONDS
    for records in alike.values():
        if time.thread_time() > deadline:
            break
        replayed += len(records)
        before, after = (_verdict(guard, records[0]) for guard in guards)
        if (before.outcome, before.sql) != (after.outcome, after.sql):
            was, now = _in_words(before), _in_words(after)
            changed = now if was != now else f"{now}, on other terms"
            flips.append(ChangedVerdict(records[0], len(records), was, changed, after.withheld))
    left = sum(map(len, alike.values())) - replayed
    return EditImpact(review(old, new, catalog), len(new.tests), diff, flips, replayed, left)


def _verdict(guard: Guard, record: AuditRecord) -> Verdict:
    try:
        return guard.check(record.query, record.roles, record.attributes)
    except UnknownRole:
        return Verdict("denied")


def _in_words(verdict: Verdict) -> str:
    return ", ".join([verdict.outcome, *["filtered"] * bool(verdict.filtered), *["masked"] * bool(verdict.masked)])
