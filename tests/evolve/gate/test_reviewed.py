"""Questions that an admin has reviewed, in the ledger and at the gate. `-s` prints the simulated rates."""

from dataclasses import replace

import numpy as np
import pytest

from assistant.state.review import FEWEST, MOST
from evolve.datasets.dataset import FEEDBACK, REVIEWED
from evolve.gate import Ledger, ReviewStatus
from tests.evolve.gate.simulated import INCUMBENT, World, case

SELECT = 200


def reviewed(number, *, sql="", question=None, **more):
    made = case(number, "gate", allowed=[True], **more)
    return replace(made, file=REVIEWED, sql=sql, question=question or made.question)


def made(number, split, sql=""):
    return replace(case(number, split, allowed=[True], synthetic=True), sql=sql)


def places(ledger):
    return {split: [case.id for case in ledger.cases(split)] for split in ("learn", "select", "gate")}


def sitting(seed, real, generated=0) -> World:
    cases = [made(number, "select") for number in range(SELECT)]
    cases += [reviewed(SELECT + n, synthetic=n >= real, sql=f"SELECT c{n}") for n in range(real + generated)]
    return World(seed, cases)


def test_feedback_with_its_question_follows_it_to_the_gate_and_only_that_is_learned_afterwards():
    feedback = replace(case(0, "learn"), file=FEEDBACK, question="Top pay?", wording_cleared=True)
    ledger = Ledger([feedback, asked := reviewed(1, question="top pay")])
    assert places(ledger) == {"learn": [], "select": [], "gate": ["0", "1"]}
    ledger.settle(ledger.spend("test"), passed=True)
    assert places(ledger) == {"learn": ["0"], "select": [], "gate": []}
    assert asked.is_private and asked in ledger.tested()


def test_a_real_question_is_tested_though_the_generator_made_its_query_but_not_if_it_was_learned(tmp_path):
    first = [made(0, "learn"), made(1, "learn"), case(2, "learn")]
    Ledger(first, path := tmp_path / "ledger.json")
    asked = [reviewed(3, cluster=0), reviewed(4, question="Question 1"), reviewed(5, cluster=2)]
    for _ in range(2):
        ledger = Ledger([*first, *asked], path)
        assert places(ledger)["gate"] == ["3"] and "0" in places(ledger)["learn"]


def test_a_generated_question_is_tested_only_if_no_query_of_its_shape_is_ever_learned(tmp_path):
    pay, age = "SELECT name FROM staff WHERE pay > {}", "SELECT name FROM staff WHERE age > {} AND city = '{}'"
    spare = [made(1, "select", pay.format(9)), made(2, "select", age.format(30, "Oslo"))]
    Ledger([made(0, "learn", pay.format(5)), *spare], path := tmp_path / "ledger.json")
    judged = [replace(spared, id=f"r{spared.id}", file=REVIEWED, split="gate") for spared in spare]
    ledger = Ledger([*spare, made(3, "learn", age.format(41, "O''Hare")), *judged], path)
    assert places(ledger) == {"learn": [], "select": ["1"], "gate": ["r2"]}
    assert ledger.available() == 1


@pytest.mark.parametrize(("won", "wanted"), [(2, MOST), (60, FEWEST)])
async def test_after_a_gain_on_synthetic_questions_one_sitting_brings_a_verdict(won, wanted):
    async def decide(real, status=None):
        async def reviews(challenger, incumbent):
            return status or ReviewStatus()

        world = sitting(0, real)
        challenger = world.candidate(changed=0)
        world.truth[challenger][1, np.flatnonzero(~world.truth[INCUMBENT][1, :SELECT])[:won]] = True
        return await replace(world.gate, reviews=reviews).decide(1, challenger, INCUMBENT, world.select)

    assert [(await decide(real)).needs for real in (0, wanted - 1)] == [wanted, 1]
    assert (await decide(wanted)).shard == (await decide(wanted - 20, ReviewStatus(20))).shard == 1
    assert (await decide(2, ReviewStatus(wanted))).needs == 4
    waiting = await decide(wanted, ReviewStatus(0, "answers wait"))
    assert (waiting.shard, waiting.needs, waiting.reasons[-1]) == (None, 0, "Inconclusive: answers wait.")


@pytest.mark.parametrize(("real_wins", "verdict"), [(0, "rejected"), (1, "promoted")])
async def test_generated_questions_never_pass_a_pair_alone(real_wins, verdict):
    world = sitting(0, 30, 30)
    challenger = world.flattered(world.candidate(changed=0))
    world.truth[challenger][1, SELECT + 30 :] = True
    world.truth[challenger][1, SELECT + np.flatnonzero(~world.truth[INCUMBENT][1, SELECT:])[:real_wins]] = True
    decision = await world.decide(challenger)
    assert (decision.verdict, decision.p < decision.alpha) == (verdict, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("questions", "gain", "least", "most"),
    [
        (FEWEST, 0, 0, 0.025),
        (MOST, 0, 0, 0.025),
        (FEWEST, 0.15, 0.45, 1),
        (MOST, 0.15, 0.75, 1),
        (FEWEST, 0.25, 0.9, 1),
    ],
)
async def test_how_often_a_sitting_promotes(questions, gain, least, most):
    """Beside its gain, the challenger loses one question in twenty and wins as many."""
    worlds = [sitting(seed, questions) for seed in range(400)]
    decisions = [await world.decide(world.flattered(world.candidate(gain, changed=gain + 0.1))) for world in worlds]
    promoted = sum(decision.verdict == "promoted" for decision in decisions)
    print(f"\n{questions} questions, {gain * 100:g} points: {promoted} of {len(worlds)} promoted")
    assert least <= promoted / len(worlds) <= most
