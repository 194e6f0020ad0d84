"""What a policy edit would change: its review, and the verdicts on recent requests when they are replayed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from assistant.service.policies.conflicts import readable
from assistant.service.policies.edits import difference
from assistant.state import AuditRecord, Revision
from policy import Catalog, Guard, Policy, UnknownRole, Verdict
from policy.catalog import fold
from policy.tools import AccessChange, PolicyReview, diff, review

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
    review: PolicyReview
    tests: int
    diff: Sequence[str]
    flips: Sequence[ChangedVerdict] = field(default_factory=list)
    replayed: int = 0
    """Requests, counting repeats."""
    unreplayed: int = 0
    """Those for which time ran out."""


@dataclass(frozen=True)
class RevisionChange:
    """What a saved revision changed."""

    revision: Revision
    rights: Sequence[AccessChange] | None
    """On today's tables. None for the first revision, or where this version cannot read one of the two."""
    diff: Sequence[str]
    in_force: int


def impact(current: Revision, text: str, catalog: Catalog, recent: Sequence[AuditRecord]) -> EditImpact:
    """`recent` is newest first. Raises PolicyError unless the text is a well-formed policy."""
    new = Policy.from_yaml(text)
    old, lines = readable(current), _diff_lines(current, text)
    reviewed = review(old, new, catalog)
    if not old:
        return EditImpact(reviewed, len(new.tests), lines)

    alike: dict[object, list[AuditRecord]] = {}
    for record in recent:
        if record.query and record.outcome not in ("forbidden", "failed"):
            alike.setdefault((record.query, tuple(record.roles), repr(record.attributes)), []).append(record)
    guards, flips, replayed = (Guard(catalog, old), Guard(catalog, new)), [], 0
    touched = _touched_names(reviewed.changes, old, new)
    deadline = time.thread_time() + _REPLAY_SECONDS
    for records in alike.values():
        if time.thread_time() > deadline:
            break
        replayed += len(records)
        query = fold(records[0].query)
        if not any(name in query for role in records[0].roles for name in touched.get(role, ())):
            continue
        before, after = (_verdict(guard, records[0]) for guard in guards)
        if (before.outcome, before.sql) != (after.outcome, after.sql):
            was, now = _in_words(before), _in_words(after)
            changed = now if was != now else f"{now}, on other terms"
            flips.append(ChangedVerdict(records[0], len(records), was, changed, after.withheld))
    left = sum(map(len, alike.values())) - replayed
    return EditImpact(reviewed, len(new.tests), lines, flips, replayed, left)


def revision_change(before: Revision | None, revision: Revision, catalog: Catalog, in_force: int) -> RevisionChange:
    old, new = readable(before), readable(revision)
    rights = diff(old, new, catalog) if old and new else None
    return RevisionChange(revision, rights, _diff_lines(before, revision.text), in_force)


def _diff_lines(before: Revision | None, text: str) -> list[str]:
    return difference(before, text, "").splitlines()[2:]


def _touched_names(changes: Sequence[AccessChange], old: Policy, new: Policy) -> dict[str, set[str]]:
    """By role, words of which a statement must hold one for its verdict to change. Every statement holds ""."""
    names = {role: {""} for role in old.roles.keys() ^ new.roles.keys()}
    for change in changes:
        name = change.table.rpartition(".")[2]
        names.setdefault(change.role, set()).add(fold(name) if name.isidentifier() else "")
    return names


def _verdict(guard: Guard, record: AuditRecord) -> Verdict:
    try:
        return guard.check(record.query, record.roles, record.attributes)
    except UnknownRole:
        return Verdict("denied")


def _in_words(verdict: Verdict) -> str:
    return ", ".join([verdict.outcome, *["filtered"] * bool(verdict.filtered), *["masked"] * bool(verdict.masked)])
