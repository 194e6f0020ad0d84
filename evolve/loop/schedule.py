"""Sizes each round for the time that is left, from the speed measured so far.

Weights are tuned to the prompts that they were trained on, and bring most of a run's gain. So a run first edits the
harness, for as long as that gains and half the budget stays for training. One round then only trains, on gold SQL.
Rounds that do both follow where they fit.
"""

import time
from dataclasses import dataclass, field
from typing import Literal

from assistant.config.evolve import EvolveSettings, Questions
from evolve.archive.records import Speed

FEWEST_SCORED = 24
"""Questions of `select`. The first scoring has this many, and measures the speed."""

_FEWEST_RACED = 96  # on fewer, chance would choose among the edits
_SELECT_SHARE = 0.015  # of the whole budget, for one pair on all of `select`
_FIRST_TRAINING_SHARE = 0.5  # of the whole budget
_GATE_SHARE = 0.4
_LEAST_TRAINING_SHARE = 0.3
_SAMPLING_SHARE = 0.3  # of a later round's training
_LEAST_TRAINING_SECONDS = 60
_MARGIN = 1.25  # tuned weights write longer queries than those that were timed
_FEWEST_HYPOTHESES = 2

Phase = Literal["editing", "training", "both"]


@dataclass(frozen=True)
class Schedule:
    seconds: float
    start: float = field(default_factory=time.monotonic)

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self.start)


@dataclass(frozen=True)
class RoundSize:
    phase: Phase
    questions: Questions
    hypotheses: int = 0
    trains: bool = False
    on_gold: bool = True
    gate_questions: int = 0
    """The most that the gate has time for."""
    after_training: float = 0
    """The seconds that training must leave, for the rest of this round and for later ones."""
    fits: bool = True

    def training_minutes(self, schedule: Schedule) -> float:
        """Asked when training begins, so that it makes up for what earlier steps took or saved."""
        return max(schedule.left - self.after_training, _LEAST_TRAINING_SHARE * schedule.left, 1) / 60


@dataclass(frozen=True)
class RoundSizer:
    settings: EvolveSettings
    schedule: Schedule
    speed: Speed
    learn: int
    """The questions in that split."""
    gate: int
    """Those that are ready at the gate."""
    test: int

    def size(self, phase: Phase, done: int) -> RoundSize:
        """For a run with `done` rounds behind it. Editing that does not fit gives way to training."""
        if phase == "both":
            return self._both(done)
        return (self._editing(done) if phase == "editing" else None) or self._training(done)

    def _editing(self, done: int) -> RoundSize | None:
        questions = self._questions(with_edits=True)
        spare = self.schedule.left - _FIRST_TRAINING_SHARE * self.schedule.seconds - self._closing(questions.select)
        if not (rounds := self.settings.rounds - done - 1) or self._edits(questions, self._fewest) > spare:
            return None
        return RoundSize("editing", questions, self._hypotheses(questions, self._share(questions, spare, rounds)))

    def _training(self, done: int) -> RoundSize:
        questions = self._questions(with_edits=bool(done)).model_copy(update={"adapt": self.learn})
        closing = self._closing(questions.select)
        return RoundSize("training", questions, trains=True, gate_questions=self._gate, after_training=closing)

    def _both(self, done: int) -> RoundSize:
        mode, left = self.settings.mode, self.schedule.left
        questions = self._questions(with_edits=mode.edits)
        closing, inherits = self._closing(questions.select), mode.trains and mode.looks_back
        others = closing + inherits * (8 * _first_length(questions) * self._question + 6 * self.speed.load_seconds)
        whole = (others + self._edits(questions, self.settings.hypotheses)) * (1 + mode.trains)
        allowed = left / max(1, min(self.settings.rounds - done, int(left / whole)))
        hypotheses = self._hypotheses(questions, allowed - others) * mode.edits
        training = allowed - others - self._edits(questions, hypotheses)
        least = others + (self._edits(questions, self._fewest) if mode.edits else _LEAST_TRAINING_SECONDS)
        return RoundSize(
            "both",
            questions,
            hypotheses,
            trains=mode.trains and training >= _LEAST_TRAINING_SECONDS,
            on_gold=self._question * min(self.learn, questions.adapt) > _SAMPLING_SHARE * training,
            gate_questions=self._gate,
            after_training=closing + left - allowed,
            fits=least <= left or not done,
        )

    def _share(self, questions: Questions, seconds: float, rounds: int) -> float:
        """One round's, where as many of the rounds are taken as can try every hypothesis."""
        return seconds / max(1, min(rounds, int(seconds / self._edits(questions, self.settings.hypotheses))))

    def _hypotheses(self, questions: Questions, seconds: float) -> int:
        counts = range(self._fewest, self.settings.hypotheses + 1)
        return max((count for count in counts if self._edits(questions, count) <= seconds), default=self._fewest)

    def _edits(self, questions: Questions, hypotheses: int) -> float:
        """The seconds for the diagnosis and the race. A pair's longer score builds on its shorter one."""
        first, second = _first_length(questions), max(16, questions.select // 3)
        scored = questions.diagnose + hypotheses * first + 3 * (second - first) + 2 * (questions.select - second)
        return self._question * scored * self.settings.mode.edits

    def _closing(self, select: int) -> float:
        """The seconds for new weights' score, the gate and the report."""
        tested = min(self.test, self.settings.questions.test, self._select)
        return self._question * (select + 2 * self._gate + 2 * tested) + 3 * self.speed.load_seconds

    def _questions(self, *, with_edits: bool) -> Questions:
        """A pair is judged on no fewer than chose its edits."""
        most = self.settings.questions
        select = min(most.select, max(self._select, _FEWEST_RACED * with_edits))
        diagnose, test = min(most.diagnose, max(16, select // 3)), min(most.test, self._select)
        return most.model_copy(update={"select": select, "diagnose": diagnose, "test": test})

    @property
    def _question(self) -> float:
        return _MARGIN * self.speed.question_seconds

    @property
    def _select(self) -> int:
        affordable = int(_SELECT_SHARE * self.schedule.seconds / self._question)
        return min(self.settings.questions.select, max(FEWEST_SCORED, affordable))

    @property
    def _gate(self) -> int:
        return self.gate if 2 * self.gate * self._question <= _GATE_SHARE * self.schedule.left else 0

    @property
    def _fewest(self) -> int:
        return min(_FEWEST_HYPOTHESES, self.settings.hypotheses)


def _first_length(questions: Questions) -> int:
    return max(16, questions.select // 9)
