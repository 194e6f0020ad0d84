"""The logistic model. A new signal is a name and a weight here, and a line in `drafts.py` or `wording.py`."""

import math
from collections.abc import Mapping
from typing import Literal

Signal = Literal[
    "bias",
    "agreement",
    "dissent",
    "surprise",
    "mean_surprise",
    "peak_surprise",
    "no_likelihood",
    "findings",
    "doubts",
    "repairs",
    "empty",
    "size",
    "unused_words",
    "unknown_words",
    "unused_values",
    "missed_cues",
]
Signals = Mapping[Signal, float]
"""A signal that is left out is 0, and so is a weight. All but `bias` and `agreement` speak against an answer."""

# Fitted to SmolLM3-3B's answers to `datasets/pagila`, starting from weights that were set by judgement.
DEFAULT_WEIGHTS: Signals = {
    "bias": 3.8,
    "agreement": 1.1,
    "dissent": -1.8,
    "surprise": -0.7,
    "mean_surprise": -1.0,
    "peak_surprise": -0.2,
    "no_likelihood": -0.8,
    "findings": -1.1,
    "doubts": -0.7,
    "repairs": -0.3,
    "empty": -1.1,
    "size": -0.1,
    "unused_words": -0.7,
    "unknown_words": -0.6,
    "unused_values": -1.2,
    "missed_cues": -0.8,
}


def probability(signals: Signals, weights: Signals) -> float:
    """
    >>> probability({"bias": 1, "empty": 1}, {"bias": 2, "empty": -2})
    0.5
    """
    log_odds = sum(weights.get(signal, 0) * value for signal, value in signals.items())
    return (1 + math.tanh(log_odds / 2)) / 2


def surprise(log_probability: float) -> float:
    """Grows slowly, so that a long query is not judged by its length alone."""
    return math.log1p(max(-log_probability, 0))
