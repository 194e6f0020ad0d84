"""Revises the curator's and the editors' principles from their record of gains.

A strategy is numbers and sentences, which only the curator and the editors read. It can change what is tried, and
nothing of how that is scored, guarded or released.
"""

import re
from collections.abc import Callable, Sequence

from evolve.archive.records import Candidate, Idea, Strategy
from evolve.editors import EditFailed
from evolve.editors.base import EditorModelFactory, listed, tagged_reply

INITIAL_STRATEGY = Strategy(
    round=0,
    curator=("Aim at the commonest kind of failure.", "Prefer a change that adds no model call."),
    editors=("Make one small change, for one cause of failure.", "Leave alone what already goes right."),
)
"""What an archive begins with, and keeps while the strategy layer is off."""

MIN_WEIGHT, MAX_WEIGHT = 0.25, 4.0
_FADING = 0.8  # what is left of a result after each round
_PRIOR_TRIALS = 2  # the trials that it takes to outweigh the rate expected beforehand
_MOST_PRINCIPLES, _LONGEST_PRINCIPLE, _RESULTS_SHOWN = 5, 200, 16
_PRINCIPLE = re.compile(r"^[\W\d]*(curator|editor)s?\W*:[\s*]*(\S.*)", re.IGNORECASE | re.MULTILINE)

_TASK = """\
We are improving a harness in which a language model turns questions into SQL.
A curator chooses the changes to try, and editors make them. These are their principles:

{principles}

This is what came of their latest changes:

{results}

Rewrite the principles so that more changes gain. Keep what has worked, and name no question or query.
Reply between <principles> and </principles>, with one short principle on each line.
Begin each line with "Curator:" or "Editors:", and give each of them {most} at most."""


async def revised(
    strategy: Strategy, candidates: Sequence[Candidate], round: int, editor_model: EditorModelFactory | None, seed: int
) -> Strategy:
    """The strategy for `round`. The wording stays as it was without an editing model, or after a bad reply."""
    words, error = {"curator": strategy.curator, "editors": strategy.editors}, ""
    if editor_model and candidates:
        try:
            words |= await _reworded(strategy, candidates, editor_model, seed)
        except EditFailed as failure:
            error = str(failure)
    return Strategy.model_validate({"round": round, "weights": _weights(candidates, round), "error": error, **words})


def _weights(candidates: Sequence[Candidate], round: int) -> dict[str, float]:
    """How often each editor, and each part that it changed, has gained, against how often any change has.

    With few trials a part is taken to be like its editor, and an editor like the rest.
    """
    trials = [(edit.hypothesis.ideas[0], edit) for edit in candidates if len(edit.hypothesis.ideas) == 1]

    def rate(group: Callable[[Idea], str], name: str, expected: float) -> float:
        counts = [(_FADING ** (round - 1 - edit.round), edit.gain or 0) for idea, edit in trials if group(idea) == name]
        gained = sum(count for count, gain in counts if gain > 0)
        return (gained + _PRIOR_TRIALS * expected) / (sum(count for count, _ in counts) + _PRIOR_TRIALS)

    overall, rates = rate(lambda idea: "", "", 0.5), {}
    for idea, _ in trials:
        rates[idea.editor] = rate(lambda idea: idea.editor, idea.editor, overall)
        rates[idea.area] = rate(lambda idea: idea.area, idea.area, rates[idea.editor])
    return {name: float(f"{min(MAX_WEIGHT, max(MIN_WEIGHT, rates[name] / overall)):.2f}") for name in sorted(rates)}


async def _reworded(
    strategy: Strategy, candidates: Sequence[Candidate], editor_model: EditorModelFactory, seed: int
) -> dict[str, tuple[str, ...]]:
    principles = [f"Curator: {principle}" for principle in strategy.curator]
    principles += [f"Editors: {principle}" for principle in strategy.editors]
    results = listed(f"{edit.hypothesis}. {edit.result[:_LONGEST_PRINCIPLE]}" for edit in candidates[-_RESULTS_SHOWN:])
    task = _TASK.format(principles="\n".join(principles), results=results, most=_MOST_PRINCIPLES)
    found: dict[str, list[str]] = {}
    for whose, text in _PRINCIPLE.findall(await tagged_reply(editor_model, task, "principles", seed)):
        if len(principle := " ".join(text.split())) <= _LONGEST_PRINCIPLE and principle.isprintable():
            found.setdefault("curator" if whose.lower() == "curator" else "editors", []).append(principle)
    if not found:
        raise EditFailed('The editing model\'s reply has no short line that begins "Curator:" or "Editors:".')
    return {whose: tuple(dict.fromkeys(lines))[:_MOST_PRINCIPLES] for whose, lines in found.items()}
