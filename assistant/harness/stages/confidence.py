"""Estimate how likely the answer is to be right, and hold it back if that is too unlikely."""

import asyncio
from dataclasses import replace

from assistant.harness.confidence.model import DEFAULT_WEIGHTS, Signal, Signals, probability
from assistant.harness.confidence.wording import Unaccounted, unaccounted
from assistant.harness.context import PromptContext, QuestionState
from assistant.harness.settings import ConfidenceSettings
from assistant.harness.types import UNSURE, Answer

_MOST_REASONS = 2
_MOST_WORDS = 4
_UNLIKELY = "The model hesitated over its query."
_REASONS: dict[Signal, str] = {
    "dissent": "The model's attempts gave different results.",
    "surprise": _UNLIKELY,
    "mean_surprise": _UNLIKELY,
    "peak_surprise": _UNLIKELY,
    "findings": "{findings}",
    "doubts": "The query may not read what the question names.",
    "repairs": "The query had to be repaired.",
    "empty": "The query finds nothing.",
    "size": "The question needs a complex query.",
    "unused_words": "The query may leave out {words}.",
    "unknown_words": "Nothing was found in the database for {words}.",
    "unused_values": "The query does not use {words}.",
    "missed_cues": "Nothing in the query stands for {words}.",
}


def as_certain(decided: Answer) -> Answer:
    """For a query that a person has verified for this very question."""
    return replace(decided, confidence=1.0, calibrated=True, signals={}) if decided.outcome == "answered" else decided


async def estimate_confidence(state: QuestionState, context: PromptContext, decided: Answer) -> Answer:
    """Runs after the skills, so that the threshold changes nothing but whether an answer is given."""
    if decided.fallback is None:
        return decided
    settings = state.harness.stages.confidence or ConfidenceSettings(unsure_below=0)
    weights = DEFAULT_WEIGHTS if settings.weights is None else settings.weights
    left_out = await asyncio.to_thread(unaccounted, state, context, decided.fallback)
    signals = {**decided.signals, **left_out.signals}
    confidence = probability(signals, weights)
    is_unsure = confidence < settings.unsure_below
    if decided.outcome != "answered":  # a denial stands, and its signals serve only to fit `vote.refuse_above`
        return replace(decided, signals=signals, fallback=None if is_unsure else decided.fallback)

    state.note("confidence", f"{confidence:.2f}")
    calibrated = settings.fitted_for == state.tools.model.identity
    decided = replace(decided, signals=signals, confidence=confidence, calibrated=calibrated)
    if not is_unsure:
        return decided
    reasons = " ".join(_reasons(signals, weights, left_out, decided.message)[:_MOST_REASONS])
    message = f"Too unsure to answer. {reasons or _UNLIKELY} Ask more simply, in the words of the tables and columns."
    return replace(decided, outcome="unanswerable", reason=UNSURE, message=message, verdict=None)


def _reasons(signals: Signals, weights: Signals, left_out: Unaccounted, findings: str) -> list[str]:
    """Those of the signals that cost the most confidence first. One that quotes the question is of more use."""
    costs: dict[str, float] = {}
    for signal, sentence in _REASONS.items():
        if (cost := -weights.get(signal, 0) * signals.get(signal, 0)) > 0:
            parts = left_out.parts.get(signal, {})
            strongest = sorted(parts, key=lambda part: -parts[part])[:_MOST_WORDS]
            reason = sentence.format(words=", ".join(f'"{part}"' for part in strongest), findings=findings)
            costs[reason] = costs.get(reason, 0) + cost * (2 if parts else 1)
    return sorted(costs, key=lambda reason: -costs[reason])
