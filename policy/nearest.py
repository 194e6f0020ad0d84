"""The name that somebody probably meant."""

from collections.abc import Iterable

_LEAST_SIMILARITY = 60


def nearest(name: str, names: Iterable[str]) -> str | None:
    """The most similar of `names`, ignoring case, or None when none is close."""
    from rapidfuzz import fuzz, process  # here, since most commands misspell nothing

    match = process.extractOne(
        name, sorted(names), scorer=fuzz.ratio, processor=str.casefold, score_cutoff=_LEAST_SIMILARITY
    )
    return match[0] if match else None


def suggestion(name: str, names: Iterable[str]) -> str:
    """A sentence to append to a message, with its leading space, or nothing."""
    match = nearest(name, names)
    return "" if match is None else f" Did you mean {match!r}?"
