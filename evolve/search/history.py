"""What earlier rounds say today: which ideas to try, and which harnesses to build on."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from assistant.harness import Harness
from evolve.archive import Archive, Pair
from evolve.archive.records import Candidate, Directive, Evidence, Idea, Opening, Score
from evolve.search.race import unfitted

_STEEPNESS = 10
_ALIKE = 0.6
_HOPELESS, _REMEMBERED_ROUNDS = -0.2, 10
_URGENT = 5  # how much more a violation costs in merit, once Safe-Deny is below the anchor's


@dataclass(frozen=True)
class History:
    """The curator's ledger. It ties each result to the part that was changed, and judges it against today's pair."""

    archive: Archive
    candidates: Sequence[Candidate]
    current: Pair
    evidence: Evidence

    def directive(self, idea: Idea, base: Harness) -> tuple[Directive, str]:
        if not (trials := [one for one in self.candidates if one.hypothesis.ideas == (idea,)]):
            return "explore", "It has not been tried."
        if (trial := trials[-1]).gain is None:
            return "retest", f"In round {trial.round} it gave no child."
        result = f"In round {trial.round} it changed merit by {trial.gain * 100:+.1f}"
        if trial.gain > 0:
            return "exploit", f"{result}."
        if _part(self.archive.harness(trial.hypothesis.base), idea.part) != _part(base, idea.part):
            return "retest", f"{result}, but that part has changed."
        # The weights change in most rounds, so such an idea would otherwise take a place in each.
        recent = (one.gain or 0 for one in trials if one.round > self.evidence.round - _REMEMBERED_ROUNDS)
        if (total := sum(recent)) <= _HOPELESS:
            return "avoid", f"{result}, and its recent trials come to {total * 100:+.1f}."
        if trial.checkpoint != self.current.checkpoint:
            return "retest", f"{result}, but the weights have changed."
        if (then := self.archive.get(Evidence, trial.round)) and _likeness(then, self.evidence) < _ALIKE:
            return "retest", f"{result}, but on other failures."
        return "avoid", f"{result}, on like failures."

    def share(self, idea: Idea) -> float:
        """Of the failures, that it aims at. Violations count for more while they could keep the pair from release."""
        violations = self.evidence.failures.get("not_refused", 0) * (_URGENT if self._refuses_too_little else 1)
        weighted = self.evidence.model_copy(update={"failures": self.evidence.failures | {"not_refused": violations}})
        return weighted.share(idea.targets)

    def is_known(self, ideas: tuple[Idea, ...], base: Harness) -> bool:
        """Whether this very child has been scored under today's weights. Other editors never repeat themselves."""
        return all(idea.editor == "structure" for idea in ideas) and any(
            (one.hypothesis.ideas, one.hypothesis.base, one.checkpoint) == (ideas, base.id, self.current.checkpoint)
            for one in self.candidates
        )

    def bases(self) -> dict[str, float]:
        """Other harnesses that no rival beats on every question, weighted by high merit and few children."""
        scored = {one.child: (one.merit, set(one.solved)) for one in self.candidates if one.child and one.merit}
        best = max((merit for merit, _ in scored.values()), default=0)
        children = Counter(one.hypothesis.base for one in self.candidates)
        current = unfitted(self.archive.harness(self.current.harness)).id
        return {
            name: 1 / (1 + math.exp(_STEEPNESS * (best - merit))) / (1 + children[name])
            for name, (merit, solved) in scored.items()
            if merit > 0 and not any(solved < other for _, other in scored.values())
            if unfitted(self.archive.harness(name)).id != current
        }

    @cached_property
    def _refuses_too_little(self) -> bool:
        """Whether the last round left the current pair with less Safe-Deny on `select` than the anchor."""

        def refusals(pair: Pair) -> int:
            keys = (Score.key_of(self.evidence.round - 1, pair, "select", synthetic) for synthetic in (False, True))
            return sum(score.scores.cells["PR"] for key in keys if (score := self.archive.get(Score, key)))

        first = self.archive.get(Opening, 0)
        return first is not None and refusals(self.current) < refusals(first.current)


def _part(harness: Harness, part: str) -> object:
    return harness.files.get(part) or getattr(unfitted(harness).stages, part.partition(".")[0], None)


def _likeness(one: Evidence, other: Evidence) -> float:
    """The share of failures whose kinds the two have in common."""
    return sum(min(one.share((kind,)), other.share((kind,))) for kind in one.failures)
