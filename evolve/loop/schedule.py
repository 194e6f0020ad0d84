"""Sizes each round for the time that is left, from the speed measured so far.

New weights bring most of a run's gain, and scoring a question costs more than training on one. So the first round only
trains, on gold SQL and for most of the time. Rounds that edit the harness follow where they fit.
"""

import time
from dataclasses import dataclass, field

from assistant.config.evolve import EvolveSettings, Questions
from evolve.archive.records import Speed

FEWEST_SCORED = 24
"""Questions of `select`. The first scoring has this many, and measures the speed."""

_SELECT_SHARE = 0.015  # of the whole budget, for one pair on all of `select`
_LATER_SHARE = 0.2  # the most that is kept back for one, of what is left when the first round begins
_GATE_SHARE = 0.4
_LEAST_TRAINING_SHARE = 0.3
_SAMPLING_SHARE = 0.3  # of a later round's training
_LEAST_TRAINING_SECONDS = 60
_MARGIN = 1.25  # tuned weights write longer queries than those that were timed
_FEWEST_HYPOTHESES = 2


@dataclass(frozen=True)
class Schedule:
    seconds: float
    start: float = field(default_factory=time.monotonic)

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self.start)


@dataclass(frozen=True)
class RoundSize:
    questions: Questions
    hypotheses: int
    """0 for a round that edits nothing."""
    trains: bool
    on_gold: bool
    gate_questions: int
    """The most that the gate has time for."""
    after_training: float
    """The seconds that training must leave, for the rest of this round and for later ones."""
    fits: bool = True
    only_trains: bool = False

    def training_minutes(self, schedule: Schedule) -> float:
        """Asked when training begins, so that it makes up for what earlier steps took or saved."""
        return max(schedule.left - self.after_training, _LEAST_TRAINING_SHARE * schedule.left, 1) / 60


def size_round(
    settings: EvolveSettings, schedule: Schedule, speed: Speed, done: int, learn: int, gate: int, test: int
) -> RoundSize:
    """For a run with `done` rounds behind it, given the questions in `learn`, ready at the gate, and in `test`."""
    mode, most, left = settings.mode, settings.questions, schedule.left
    question = _MARGIN * speed.question_seconds
    select = min(most.select, max(FEWEST_SCORED, int(_SELECT_SHARE * schedule.seconds / question)))
    diagnose, tested = min(most.diagnose, max(16, select // 2)), min(most.test, select)
    gate = gate if 2 * gate * question <= _GATE_SHARE * left else 0
    closing = question * (select + 2 * gate + 2 * min(test, tested)) + 3 * speed.load_seconds
    questions = most.model_copy(update={"select": select, "diagnose": diagnose, "test": tested})

    def cost(hypotheses: int) -> float:
        """Of a later round without its training: the diagnosis, the races of edits, of weights and of pairs."""
        first, second = max(16, select // 9), max(16, select // 3)
        scored = (2 * diagnose + hypotheses * first + 3 * second + 2 * select) * mode.edits
        inherits = mode.trains and mode.looks_back
        return question * (scored + 8 * first * inherits) + 6 * speed.load_seconds * inherits + closing

    fewest = min(_FEWEST_HYPOTHESES, settings.hypotheses)
    least = cost(fewest) + _LEAST_TRAINING_SECONDS * (not mode.edits)
    if mode.trains and not done:
        later = _MARGIN * least if mode.edits and settings.rounds > 1 and _MARGIN * least <= _LATER_SHARE * left else 0
        return RoundSize(
            questions.model_copy(update={"adapt": learn}),
            hypotheses=0,
            trains=True,
            on_gold=True,
            gate_questions=gate,
            after_training=closing + later,
            only_trains=True,
        )

    whole = cost(settings.hypotheses) * (1 + mode.trains)
    allowed = left / max(1, min(settings.rounds - done, int(left / whole)))
    hypotheses = max(
        (count for count in range(fewest, settings.hypotheses + 1) if cost(count) <= allowed), default=fewest
    )
    training = allowed - cost(hypotheses)
    return RoundSize(
        questions,
        hypotheses * mode.edits,
        trains=mode.trains and training >= _LEAST_TRAINING_SECONDS,
        on_gold=question * min(learn, most.adapt) > _SAMPLING_SHARE * training,
        gate_questions=gate,
        after_training=closing + left - allowed,
        fits=least <= left or not done,
    )
