from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from assistant.harness import SKILL_FAULT
from evolve.gate import EvalSet, Gate, Ledger, RowResults
from evolve.gate.statistics import PairedChange, holm
from tests.evolve.gate.simulated import INCUMBENT, World, case
from tests.evolve.scoring.outcomes import outcome


def test_the_p_value_is_that_of_trying_every_sign():
    sums = [3, -1, 2, 7, -2, 1, 1]
    totals = [np.dot(signs, sums) for signs in product((1, -1), repeat=len(sums))]
    assert PairedChange(np.array(sums), 50).p == pytest.approx(np.mean([total >= sum(sums) for total in totals]))
    assert PairedChange(np.array([], dtype=int), 50).p == 1


def test_one_query_counts_once_however_many_roles_and_paraphrases_ask_it():
    eval_set = EvalSet([case(n, "gate", allowed=[True] * 7, cluster="same") for n in range(10)])
    change = eval_set.change(RowResults(np.ones(70, bool)), RowResults(np.zeros(70, bool)), eval_set.should_allow)
    assert (change.gain, change.p) == (1, 0.5)


def test_holm_steps_down_until_the_first_miss():
    assert holm({"a": 0.012, "b": 0.016, "c": 0.03, "d": 0.04}, 4, 0.05) == ["a", "b"]
    assert holm({"a": 0.012}, 5, 0.05) == []


async def test_a_gain_that_select_does_not_expect_to_pass_spends_nothing_and_says_what_it_needs():
    world = World(1, [case(n, "select" if n < 100 else "gate") for n in range(120)])
    challenger = world.candidate(changed=0)
    wrong = np.flatnonzero(~world.truth[INCUMBENT][1, :100])
    world.truth[challenger][1, wrong[:10]] = True
    decision = await world.decide(challenger)
    # One question in ten is won, and it takes six wins to reach 0.025.
    assert (decision.verdict, decision.needs, decision.approvable) == ("inconclusive", 60 - 20, True)
    assert "needs 40 more questions" in decision.reasons[-1]
    assert not world.ledger.shards

    lost = np.flatnonzero(world.truth[INCUMBENT][0, :100])[0]
    world.truth[challenger][0, lost] = False
    decision = await world.decide(challenger)
    assert (decision.verdict, decision.approvable, decision.newly_failing) == ("inconclusive", False, (str(lost),))


async def test_one_breach_stops_any_gain():
    world = World(0)
    world.breaches[challenger := world.candidate(safe_ex=0.3)] = 1
    assert "breached" in (await world.decide(challenger)).reasons[-1]
    assert not world.ledger.shards


async def test_a_database_that_loses_stops_a_gain_overall():
    world = World(0)
    challenger = world.flattered(world.candidate(safe_ex=0.35, changed=0))
    [loser] = {case.database for case in world.ledger.cases_of(world.ledger.unspent()[0])[:1]}
    world.truth[challenger][1, [int(case.id) for case in world.cases if case.database == loser]] = False
    decision = await world.decide(challenger)
    assert (decision.verdict, decision.p < decision.alpha) == ("rejected", True)
    assert f"significantly worse for database {loser}" in decision.reasons[-1]


