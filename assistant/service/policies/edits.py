"""How an edit becomes the policy in force."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from textwrap import shorten
from typing import TYPE_CHECKING, Literal

from assistant.errors import Conflict, NotFound
from assistant.service.policies.conflicts import check_replacement, readable
from assistant.state import Revision, State
from assistant.text import counted
from policy.errors import BrokenReference
from policy.files import clean

# The SQL parser is imported only for an edit, so that the commands that list things start without it.
if TYPE_CHECKING:
    from policy import Catalog
    from policy.tools import PolicyReview


MAX_LINES = 1000
_SUMMARY_LINES = 4
_SUMMARY_CHARACTERS = 200


@dataclass(frozen=True)
class PolicyEdit:
    database: str
    text: str
    author: str
    comment: str = ""
    etag: str = ""
    """Of the revision that was edited, which must still be in force."""
    validate_only: bool = False
    restores: int = 0
    base_etag: str = ""
    """Without `etag`: of the last revision that the text is known to include."""
    force: bool = False
    """Without `etag`: replace whichever revision is in force."""


@dataclass(frozen=True)
class PolicyChange:
    outcome: Literal["saved", "valid", "unchanged", "rejected"]
    revision: Revision | None
    """In force afterwards."""
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    effects: tuple[str, ...] = ()
    """Who gains or loses what."""
    diff: str = ""
    suspended: tuple[str, ...] = ()
    """The grants that stop working."""


def submit(state: State, edit: PolicyEdit, catalog: "Catalog", source: str = "policy") -> PolicyChange:
    """Saves the edit, unless it fails lint or its tests. One that only takes rights away is saved even then."""
    from policy import Policy
    from policy.tools import review, summary

    current = state.revisions.latest(edit.database)
    text = clean(edit.text)
    if edit.etag and edit.etag != (current and current.etag):
        base = state.revisions.with_etag(edit.database, edit.etag)
        earlier = saved_as(state, base, text, edit.author) if base else None
        now = f"revision {current.number}, by {current.author}" if current else "not recorded"
        if not earlier:
            raise Conflict(f"The etag is stale: the policy is now {now}. Get it again, and redo your edit on it.")
        if earlier != current:
            raise Conflict(f"This edit is already saved as revision {earlier.number}. The policy is now {now}.")
    if current and current.text == text:
        return PolicyChange("unchanged", current)
    diff = difference(current, text, source)
    try:
        policy = Policy.from_yaml(text, source)
    except BrokenReference as error:
        return PolicyChange("rejected", current, (f"line {error.line}: {error.message}",), diff=diff)
    if current and not (edit.etag or edit.force):
        check_replacement(state, current, policy, edit.base_etag, catalog)
    reviewed = review(readable(current), policy, catalog)
    warnings = [finding for finding in reviewed.findings if finding.severity == "warning"]
    effects = _lines(summary(reviewed.changes))
    change = PolicyChange(
        "rejected", current, _lines(reviewed.problems), _lines(warnings), effects, diff, _lines(reviewed.suspended)
    )
    if not reviewed.accepted:
        return change
    if edit.validate_only:
        return replace(change, outcome="valid")
    number = current.number + 1 if current else 1
    told = _summary(reviewed) if readable(current) else [f"Starts with {counted(len(policy.roles), 'role')}"]
    revision = Revision(edit.database, number, text, edit.author, edit.comment, edit.restores, summary=told)
    return replace(change, outcome="saved", revision=state.revisions.add(revision))


def saved_as(state: State, base: Revision, text: str, author: str) -> Revision | None:
    """The revision that this very edit of `base` has become, as when the reply to a save was lost."""
    following = state.revisions.history(base.database, limit=1, before=base.number + 2)[0]
    return (
        following if (following.number, following.text, following.author) == (base.number + 1, text, author) else None
    )


def _summary(reviewed: "PolicyReview") -> list[str]:
    """Gains come before losses, since they are what a reader of the history looks for."""
    from policy.tools import summary

    lines = [*reviewed.suspended, *summary(sorted(reviewed.changes, key=lambda change: change.direction))]
    shown = (shorten(line, _SUMMARY_CHARACTERS, placeholder=" …") for line in _lines(lines, _SUMMARY_LINES))
    return list(shown) or ["Nobody's rights change"]


def rollback_target(state: State, current: Revision) -> Revision:
    """The revision before the last edit. Rollbacks are passed over, so that a second one goes further back."""
    edit = current
    while edit.restores:
        edit = state.revisions.get(edit.database, edit.restores)
    if edit.number == 1:
        raise NotFound(f"The policy of {edit.database} is as it was at first. Name the revision to go back to.")
    return state.revisions.get(edit.database, edit.number - 1)


def _lines(items: Sequence[object], most: int = MAX_LINES) -> tuple[str, ...]:
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return (*map(str, items[:most]), *more)


def difference(current: Revision | None, text: str, source: str) -> str:
    before, label = (current.text, f"revision {current.number}") if current else ("", "no policy")
    return "\n".join(difflib.unified_diff(before.splitlines(), text.splitlines(), label, source, lineterm=""))
