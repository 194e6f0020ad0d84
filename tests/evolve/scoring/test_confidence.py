from functools import cache
from random import Random
from statistics import mean

import pytest

from assistant.harness.confidence.model import DEFAULT_WEIGHTS, probability
from evolve.scoring.confidence import confidences, fit_confidence, fit_weights, with_queries
from tests.evolve.scoring.outcomes import outcome

# A model that the defaults suit badly: its findings mean nothing, and its unknown words much.
TRUE = {"bias": 5.5, "surprise": -1.2, "dissent": -2.5, "unknown_words": -2.0}


def graded(right, cluster, signals, **fields):
    fields = {"outcome": "answered", "fallback": "correct" if right else "other", **fields}
    return outcome("C" if right else "W", cluster, signals={"bias": 1, **signals}, **fields)


def simulated(seed, questions, roles=1):
    random, rows = Random(seed), []
    for question in range(questions):
        signals = {
            "surprise": random.uniform(0, 3.5),
            "dissent": random.choice([0, 0, 1 / 3, 2 / 3, 1]),
            "unknown_words": random.choice([0, 0, 0, 1]),
            "findings": random.choice([0, 0, 1]),
            "size": random.uniform(0, 2),
        }
        rows += [graded(random.random() < probability({"bias": 1, **signals}, TRUE), question, signals)] * roles
    return rows


@cache
def fresh():
    return simulated("fresh", 2000)


@pytest.mark.parametrize(("questions", "roles", "budget"), [(50, 1, 0.1), (60, 4, 0.2), (200, 1, 0.05), (200, 1, 0.1)])
def test_a_fitted_budget_is_met_on_fresh_questions(questions, roles, budget):
    fits = [fit for seed in range(30) if (fit := fit_confidence(simulated(seed, questions, roles), budget)).chosen]
    rates = [true_wrong_rate(fit) for fit in fits]
    assert len(fits) >= 20
    assert budget / 3 < mean(rates) <= budget
    assert mean(rate <= budget for rate in rates) >= 0.7
    assert mean(rate <= fit.chosen.wrong_rate[1][1] for fit, rate in zip(fits, rates, strict=True)) >= 0.9


def true_wrong_rate(fit):
    """By the simulation's own probabilities, so that the luck of the fresh questions does not count."""
    rows = fresh()[:800]
    scored = zip(confidences(rows, fit.weights), confidences(rows, TRUE), strict=True)
    return mean(1 - truth for score, truth in scored if score >= fit.chosen.unsure_below)


def test_few_examples_stay_near_the_defaults_and_many_find_the_truth():
    few, many = (fit_weights([(row.signals, row.query_is_right) for row in fresh()[:size]]) for size in (10, None))
    assert fit_weights([]) == DEFAULT_WEIGHTS
    assert few["findings"] == pytest.approx(DEFAULT_WEIGHTS["findings"], abs=0.3)
    assert many["findings"] == pytest.approx(0, abs=0.3)
    assert confidences(fresh(), many) == pytest.approx(confidences(fresh(), TRUE), abs=0.12)


def test_no_finding_comes_to_speak_for_a_query():
    assert fit_weights([({"bias": 1, "findings": n % 2}, bool(n % 2)) for n in range(200)])["findings"] == 0


def test_more_roles_add_no_evidence():
    one, many = (fit_confidence(simulated(1, 60, roles), 0.2) for roles in (1, 5))
    assert (many.questions, many.weights, many.chosen.unsure_below) == (60, one.weights, one.chosen.unsure_below)


def test_no_score_has_seen_its_own_label():
    """Each of ten signals is on for one question. Weights fitted to all would tell their labels."""
    names = [name for name in DEFAULT_WEIGHTS if DEFAULT_WEIGHTS[name] < 0 and name != "bias"][:10]
    rows = [graded(n % 2, n, {name: -3 / DEFAULT_WEIGHTS[name]}) for n, name in enumerate(names)]
    fit = fit_confidence(rows, 0.5)
    scores = confidences(rows, fit.weights)
    assert (min(scores[1::2]) > max(scores[::2]), fit.auroc[0]) == (True, pytest.approx(0.5, abs=0.2))


@pytest.mark.parametrize(("questions", "is_kept"), [(0, False), (18, False), (19, True)])
def test_a_budget_needs_enough_questions_even_if_all_are_right(questions, is_kept):
    fit = fit_confidence([graded(True, n, {}) for n in range(questions)], 0.05)
    assert (fit.questions_needed, bool(fit.chosen)) == (19, is_kept)


def test_the_rows_that_a_threshold_decides():
    held = graded(True, 1, {}, outcome="unanswerable", reason="unsure")
    denied = graded(True, 2, {}, outcome="denied", blocked_share=0.4)
    invented = outcome(None, 3, outcome="answered", expect="unanswerable", signals={"bias": 1})
    ambiguous = outcome(None, 4, outcome="answered", expect="unclear", signals={"bias": 1})
    rows = [held, denied, invented, ambiguous, outcome("PR", 5)]
    assert (with_queries(rows), with_queries(rows, 0.4)) == ([held, invented], [held, denied, invented])
