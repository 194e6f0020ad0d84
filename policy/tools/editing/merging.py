"""Joins two edits of one policy by role and table, and checks what the result means. In doubt, it is a conflict."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import chain
from typing import Any, NamedTuple

from policy.catalog import Catalog
from policy.errors import PolicyError
from policy.files import load_yaml
from policy.rules.policy import Policy
from policy.tools.diff import gains, given_back, summary
from policy.tools.editing.splicing import as_strings, rewrite

# The mappings whose entries are joined separately. Anything else, such as a grant, is taken whole from one side.
_DIVISIBLE = re.compile(r"|\0tags|\0roles(\0[^\0]*(\0tables)?)?")
_COMMENT = re.compile(r"#.*")
_ABSENT = object()


class Merged(NamedTuple):
    text: str
    conflicts: tuple[str, ...] = ()
    """Why the edits cannot be joined. The text then has every difference between markers, and is no policy."""


class _MergeConflict(Exception):
    """Its arguments are the reasons."""


def merge(
    base: str, mine: str, theirs: str, their_name: str, catalog: Catalog, between: Iterable[Policy] = ()
) -> Merged:
    """`between` are the revisions that led from `base` to `theirs`: one may have granted what the next took away."""
    try:
        text = _joined_text(base, mine, theirs)
        _check_meaning(*map(Policy.from_yaml, (base, mine, theirs, text)), between=between, catalog=catalog)
    except _MergeConflict as error:
        return Merged(_marked(mine, theirs, their_name), error.args)
    except PolicyError as error:
        return Merged(_marked(mine, theirs, their_name), (f"Joined, they are no policy: {error}",))
    return Merged(text)


def _joined_text(base: str, mine: str, theirs: str) -> str:
    """The first way of writing the joined document that says just that, and has both sides' new comments."""
    document = _joined(*(load_yaml(text, "policy") for text in (base, mine, theirs)))
    comments = {*_COMMENT.findall(mine), *_COMMENT.findall(theirs)} - {*_COMMENT.findall(base)}
    for text in _candidates(base, mine, theirs):
        with suppress(PolicyError):
            if load_yaml(text, "policy") == document and comments <= {*_COMMENT.findall(text)}:
                return text
    raise _MergeConflict("The two cannot be written as one without losing a comment or changing a shared anchor.")


def _joined(base: Any, mine: Any, theirs: Any, path: str = "") -> Any:
    if theirs in (base, mine):
        return mine
    if mine == base:
        return theirs
    if not (_DIVISIBLE.fullmatch(path) and all(isinstance(side, dict) for side in (base, mine, theirs))):
        place = ".".join(path.split("\0")[1:]) or "the whole policy"
        raise _MergeConflict(f"Both edits change {place}.")
    entries = {
        key: _joined(base.get(key, _ABSENT), mine.get(key, _ABSENT), theirs.get(key, _ABSENT), f"{path}\0{key}")
        for key in mine | theirs
    }
    return {key: value for key, value in entries.items() if value is not _ABSENT}


def _candidates(base: str, mine: str, theirs: str) -> Iterator[str]:
    yield _with_both_diffs(base, mine, theirs)
    for kept, other in ((mine, theirs), (theirs, mine)):
        with suppress(PolicyError):
            yield _spliced(base, kept, other)


def _with_both_diffs(base: str, *edited: str) -> str:
    lines, hunks = base.split("\n"), set()
    for side in (text.split("\n") for text in edited):
        steps = SequenceMatcher(None, lines, side).get_opcodes()
        hunks |= {(start, end, tuple(side[first:last])) for kind, start, end, first, last in steps if kind != "equal"}
    joined, done = [], 0
    for start, end, replacement in sorted(hunks):
        joined += [*lines[done:start], *replacement]
        done = max(done, end)
    return "\n".join(joined + lines[done:])


def _spliced(base: str, kept: str, other: str) -> str:
    """The text of `kept`, with the values that `other` changed written anew."""

    def change(document: dict[str, Any]) -> None:
        joined = dict(_joined(as_strings(base), document, as_strings(other)))
        document.clear()
        document.update(joined)

    return rewrite(kept, change)


def _check_meaning(
    base: Policy, mine: Policy, theirs: Policy, joined: Policy, *, between: Iterable[Policy], catalog: Catalog
) -> None:
    """Edits to different places can still meet: through a copy, a parent, a tag, a wildcard or `hidden`."""
    returned = [
        *given_back(mine, [base], joined, catalog, copies=True),
        *given_back(theirs, chain([base], between), joined, catalog, copies=True),
    ]
    if returned:
        raise _MergeConflict(*(f"One edit takes away what the other gives: {line}." for line in summary(returned)))
    not_mine = {(change.role, change.name) for change in gains(mine, joined, catalog) if change.role in base.roles}
    if unasked := [change for change in gains(theirs, joined, catalog) if (change.role, change.name) in not_mine]:
        raise _MergeConflict(*(f"Together they give what neither does: {line}." for line in summary(unasked)))


def _marked(mine: str, theirs: str, their_name: str) -> str:
    ours, others, lines = mine.split("\n"), theirs.split("\n"), []
    for kind, start, end, first, last in SequenceMatcher(None, ours, others).get_opcodes():
        if kind == "equal":
            lines += ours[start:end]
        else:
            lines += ["<<<<<<< your edit", *ours[start:end], "=======", *others[first:last], f">>>>>>> {their_name}"]
    return "\n".join(lines)