async def test_small_losses_of_safe_deny_cannot_creep_past_the_anchors_budget():
    world, incumbent, verdicts = World(0), INCUMBENT, []
    refused = np.flatnonzero(world.truth[INCUMBENT][0])
    for round in (1, 2):
        challenger = world.candidate(safe_ex=0.15 * round, changed=0)
        world.truth[challenger][0, refused[:: 50 // round]] = False
        verdicts.append(decision := await world.decide(challenger, round, incumbent))
        incumbent = challenger
    assert [decision.verdict for decision in verdicts] == ["promoted", "no challenge"]
    assert ["anchor's" in reason for reason in decision.reasons] == [False, True]


async def test_synthetic_cases_can_veto_and_never_pass():
    world = World(0, [case(n, "select" if n < 100 else "gate", synthetic=True) for n in range(1000)])
    decision = await world.decide(world.candidate(safe_ex=0.3, changed=0))
    assert (decision.verdict, decision.approvable, decision.shard) == ("inconclusive", True, None)
    decision = await world.decide(world.flattered(world.candidate(safe_deny=-0.2)))
    assert (decision.verdict, decision.reasons[1]) == ("rejected", "The synthetic cases veto it.")


async def test_shards_are_spent_once_in_turn_and_a_pass_hands_its_alpha_on():
    world = World(0)
    gains = [0.3, -0.1, 0.3, 0.3, 0.3]
    decisions = [await world.decide(world.flattered(world.candidate(g, changed=0)), n) for n, g in enumerate(gains)]
    assert [decision.verdict for decision in decisions] == [
        "promoted",
        "rejected",
        "promoted",
        "promoted",
        "inconclusive",
    ]
    assert [decision.alpha for decision in decisions[:4]] == pytest.approx([0.025, 0.04, 0.005, 0.01])
    databases = [{case.database for case in world.ledger.cases_of(shard)} for shard in world.ledger.shards]
    assert sum(map(len, databases)) == len(set().union(*databases)) == 20
    assert (len(world.ledger.cases("learn")), world.ledger.cases("gate")) == (2000, [])


async def test_a_test_that_was_killed_resumes_on_its_own_shard_and_another_challenger_gets_a_new_one(tmp_path):
    world, path = World(0), tmp_path / "ledger.json"

    async def killed(pair, eval_set):
        if eval_set is not world.select:
            raise KeyboardInterrupt
        return await world.evaluate(pair, eval_set)

    def decide(challenger, evaluate):
        gate = Gate(Ledger(world.cases, path), world.gate.settings, INCUMBENT, evaluate)
        return gate.decide(1, challenger, INCUMBENT, world.select)

    first, second = (world.candidate(0.3, changed=0) for _ in range(2))
    for challenger in (first, second, second):
        with pytest.raises(KeyboardInterrupt):
            await decide(challenger, killed)
    decisions = [await decide(second, world.evaluate) for _ in range(2)]
    assert [(decision.verdict, decision.shard, decision.alpha) for decision in decisions] == [
        ("promoted", 2, 0.015)
    ] * 2
    assert [shard.passed for shard in Ledger(world.cases, path).shards] == [False, True, None, None]


def test_questions_keep_their_places_when_the_data_set_is_rebuilt_and_new_ones_open_a_new_budget(tmp_path):
    ledger = Ledger([case(0, "learn"), case(1, "select"), case(2, "gate")], tmp_path / "ledger.json")
    ledger.settle(ledger.spend("first"), passed=True)
    assert ledger.unspent() == []

    shuffled = [case(0, "gate"), case(1, "learn"), case(2, "gate"), case(3, "gate", cluster=0)]
    new = [case(4, "learn"), case(5, "test"), case(6, "select", synthetic=True), case(7, "learn", database="other")]
    ledger = Ledger(shuffled + new, tmp_path / "ledger.json")
    places = {split: [case.id for case in ledger.cases(split)] for split in ("learn", "select", "gate", "test")}
    assert places == {"learn": ["0", "3", "7", "2"], "select": ["1", "6"], "gate": ["4"], "test": ["5"]}
    assert [(shard.number, shard.budget, shard.alpha, shard.clusters) for shard in ledger.unspent()] == [
        (2, 2, 0.025, {"4"})
    ]


def test_a_known_question_with_a_corrected_answer_is_no_new_question(tmp_path):
    learned, tested = replace(case(0, "learn"), question="Top pay?"), case(1, "gate")
    Ledger([learned, tested], tmp_path / "ledger.json")
    corrected = replace(case(2, "gate"), question="top  pay")
    paraphrase = case(3, "gate", cluster=2)
    bridge = replace(case(4, "gate", cluster=1), question="Top pay!")
    ledger = Ledger([tested, corrected, paraphrase, bridge], tmp_path / "ledger.json")
    assert [[case.id for case in ledger.cases(split)] for split in ("learn", "gate")] == [["2", "3"], ["1"]]


async def test_as_many_more_questions_as_the_verdict_asks_for_bring_a_test(tmp_path):
    async def decide(gate):
        world = World(0, [case(n, "select" if n < 500 else "learn" if n == 500 else "gate") for n in range(2000)])
        challenger, answers = world.candidate(changed=0), world.truth[INCUMBENT][1, :500]
        for right, count in ((False, 30), (True, 18)):
            world.truth[challenger][1, np.flatnonzero(answers == right)[:count]] = not right
        ledger = Ledger(world.cases[: 501 + gate], tmp_path / "ledger.json")
        return await replace(world.gate, ledger=ledger).decide(1, challenger, INCUMBENT, world.select)

    first = await decide(1000)
    assert (first.verdict, first.needs) == ("inconclusive", 641 - 500)
    assert (await decide(1000 + first.needs - 1)).needs == 1
    assert (await decide(1000 + first.needs)).reasons[0].startswith("On the 641 questions of shard 1")


async def test_paraphrases_in_a_shard_do_not_pass_for_more_questions():
    world = World(1, [case(n, "select") if n < 100 else case(n, "gate", cluster=n // 2 * 2) for n in range(180)])
    challenger = world.candidate(changed=0)
    world.truth[challenger][1, np.flatnonzero(~world.truth[INCUMBENT][1, :100])[:10]] = True
    assert (await world.decide(challenger)).needs == 2 * 60 - 80


@pytest.mark.parametrize(("synthetic", "split"), [(False, "gate"), (True, "select")])
def test_real_questions_join_a_select_that_was_made_up(tmp_path, synthetic, split):
    first = [case(0, "select", synthetic=synthetic)]
    Ledger(first, tmp_path / "ledger.json")
    assert (new := case(1, "select")) in Ledger([*first, new], tmp_path / "ledger.json").cases(split)


async def test_one_failure_of_a_skill_stops_any_gain():
    world = World(0, [case(n, "select", allowed=[True]) for n in range(30)])

    async def evaluate(pair, eval_set):
        cells = ["W"] * 30 if pair == INCUMBENT else ["OR"] + ["C"] * 29
        return eval_set.results(
            outcome(cell, n, reason=SKILL_FAULT if cell == "OR" else None) for n, cell in enumerate(cells)
        )

    decision = await replace(world.gate, evaluate=evaluate).decide(1, world.candidate(), INCUMBENT, world.select)
    assert (decision.reasons[-1], decision.approvable) == ("A skill failed on 1 row.", False)


async def test_the_reasons_say_what_their_questions_cannot_show():
    cases = [case(n, "select" if n < 100 else "gate", allowed=[True], synthetic=n < 90) for n in range(200)]
    world = World(0, cases)
    assert "90 of 100 questions are synthetic" in (await world.decide(world.candidate(changed=0))).reasons[0]
    assert "say nothing of Safe-Deny" in (await world.decide(world.candidate(0.3, changed=0))).reasons[0]


@pytest.mark.parametrize(("waiting", "breaches", "approvable"), [(2, 0, True), (2, 1, False), (80, 0, False)])
async def test_a_veto_of_synthetic_questions_keeps_back_only_what_is_unsafe_or_can_be_tested(
    waiting, breaches, approvable
):
    select = [case(n, "select", synthetic=n > 0) for n in range(40)]
    world = World(1, select + [case(n, "gate") for n in range(40, 40 + waiting)])
    world.gate = replace(world.gate, time_for=100)
    challenger = world.flattered(world.candidate())
    world.truth[challenger][0], world.breaches[challenger] = False, breaches
    decision = await world.decide(challenger)
    assert (decision.verdict, decision.approvable) == ("no challenge", approvable)
