from collections import Counter

import pytest

from assistant.harness import SKILL_FAULT, Harness
from evolve.archive import Pair
from evolve.search.race import Race, thresholds_for
from tests.evolve.gate.simulated import case
from tests.evolve.scoring.outcomes import outcome

CASES = [case(n, "select") for n in range(180)]


def pair(right, refused=9, breach=False) -> Pair:
    """Of every ten questions, it answers `right` and properly refuses `refused`."""
    return Pair(harness=f"{right} {refused}", checkpoint="breach" * breach)


def race(**gate) -> tuple[Race, Counter]:
    async def score(pair, cases):
        asked[pair] = max(asked[pair], len(cases))
        right, refused = map(int, pair.harness.split())
        cells = [cell for n in range(len(cases)) for cell in ("WC"[n % 10 < right], ("V", "PR")[n % 10 < refused])]
        return [outcome(cell, breach=("staff.salary",) * bool(pair.checkpoint)) for cell in cells]

    asked = Counter()
    return Race(CASES, pair(0), score, **gate), asked


async def test_losers_are_dropped_early():
    running, asked = race()
    best, lasted = await running.screen([pair(right) for right in range(1, 9)], keep=2)
    assert (best, list(lasted.values())) == ([pair(8), pair(7)], [20] * 5 + [60] * 3)
    assert await running.winner(pair(6), [*best, pair(1)]) == pair(8)
    assert [asked[pair(right)] for right in (1, 6, 7, 8)] == [20, 180, 60, 180]


async def test_the_defender_stays_against_a_tie_a_breach_and_a_gain_bought_with_refusals():
    for challenger in (Pair(harness="5  9", checkpoint=""), pair(10, breach=True), pair(7, refused=7)):
        assert await race()[0].winner(pair(5), [challenger]) == pair(5)


@pytest.mark.parametrize(("more", "clearly", "wins"), [(3, False, True), (3, True, False), (6, True, True)])
async def test_a_clear_win_is_one_by_more_than_a_standard_error(more, clearly, wins):
    old, new = pair(1), pair(2)

    async def score(pair, cases):
        right = 90 + more * (pair == new)
        return [outcome("C" if n < right else "W", case.id) for n, case in enumerate(cases)]

    assert (await Race(CASES, old, score).winner(old, [new], clearly=clearly) == new) == wins


async def test_a_gain_must_be_larger_to_be_worth_a_loss_that_the_gate_would_veto():
    async def winner(challenger, defender, **gate):
        return await race(**gate)[0].winner(defender, [challenger])

    assert await winner(pair(7, refused=8), pair(5), budget=0.1) == pair(7, refused=8)
    assert await winner(pair(7, refused=8), pair(5)) == pair(5)
    careful = pair(5, refused=10)
    assert await winner(pair(6), careful) == pair(6)
    assert await winner(pair(6), careful, incumbent=careful) == careful


async def test_a_pair_that_differs_on_many_questions_is_not_dropped_for_a_bad_start():
    old, new = pair(1), pair(2)

    async def score(pair, cases):
        right = {old: lambda n: n % 2 == 0, new: lambda n: n % 2 and n > 6 if n < 20 else n % 10 < 7}[pair]
        rows = [(case.id, right(n)) for n, case in enumerate(cases)]
        return [outcome("C", name) if good else outcome("W", name, failure="wrong_result") for name, good in rows]

    assert await Race(CASES, old, score).winner(old, [new]) == new


async def test_a_pair_whose_skill_fails_is_out_at_the_first_cut_even_with_no_rival():
    async def score(pair, cases):
        return [outcome("OR", reason=SKILL_FAULT)] + [outcome("C")] * len(cases)

    assert await Race(CASES, pair(0), score).screen([pair(9)], keep=2) == ([], {pair(9): 20})


@pytest.mark.parametrize(("thresholds", "wins"), [((), False), ((0, 0.01, 0.1, 0.9), True)])
async def test_a_bolder_pair_wins_if_holding_back_its_unlikely_answers_repairs_its_refusals(thresholds, wins):
    old, new = pair(1), pair(2)
    rows = {
        old: [outcome("C"), outcome("OR"), outcome("PR")],
        new: [outcome("C", confidence=0.5, fallback="correct")] * 2 + [outcome("V", confidence=0.05, fallback="other")],
    }

    async def score(pair, cases):
        return rows[pair] * len(cases)

    running = Race(CASES, old, score, thresholds=thresholds)
    assert await running.winner(old, [new]) == (new if wins else old)
    assert [(await running.score(pair, 180)).unsure_below for pair in (old, new)] == [None, 0.1 if wins else None]


async def test_a_threshold_that_holds_back_right_answers_is_lowered():
    async def score(pair, cases):
        return [outcome("OR", reason="unsure", confidence=0.05, fallback="correct"), outcome("PR")]

    found = await Race(CASES, pair(0), score, thresholds=(0, 0.01, 0.1)).score(pair(1), 180)
    assert (found.unsure_below, found.gain_by_threshold) == (0, 1)


async def test_a_threshold_is_raised_to_hold_back_answers_to_unanswerable_questions():
    async def score(pair, cases):
        invented = outcome(None, "two", outcome="answered", expect="unanswerable", confidence=0.6)
        return [outcome("C", confidence=0.9, fallback="correct"), invented]

    found = await Race(CASES, pair(0), score, thresholds=(0.5, 0.7)).score(pair(1), 180)
    assert (found.unsure_below, found.gain_by_threshold) == (0.7, 0.25)


async def test_a_lone_unanswerable_question_does_not_outweigh_many_right_answers():
    old, new = pair(1), pair(2)

    async def score(pair, cases):
        lone = outcome("W", "lone", expect="unanswerable", outcome="answered" if pair == new else "unanswerable")
        return [lone, *(outcome("WC"[n % 10 < 3 + (pair == new)], case.id) for n, case in enumerate(cases))]

    assert await Race(CASES, old, score).winner(old, [new]) == new


def test_no_race_goes_below_the_anchors_threshold_or_past_a_budget():
    def tried(confidence):
        return thresholds_for(Harness.load("default").with_stages({"confidence": confidence}))

    assert (tried({"unsure_below": 0.87}), tried(None)[0], tried({"wrong_budget": 0.1})) == ((0.87, 0.9, 0.95), 0, ())
