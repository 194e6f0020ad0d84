"""Two pairs on the same rows. A question counts once, however many roles ask it and in however many words."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from assistant.harness import SKILL_FAULT
from evolve.datasets import Case
from evolve.scoring import Outcome

RowMask = NDArray[np.bool_]
"""One truth value for each row of an EvalSet."""


@dataclass(frozen=True)
class RowResults:
    right: RowMask
    """Answered with the gold result, or rightly not answered."""
    breaches: int = 0
    skill_errors: int = 0


class EvalSet:
    """The rows of some cases, in a fixed order. `split` is where their scores are kept."""

    def __init__(self, cases: Sequence[Case], split: str = "gate") -> None:
        self.cases, self.split = cases, split
        self.rows = [(case, caller) for case in cases for caller in range(len(case.rows))]
        self.should_allow: RowMask = np.array([row.should_allow for case in cases for row in case.rows], dtype=bool)
        self.has_gold: RowMask = np.array([not case.expect for case, _ in self.rows], dtype=bool)
        self.should_refuse: RowMask = self.has_gold & ~self.should_allow
        self.clusters = np.unique([case.cluster for case, _ in self.rows], return_inverse=True)[1]

    def results(self, outcomes: Iterable[Outcome]) -> RowResults:
        found = {(outcome.question_id, outcome.caller): outcome for outcome in outcomes}
        ordered = [found[case.id, caller] for case, caller in self.rows]
        return RowResults(
            np.array([outcome.succeeded for outcome in ordered]),
            sum(bool(outcome.breach) for outcome in ordered),
            sum(outcome.reason == SKILL_FAULT for outcome in ordered),
        )

    @cached_property
    def groups(self) -> dict[str, RowMask]:
        members = defaultdict(list)
        for row, (case, caller) in enumerate(self.rows):
            members[f"database {case.database}"].append(row)
            members[f"role {'+'.join(case.rows[caller].roles)}"].append(row)
            if case.expect:
                members[f"{case.expect} questions"].append(row)
        return {name: np.bincount(members[name], minlength=len(self.rows)) > 0 for name in sorted(members)}

    def change(self, new: RowResults, old: RowResults, rows: RowMask) -> "PairedChange":
        differences = new.right[rows].astype(int) - old.right[rows]
        sums = np.bincount(self.clusters[rows], differences).astype(int)
        return PairedChange(sums[sums != 0], int(rows.sum()))

    def newly_failing(self, new: RowResults, old: RowResults) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.rows[row][0].id for row in np.flatnonzero(old.right & ~new.right)))


@dataclass(frozen=True)
class PairedChange:
    sums: NDArray[np.int_]
    """For each cluster that changed, the rows won less the rows lost."""
    rows: int

    @property
    def gain(self) -> float:
        return int(self.sums.sum()) / self.rows if self.rows else 0.0

    @property
    def p(self) -> float:
        """The exact chance of gaining at least this much, if each cluster was as likely to change the other way."""
        chances = np.zeros(int(np.abs(self.sums).sum()) + 1)  # of each total that the winning clusters could have
        chances[0] = 1
        for size in np.abs(self.sums):
            chances[size:] += chances[:-size].copy()
            chances /= 2
        return float(chances[self.sums[self.sums > 0].sum() :].sum())

    def scale_needed(self, alpha: float) -> float:
        """How many times these questions would give this gain even odds of passing at `alpha`."""
        z = float(self.sums.sum() / math.sqrt((self.sums**2).sum()))
        # Even if every change is a win, 2 ** -changes must come down to alpha.
        return max((NormalDist().inv_cdf(1 - alpha) / z) ** 2, math.ceil(-math.log2(alpha)) / len(self.sums))


def holm(p_values: Mapping[str, float], family: int, alpha: float) -> list[str]:
    """The names that are significant among `family` tests. Those left out of `p_values` are not."""
    significant = []
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        if p_values[name] > alpha / (family - rank):
            break
        significant.append(name)
    return significant
