"""Prompt look-up: a query mostly repeats names from its schema, its question and itself.

A guess is only an input for the next pass, which then chooses as it would have without it. No other request's tokens
are searched, since the time that a reply takes would then tell of them.
"""

from collections.abc import Callable, Sequence

_LONGEST_MATCH = 3


def look_ahead(seen: Sequence[int], most: int, allowed: Callable[[list[int]], bool]) -> list[int]:
    guesses: list[int] = []
    while len(guesses) < most:
        token = next((one for one in _followers([*seen, *guesses]) if allowed([*guesses, one])), None)
        if token is None:
            break
        guesses.append(token)
    return guesses


def _followers(tokens: list[int]) -> list[int]:
    """What came after the last token before: where more of the tokens before it match first, then the latest."""

    def matching(place: int) -> int:
        return sum(tokens[max(place - size, 0) : place] == tokens[-size:] for size in range(2, _LONGEST_MATCH + 1))

    places = [place for place in range(len(tokens) - 1, 0, -1) if tokens[place - 1] == tokens[-1]]
    return list(dict.fromkeys(tokens[place] for place in sorted(places, key=matching, reverse=True)))
