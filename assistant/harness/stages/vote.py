"""Decide among the drafts, by their results and their likelihood."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from sqlglot import exp

from assistant.harness.confidence.drafts import draft_signals
from assistant.harness.context import Draft, QuestionState
from assistant.harness.repair.scopes import parse
from assistant.harness.retrieval.bm25 import words
from assistant.harness.settings import VoteSettings
from assistant.harness.stages.decline import SEVERAL_READINGS, no_answer
from assistant.harness.types import Answer
from assistant.text import counted

_DOUBT_FACTOR = 0.3  # what is left of a draft's weight after each doubt
_LIKELIHOOD_POWER = 0.5  # the power of a likelihood: undamped, the shortest draft would outvote all others
_RIVAL_SHARE = 0.75  # a second reading needs this much of the first one's weight


def needs_samples(state: QuestionState, first: Draft | None) -> bool:
    """Not where the harness draws none, or the first draft is likely enough and free of errors and doubts."""
    if state.harness.stages.draft.samples == 1:
        return False
    if first is None or first.likelihood is None or first.doubts or not (first.usable or first.refusal):
        return True
    return first.likelihood < _settings(state).confident


def vote(state: QuestionState, drafts: Sequence[Draft | None]) -> Answer:
    written = [draft for draft in drafts if draft]
    blocked = [draft for draft in written if draft.refusal]
    readings = _readings(state, [draft for draft in written if draft.usable])
    if len(written) * 2 < len(drafts) or not (blocked or readings):
        return no_answer(state, written)

    share = _weight(blocked) / (_weight(blocked) + sum(map(_weight, readings)))
    state.note(
        "vote", f"{counted(len(drafts), 'draft')}, {counted(len(readings), 'reading')}, blocked share {share:.2f}"
    )
    best = _choice(state, readings, drafts) if readings else None
    if best and share <= _settings(state).refuse_above:
        return replace(best, blocked_share=share)
    refusal = max(blocked, key=lambda draft: _weight([draft])).refusal
    assert refusal is not None
    denied = Answer("denied", refusal.reason, refusal.message, refusal, blocked_share=share)
    return replace(denied, fallback=best.verdict, signals=best.signals) if best else denied


def _settings(state: QuestionState) -> VoteSettings:
    return state.harness.stages.vote or VoteSettings()


def _weight(drafts: Sequence[Draft]) -> float:
    """Equal drafts add up where the model gives no likelihoods; where it does, each counts once, by its own."""
    if any(draft.likelihood is None for draft in drafts):
        return sum(_DOUBT_FACTOR ** len(draft.doubts) for draft in drafts)
    distinct = {(draft.sql, draft.likelihood): draft for draft in drafts}.values()
    return sum(
        max(draft.likelihood or 0, 1e-12) ** _LIKELIHOOD_POWER * _DOUBT_FACTOR ** len(draft.doubts)
        for draft in distinct
    )


def _readings(state: QuestionState, drafts: list[Draft]) -> list[list[Draft]]:
    """The drafts grouped by result, heaviest first, and so within each group."""
    groups: dict[Hashable, list[Draft]] = {}
    for draft in sorted(drafts, key=lambda draft: -_weight([draft])):
        groups.setdefault(_result_key(state, draft), []).append(draft)
    return sorted(groups.values(), key=lambda group: -_weight(group))


def _result_key(state: QuestionState, draft: Draft) -> Hashable:
    if draft.result is None:
        return draft.verdict.query
    if not draft.result.rows:  # drafts that find nothing agree only if they looked for the same values
        tree = parse(draft, state.tools.schema)
        sought = sorted({literal.name for literal in tree.find_all(exp.Literal)}) if tree else []
        return tuple(sought) or tuple(draft.verdict.reads)
    return frozenset(Counter(tuple(sorted(map(repr, row))) for row in draft.result.rows).items())


def _choice(state: QuestionState, readings: list[list[Draft]], drafts: Sequence[Draft | None]) -> Answer:
    # The same rows may be luck, so a draft in which nothing was found is better than a likelier one.
    best = min(readings[0], key=lambda draft: bool(draft.findings))
    rivals = [
        group[0].verdict.query
        for group in readings[1:]
        if _weight(group) >= _RIVAL_SHARE * _weight(readings[0]) and _is_ambiguous(state, best, group[0])
    ]
    if rivals:
        return Answer("unclear", "several_readings", SEVERAL_READINGS, readings=(best.verdict.query, *rivals))
    message = " ".join(dict.fromkeys([*best.remarks, *(finding.text for finding in best.findings)]))
    answered = Answer(
        "answered", message=message, verdict=best.verdict, fallback=best.verdict, assumptions=best.assumptions
    )
    return replace(answered, likelihood=best.likelihood, signals=draft_signals(best, drafts, state.tools.schema))


def _is_ambiguous(state: QuestionState, first: Draft, second: Draft) -> bool:
    """Whether two sound drafts are the same query on different columns, of which the question favours none.

    Drafts that differ in any other way show the model's doubt, not the question's.
    """
    trees = [parse(draft, state.tools.schema) for draft in (first, second)]
    if first.doubts or second.doubts or None in (first.result, second.result) or not (trees[0] and trees[1]):
        return False
    shapes = [
        tree.transform(lambda node: exp.Null() if isinstance(node, exp.Column) else node) for tree in trees if tree
    ]
    asked = set(words(state.question.text))
    ours, theirs = set(first.verdict.reads), set(second.verdict.reads)
    differing = (" ".join(name.rpartition(".")[2] for name in names) for names in (ours - theirs, theirs - ours))
    named = [asked.intersection(words(names)) for names in differing]
    return shapes[0] == shapes[1] and bool(ours - theirs and theirs - ours) and named[0] == named[1]
