"""Fits the `confidence` stage to scored rows: its weights, and the threshold that keeps wrong answers in a budget."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from assistant.harness import Harness
from assistant.harness.confidence.model import DEFAULT_WEIGHTS, Signal, Signals, probability
from assistant.harness.types import UNSURE
from evolve.scoring.intervals import Estimate, clustered_auroc, clustered_interval
from evolve.scoring.outcomes import Outcome

_FOLDS = 5
# How far a weight is expected to lie from its default. Models differ most in how often they are right at all.
_SPREAD, _BIAS_SPREAD = 0.5, 1.5
_MOST_STEPS = 500

_Array = NDArray[np.float64]


@dataclass(frozen=True)
class ThresholdScores:
    unsure_below: float
    answered_rate: float | None
    """Of the rows to allow."""
    wrong_rate: Estimate | None
    """Of the answers given."""


@dataclass(frozen=True)
class ConfidenceFit:
    """Its scores are cross-fitted: each comes from weights that were fitted without its question."""

    budget: float
    questions: int
    """Those that got a query, counting a cluster once."""
    weights: dict[Signal, float]
    auroc: Estimate | None
    chosen: ThresholdScores | None
    """None if no threshold keeps the budget."""
    least_budget: float
    """The lowest that some threshold keeps."""

    @property
    def questions_needed(self) -> int:
        """With fewer, the budget is not kept even if no answer is wrong."""
        return math.ceil(1 / self.budget) - 1

    def applied_to(self, harness: Harness, model: str) -> Harness:
        """`model` is the identity of the one that gave the rows."""
        assert self.chosen
        fitted = {"weights": self.weights, "fitted_for": model, "wrong_budget": self.budget}
        return harness.with_stages({"confidence": {"unsure_below": self.chosen.unsure_below, **fitted}}).with_stages({})


def fit_confidence(outcomes: Sequence[Outcome], budget: float, refuse_above: float | None = None) -> ConfidenceFit:
    """The lowest threshold that should keep the budget on new questions. See `with_queries` for the rest."""
    rows = with_queries(outcomes, refuse_above)
    scores = _cross_fitted(rows)
    risks = _risks(rows, scores)
    threshold = min((threshold for threshold, risk in risks.items() if risk <= budget), default=None)
    return ConfidenceFit(
        budget=budget,
        questions=len({row.cluster for row in rows}),
        weights=weights_for(rows),
        auroc=auroc_of(rows, scores),
        chosen=None if threshold is None else scores_at(threshold, rows, scores, outcomes),
        least_budget=min(risks.values(), default=1),
    )


def with_queries(outcomes: Iterable[Outcome], refuse_above: float | None = None) -> list[Outcome]:
    """The rows whose answer is up to the threshold: under this `vote.refuse_above`, or else under their harness's."""

    def passes_vote(row: Outcome) -> bool:
        if refuse_above is None:
            return row.outcome == "answered" or row.reason == UNSURE
        return row.blocked_share <= refuse_above

    return [row for row in outcomes if row.signals and row.query_is_right is not None and passes_vote(row)]


def confidences(rows: Iterable[Outcome], weights: Signals) -> list[float]:
    return [probability(cast(Signals, row.signals), weights) for row in rows]


def auroc_of(rows: Sequence[Outcome], scores: Sequence[float]) -> Estimate | None:
    scored = zip(rows, scores, strict=True)
    return clustered_auroc([(row.cluster, score, bool(row.query_is_right)) for row, score in scored])


def scores_at(
    threshold: float, rows: Sequence[Outcome], scores: Sequence[float], outcomes: Iterable[Outcome]
) -> ThresholdScores:
    """`rows` are those of `outcomes` that have queries, and `scores` their confidences."""
    given = [row for row, score in zip(rows, scores, strict=True) if score >= threshold]
    answers = Counter(row.cluster for row in given)
    wrong = Counter(row.cluster for row in given if not row.query_is_right)
    to_allow = sum(row.should_allow for row in outcomes)
    answered_rate = sum(row.should_allow for row in given) / to_allow if to_allow else None
    if not given:
        return ThresholdScores(threshold, answered_rate, None)
    interval = clustered_interval([wrong[cluster] for cluster in answers], list(answers.values()))
    return ThresholdScores(threshold, answered_rate, (wrong.total() / len(given), interval))


def weights_for(rows: Sequence[Outcome]) -> dict[Signal, float]:
    """A question counts once, however many roles ask it."""
    worth = len({row.cluster for row in rows}) / len(rows) if rows else 1
    return fit_weights([(row.signals, bool(row.query_is_right)) for row in rows], worth)


def fit_weights(examples: Sequence[tuple[Mapping[str, float], bool]], worth: float = 1) -> dict[Signal, float]:
    """Logistic regression of being right on the signals, drawn towards the default weights.

    `worth` is how much one example counts. A weight that would change its sign is 0: no finding speaks for a query.
    """
    names = list(DEFAULT_WEIGHTS)
    values = np.array([[signals.get(name, 0) for name in names] for signals, _ in examples]).reshape(-1, len(names))
    labels = np.array([right for _, right in examples], float)
    defaults = np.array([DEFAULT_WEIGHTS[name] for name in names], float)
    is_bias = np.array(names) == "bias"
    signs = np.where(np.array(names) == "agreement", 1, -1) * ~is_bias
    pull = np.where(is_bias, _BIAS_SPREAD, _SPREAD) ** -2 / worth
    free = np.ones(len(names), bool)
    while True:
        weights = np.zeros(len(names))
        weights[free] = _regress(values[:, free], labels, defaults[free], pull[free])
        if (weights * signs).min() >= 0:
            return {name: round(float(weight), 3) for name, weight in zip(names, weights, strict=True)}
        free[(weights * signs).argmin()] = False


def _regress(values: _Array, labels: _Array, defaults: _Array, pull: _Array) -> _Array:
    """Newton's method with an upper bound for the curvature, so that no step overshoots."""
    inverse = np.linalg.inv(values.T @ values / 4 + np.diag(pull))
    weights = defaults
    for _ in range(_MOST_STEPS):
        predicted = (1 + np.tanh(values @ weights / 2)) / 2
        step = inverse @ (values.T @ (labels - predicted) - pull * (weights - defaults))
        weights = weights + step
        if np.abs(step).max() < 1e-5:
            break
    return weights


def _cross_fitted(rows: Sequence[Outcome]) -> list[float]:
    folds = {cluster: index % _FOLDS for index, cluster in enumerate(sorted({row.cluster for row in rows}))}
    weights = [weights_for([row for row in rows if folds[row.cluster] != fold]) for fold in range(_FOLDS)]
    return [confidences([row], weights[folds[row.cluster]])[0] for row in rows]


def _risks(rows: Sequence[Outcome], scores: Sequence[float]) -> dict[float, float]:
    """For each threshold, the share of wrong answers with a margin, for having been chosen on these very rows.

    The margin is one more wrong question, as in conformal risk control, and one standard error. A bound at 95% would
    keep no usual budget on the hundred or so questions that an admin has.
    """
    clusters: set[str] = set()
    wrong, risks = 0, {}
    surest_first = sorted(zip(scores, rows, strict=True), key=lambda scored: -scored[0])
    for given, (score, row) in enumerate(surest_first, 1):
        clusters.add(row.cluster)
        wrong += not row.query_is_right
        one_question = given / len(clusters)
        margin = one_question + math.sqrt(wrong * one_question * (1 - wrong / given))
        risks[math.floor(score * 1000) / 1000] = min((wrong + margin) / (given + one_question), 1)
    return risks
