"""Weights for a new harness: the archived checkpoints that suit it, alone and merged."""

from collections.abc import Sequence

from assistant.errors import RolesqlError, Unavailable
from evolve.archive import Archive, Pair
from evolve.archive.records import Inheritance, RoundStart, Weights
from evolve.loop.weights import CheckpointBuilder
from evolve.search.race import Race, RaceScore

_MOST_TRIED = 3
_MOST_MERGED = 3
_TIMR_SLACK = 0.1
_FITNESS_SLACK = 0.15


async def inherit(
    start: RoundStart, harnesses: Sequence[str], archive: Archive, builder: CheckpointBuilder, race: Race
) -> Inheritance:
    """Each harness with the current weights, with the best other checkpoint, and with a merge of those that suit it."""
    pairs = tuple(Pair(harness=harness, checkpoint=start.current.checkpoint) for harness in harnesses)
    if not (start.mode.trains and start.mode.looks_back):
        return Inheritance(round=start.round, pairs=pairs)
    found, errors = list(pairs), []
    stored = {weights.id: weights for weights in archive.checkpoints()}
    tried = [
        Pair(harness=pair.harness, checkpoint=name)
        for pair in pairs
        for name in (pair.checkpoint, *_likeliest(archive, pair, list(stored.values()), start.round))
    ]
    scores: dict[Pair, RaceScore] = {}
    for pair in sorted(tried, key=lambda pair: pair.checkpoint):
        try:
            scores[pair] = await race.score(pair, race.lengths[0])
        except Unavailable:
            raise
        except RolesqlError as error:
            errors.append(f"{pair}: {error}")

    for pair in pairs:
        suited = _suited({key: score for key, score in scores.items() if key.harness == pair.harness})
        found += [suitable for suitable in suited if suitable != pair][:1]
        tuned = [stored[suitable.checkpoint] for suitable in suited if stored[suitable.checkpoint].files]
        if len(parents := [weights.id for weights in tuned if _merges_with(weights, tuned[0])][:_MOST_MERGED]) > 1:
            try:
                merged = Pair(harness=pair.harness, checkpoint=await builder.merged(parents))
                await race.score(merged, race.lengths[0])
                found.append(merged)
            except Unavailable:
                raise
            except RolesqlError as error:
                errors.append(f"The merge of {', '.join(parents)}: {error}")
    return Inheritance(round=start.round, pairs=tuple(dict.fromkeys(found)), errors=tuple(errors))


def _likeliest(archive: Archive, pair: Pair, stored: Sequence[Weights], round: int) -> list[str]:
    """From earlier rounds: first those that were trained on this harness's formats, then the newest."""

    def formats(harness: str) -> tuple[str, str]:
        draft = archive.harness(harness).stages.draft
        return draft.reply_format, draft.schema_format

    def priority(weights: Weights) -> tuple[bool, int]:
        return bool(weights.harness and formats(weights.harness) == formats(pair.harness)), weights.round

    others = (weights for weights in stored if weights.id != pair.checkpoint and weights.round < round)
    return [weights.id for weights in sorted(others, key=priority, reverse=True)[:_MOST_TRIED]]


def _suited(scores: dict[Pair, RaceScore]) -> list[Pair]:
    """Best first: those that keep the harness's interface about as well as any, and score near the best that do."""
    least = min((score.timr for score in scores.values()), default=0)
    fitnesses = {pair: score.fitness for pair, score in scores.items() if score.timr <= least + _TIMR_SLACK}
    near = (pair for pair in fitnesses if fitnesses[pair] >= max(fitnesses.values()) - _FITNESS_SLACK)
    return sorted(near, key=lambda pair: -fitnesses[pair])


def _merges_with(first: Weights, second: Weights) -> bool:
    return first.files == second.files and (first.files == "whole" or first.base == second.base)
