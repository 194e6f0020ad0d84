import time

import pytest

from assistant.config.evolve import EvolveSettings, Mode
from evolve.archive.records import Speed
from evolve.loop.schedule import FEWEST_SCORED, RoundSizer, Schedule

CPU, GPU = Speed(round=0, question_seconds=1.5, load_seconds=15), Speed(round=0, question_seconds=0.02, load_seconds=30)


def sized(phase, minutes, spent, speed=CPU, done=0, gate=0, mode=Mode.full):
    schedule = Schedule(60 * minutes, time.monotonic() - 60 * spent)
    size = RoundSizer(EvolveSettings(mode=mode), schedule, speed, 3000, gate, 0).size(phase, done)
    return size, size.training_minutes(schedule)


@pytest.mark.parametrize(("minutes", "spent"), [(20, 3), (60, 24), (170, 75), (480, 230)])
def test_editing_gives_way_to_training_on_gold_which_gets_half_the_budget_and_leaves_time_to_score(minutes, spent):
    size, training = sized("editing", minutes, spent)
    assert (size.phase, size.hypotheses, size.on_gold, size.questions.adapt) == ("training", 0, True, 3000)
    assert 0.49 * minutes < training < minutes - spent - size.questions.select * CPU.question_seconds / 60


@pytest.mark.parametrize(("minutes", "spent", "speed"), [(170, 55, CPU), (480, 146, CPU), (20, 1, GPU)])
def test_edits_come_first_where_they_fit_and_race_on_enough_questions(minutes, spent, speed):
    size, _ = sized("editing", minutes, spent, speed)
    assert (size.phase, size.hypotheses, size.trains) == ("editing", 8, False) and size.questions.select >= 96


def test_the_last_round_is_kept_for_training():
    assert [sized("editing", 480, 10, done=done)[0].phase for done in (2, 3)] == ["editing", "training"]


def test_trained_weights_are_judged_on_as_many_questions_as_chose_their_harness():
    assert sized("training", 60, 25, done=1)[0].questions.select == sized("editing", 60, 1)[0].questions.select == 96


def test_a_spent_budget_still_trains_once_and_then_takes_no_other_round():
    size, training = sized("editing", 20, 25)
    assert size.fits and size.trains and training > 0 and size.questions.select == FEWEST_SCORED
    assert not sized("both", 20, 19, done=1)[0].fits


def test_later_rounds_grow_with_the_time_and_the_speed():
    short, long = sized("both", 170, 152.8, done=1)[0], sized("both", 480, 400, done=1)[0]
    fast = sized("both", 170, 100, GPU, done=1)[0]
    assert short.fits and 2 <= short.hypotheses < long.hypotheses == fast.hypotheses == 8
    assert short.questions.select < long.questions.select < fast.questions.select == 600
    assert long.on_gold and fast.trains and not fast.on_gold


def test_the_gate_gets_its_time_unless_that_would_take_trainings():
    gated, training = sized("training", 20, 3, gate=80)
    assert gated.gate_questions == 80 and training < sized("training", 20, 3)[1] - 2 * 80 * CPU.question_seconds / 60
    assert sized("training", 20, 3, gate=400)[0].gate_questions == 0


def test_each_mode_spends_its_time_on_its_own_half():
    modes = Mode.harness_only, Mode.model_only
    harness_only, model_only = (sized("both", 170, 45, done=1, mode=mode)[0] for mode in modes)
    assert (harness_only.hypotheses, harness_only.trains) == (8, False)
    assert (model_only.hypotheses, model_only.trains) == (0, True)
