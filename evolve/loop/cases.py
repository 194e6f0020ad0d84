"""Which questions each step uses."""

from dataclasses import dataclass

from assistant.config.evolve import EvolveSettings
from evolve.datasets import Case
from evolve.gate import Ledger


@dataclass(frozen=True)
class CaseSampler:
    ledger: Ledger
    settings: EvolveSettings

    def learn(self, round: int, count: int) -> list[Case]:
        """Each round goes on where the last left off, and round again at the end.

        That is where its training left off, since the weights fail too seldom on what they have learned.
        """
        cases, questions = self.ledger.cases("learn"), self.settings.questions
        strides = (questions.diagnose, questions.adapt * self.settings.mode.trains)
        stride = max((stride for stride in strides if stride < len(cases)), default=0)
        start = questions.warm_start + (round - 1) * stride if round else 0
        return [cases[(start + index) % len(cases)] for index in range(min(count, len(cases)))]

    def diagnose(self, round: int) -> list[Case]:
        return self.learn(round, self.settings.questions.diagnose)

    def select(self) -> list[Case]:
        return self._real_first("select")[: self.settings.questions.select]

    def test(self) -> tuple[str, list[Case]]:
        """With their split, which is `select` if the data set has no `test`."""
        split = "test" if self.ledger.cases("test") else "select"
        return split, self._real_first(split)[: self.settings.questions.test]

    def _real_first(self, split: str) -> list[Case]:
        return sorted(self.ledger.cases(split), key=lambda case: case.synthetic)
