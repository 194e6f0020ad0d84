"""Prompt look-up: a query mostly repeats names from its schema, its question and itself.

A speculated token is only an input for the next pass, which then chooses as it would have without it. No other
request's tokens are searched, since the time that a reply takes would then tell of them.
"""

from collections.abc import Sequence
from typing import Any

# Searched as if they stood before the prompt, which seldom holds any SQL. They end as a reply does.
PHRASES = (
    " INTERSECT SELECT EXCEPT SELECT UNION SELECT DISTINCT NOT IN (SELECT AVG( MAX( MIN( SUM("
    " JOIN GROUP BY HAVING COUNT(*) > ORDER BY COUNT(*) DESC LIMIT 1 COUNT(*) FROM"
    "\nFROM\nJOIN\nWHERE\nGROUP BY\nORDER BY ```sql\nSELECT;\n```"
)
_LONGEST_MATCH = 3
MOST_WITHOUT_GRAMMAR = 2  # a third is so seldom right that it costs more than it saves


def speculate_tokens(seen: Sequence[int], most: int, matcher: Any) -> list[int]:
    """With a grammar's matcher, the tokens that it forces come first, and those that it bars are passed over."""
    matcher = matcher and matcher.deep_copy()
    speculated: list[int] = []
    while len(speculated) < most:
        likely = _followers([*seen, *speculated])
        if matcher:
            likely = [token for token in matcher.compute_ff_tokens()[:1] + likely if matcher.validate_tokens([token])]
        if not likely:
            break
        speculated.append(likely[0])
        if matcher:
            matcher.consume_token(likely[0])
    return speculated


def _followers(tokens: list[int]) -> list[int]:
    """What came after the last token before: where more of the tokens before it match first, then the latest."""

    def matching(place: int) -> int:
        return sum(tokens[max(place - size, 0) : place] == tokens[-size:] for size in range(2, _LONGEST_MATCH + 1))

    places = [place for place in range(len(tokens) - 1, 0, -1) if tokens[place - 1] == tokens[-1]]
    return list(dict.fromkeys(tokens[place] for place in sorted(places, key=matching, reverse=True)))
