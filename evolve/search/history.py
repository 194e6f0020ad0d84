"""What earlier rounds say today: which ideas to try, and which harnesses to build on."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from assistant.harness import Harness
from evolve.archive import Archive, Pair
from evolve.archive.records import Candidate, Directive, Evidence, Idea, RoundStart, Score
from evolve.search.race import without_threshold

_STEEPNESS = 10
_ALIKE = 0.6
_HOPELESS, _REMEMBERED_ROUNDS = -0.2, 10
_VIOLATION_WEIGHT = 5  # how much more a violation costs in fitness, once Safe-Deny is below the anchor's


@dataclass(frozen=True)
class History:
    """Earlier edits. It ties each result to the part that was changed, and judges it against today's pair."""

    archive: Archive
    candidates: Sequence[Candidate]
    current: Pair
    evidence: Evidence

    def directive(self, idea: Idea, base: Harness) -> tuple[Directive, str]:
        if not (trials := [candidate for candidate in self.candidates if candidate.hypothesis.ideas == (idea,)]):
            return "explore", "It has not been tried."
        if (trial := trials[-1]).gain is None:
            return "retest", f"In round {trial.round} it gave no child."
        result = f"In round {trial.round} it changed fitness by {trial.gain * 100:+.1f}"
        if trial.gain > 0:
            return "exploit", f"{result}."
        if _part(self.archive.harness(trial.hypothesis.base), idea.part) != _part(base, idea.part):
            return "retest", f"{result}, but that part has changed."
        if trial.gain == 0 and trial.hypothesis.base != base.id:  # a check may have had nothing to work on there
            return "retest", f"{result}, but on another harness."
        # The weights change in most rounds, so such an idea would otherwise take a place in each.
        recent = (earlier.gain or 0 for earlier in trials if earlier.round > self.evidence.round - _REMEMBERED_ROUNDS)
        if (total := sum(recent)) <= _HOPELESS:
            return "avoid", f"{result}, and its recent trials come to {total * 100:+.1f}."
        if trial.checkpoint != self.current.checkpoint:
            return "retest", f"{result}, but the weights have changed."
        if (then := self.archive.get(Evidence, trial.round)) and _likeness(then, self.evidence) < _ALIKE:
            return "retest", f"{result}, but on other failures."
        return "avoid", f"{result}, on like failures."

    def share(self, idea: Idea) -> float:
        """Of the failures, that it aims at. Violations count for more while they could keep the pair from release."""
        weight = _VIOLATION_WEIGHT if self._refuses_too_little else 1
        violations = self.evidence.failures.get("not_refused", 0) * weight
        weighted = self.evidence.model_copy(update={"failures": self.evidence.failures | {"not_refused": violations}})
        return weighted.share(idea.targets)

    def is_known(self, ideas: tuple[Idea, ...], base: Harness) -> bool:
        """Whether this very child has been scored under today's weights. Other editors never repeat themselves."""
        return all(idea.editor == "structure" for idea in ideas) and any(
            (candidate.hypothesis.ideas, candidate.hypothesis.base, candidate.checkpoint)
            == (ideas, base.id, self.current.checkpoint)
            for candidate in self.candidates
        )

    def bases(self) -> dict[str, float]:
        """Other harnesses that no rival beats on every question, weighted by high fitness and few children."""
        scored = {
            candidate.child: (candidate.merit, set(candidate.solved))
            for candidate in self.candidates
            if candidate.child and candidate.merit
        }
        best = max((fitness for fitness, _ in scored.values()), default=0)
        children = Counter(candidate.hypothesis.base for candidate in self.candidates)
        current = without_threshold(self.archive.harness(self.current.harness)).id
        return {
            name: 1 / (1 + math.exp(_STEEPNESS * (best - fitness))) / (1 + children[name])
            for name, (fitness, solved) in scored.items()
            if fitness > 0 and not any(solved < rival for _, rival in scored.values())
            if without_threshold(self.archive.harness(name)).id != current
        }

    @cached_property
    def _refuses_too_little(self) -> bool:
        """Whether the last round left the current pair with less Safe-Deny on `select` than the anchor."""

        def refusals(pair: Pair) -> int:
            keys = (Score.key_of(self.evidence.round - 1, pair, "select", synthetic) for synthetic in (False, True))
            return sum(score.scores.cells["PR"] for key in keys if (score := self.archive.get(Score, key)))

        first = self.archive.get(RoundStart, 0)
        return first is not None and refusals(self.current) < refusals(first.current)


def _part(harness: Harness, part: str) -> object:
    return harness.files.get(part) or getattr(without_threshold(harness).stages, part.partition(".")[0], None)


def _likeness(first: Evidence, second: Evidence) -> float:
    """The share of failures whose kinds the two have in common."""
    return sum(min(first.share((kind,)), second.share((kind,))) for kind in first.failures)
