"""Refuses an edit that names no etag and would undo what its author may not have seen."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from assistant.errors import Conflict
from assistant.state import Revision, State
from policy.errors import PolicyError

# The SQL parser is imported only for an edit, so that the commands that list things start without it.
if TYPE_CHECKING:
    from policy import Catalog, Policy
    from policy.tools.editing import Merged

_LINES_SHOWN = 10
_LINE_BYTES = 160


def check_replacement(state: State, current: Revision, policy: "Policy", base_etag: str, catalog: "Catalog") -> None:
    if reason := replacement_conflict(state, current, policy, base_etag, catalog):
        raise Conflict(
            f"{reason}\nNothing is saved. Redo your edit on the policy in force (`rolesql policy show --out FILE`, or "
            f"GetPolicy and its etag). If the text is right as it is, send it with `--etag {current.etag}`. "
            "`--force` (`force` in UpdatePolicy) replaces whichever revision is in force."
        )


def replacement_conflict(state: State, current: Revision, policy: "Policy", base_etag: str, catalog: "Catalog") -> str:
    """Why the policy must not replace `current` unasked, or "". With no known base, it may be older than any edit."""
    from policy.tools import summary
    from policy.tools.editing import given_back

    if not (in_force := readable(current)):
        return ""
    stored = f"revision {current.number}, by {current.author}"
    base = state.revisions.with_etag(current.database, base_etag)
    unseen = state.revisions.replaced(current, _apparent_base(state, base, policy, catalog).number if base else 1)
    if gains := summary(given_back(in_force, filter(None, map(readable, unseen)), policy, catalog)):
        return listed(f"This conflicts with {stored}: it gives back rights that were taken away.", gains)
    if not base or base.number == current.number:
        return ""
    if merge_since(state, base, policy.text, current, catalog).text != policy.text:
        return f"This conflicts with {stored}: it was edited from revision {base.number}, and lacks the edits since."
    return ""


def _apparent_base(state: State, base: Revision, policy: "Policy", catalog: "Catalog") -> Revision:
    """An older text may have been copied over the file and then edited. It is then nearer to that than to `base`.

    A text that gives just the rights of an older revision has no purpose but to go back, so it keeps its base.
    """
    from policy.tools import diff
    from policy.tools.editing import gains

    words = _words(policy.text)

    def distance(revision: Revision) -> int:
        theirs = _words(revision.text)
        return (words - theirs).total() + (theirs - words).total()

    nearest = min(chain([base], state.revisions.replaced(base)), key=distance)
    if nearest is base:
        return base
    older, held = readable(nearest), readable(base)
    if not (older and held and diff(older, policy, catalog)):
        return base
    # On the same terms: a third filter, say, may happen to look more like the first than like the second.
    return nearest if set(gains(held, older, catalog)) & set(gains(held, policy, catalog)) else base


def _words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[\w*]+", text))


def check_rollback(state: State, current: Revision, target: Revision, author: str, catalog: "Catalog") -> None:
    """Admins have seen their own edits, and may not have seen each other's."""
    undone = [current, *state.revisions.replaced(current, target.number + 1)]
    other = next((revision for revision in undone if revision.author != author), None)
    if other and (gains := gains_of(target, current, catalog)):
        head = f"Going back to revision {target.number} undoes revision {other.number}, by {other.author}, so that:"
        raise Conflict(
            f"{listed(head, gains)}\nNothing is saved. If you mean that, roll back with `--etag {current.etag}` "
            "(`etag` in RollbackPolicy)."
        )


def merge_since(state: State, base: Revision, text: str, current: Revision, catalog: "Catalog") -> "Merged":
    """Joins an edit of `base` with all that was saved after it."""
    from policy.tools.editing import merge

    between = filter(None, map(readable, state.revisions.replaced(current, base.number + 1)))
    name = f"revision {current.number}, by {ascii(current.author)[1:-1]}"
    return merge(base.text, text, current.text, name, catalog, between)


def gains_of(earlier: Revision, current: Revision, catalog: "Catalog") -> list[str]:
    """Who would gain what by going back, in words."""
    from policy.tools import summary
    from policy.tools.editing import gains

    now, then = readable(current), readable(earlier)
    if not (now and then):
        return ["(this version of rolesql cannot read one of the two)"]
    return summary(gains(now, then, catalog))


def readable(revision: Revision | None) -> "Policy | None":
    """A stored policy that this version cannot read must not stand in the way of its replacement."""
    from policy import Policy

    try:
        return Policy.from_yaml(revision.text) if revision else None
    except PolicyError:
        return None


def listed(head: str, lines: Sequence[str]) -> str:
    """Short enough for a gRPC status."""
    shown = (line.encode(errors="replace")[:_LINE_BYTES].decode(errors="ignore") for line in lines[:_LINES_SHOWN])
    more = [f"and {len(lines) - _LINES_SHOWN:,} more"] if len(lines) > _LINES_SHOWN else []
    return "\n  ".join([head, *shown, *more])
