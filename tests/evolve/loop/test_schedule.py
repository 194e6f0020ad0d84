import time

import pytest

from assistant.config.evolve import EvolveSettings, Mode
from evolve.archive.records import Speed
from evolve.loop.schedule import FEWEST_SCORED, Schedule, size_round

CPU, GPU = Speed(round=0, question_seconds=1.5, load_seconds=15), Speed(round=0, question_seconds=0.02, load_seconds=30)


def sized(minutes, spent, speed=CPU, done=0, gate=0, mode=Mode.full):
    schedule = Schedule(60 * minutes, time.monotonic() - 60 * spent)
    size = size_round(EvolveSettings(mode=mode), schedule, speed, done, 3000, gate, 0)
    return size, size.training_minutes(schedule)


@pytest.mark.parametrize(("minutes", "spent"), [(20, 3), (60, 20), (170, 53), (480, 146)])
def test_whatever_the_budget_training_on_gold_gets_over_half_and_leaves_time_to_score(minutes, spent):
    size, training = sized(minutes, spent)
    assert (size.hypotheses, size.on_gold, size.questions.adapt) == (0, True, 3000)
    assert minutes / 2 < training < minutes - spent - size.questions.select * CPU.question_seconds / 60


def test_a_spent_budget_still_trains_once_and_then_takes_no_other_round():
    size, training = sized(20, 25)
    assert size.fits and size.trains and training > 0 and size.questions.select == FEWEST_SCORED
    assert not sized(20, 19, done=1)[0].fits


def test_later_rounds_grow_with_the_time_and_the_speed():
    short, long, fast = sized(170, 148, done=1)[0], sized(480, 400, done=1)[0], sized(170, 100, GPU, done=1)[0]
    assert short.fits and 2 <= short.hypotheses < long.hypotheses == fast.hypotheses == 8
    assert short.questions.select < long.questions.select < fast.questions.select == 600
    assert long.on_gold and fast.trains and not fast.on_gold


def test_the_gate_gets_its_time_unless_that_would_take_trainings():
    assert sized(20, 3, gate=80)[0].gate_questions == 80
    assert sized(20, 3, gate=80)[1] < sized(20, 3)[1] - 2 * 80 * CPU.question_seconds / 60
    assert sized(20, 3, gate=400)[0].gate_questions == 0


def test_each_mode_spends_its_time_on_its_own_half():
    harness_only, model_only = (sized(170, 45, done=1, mode=mode)[0] for mode in (Mode.harness_only, Mode.model_only))
    assert (harness_only.hypotheses, harness_only.trains) == (8, False)
    assert (model_only.hypotheses, model_only.trains) == (0, True)
