"""The work of `calibrate`. It is apart from its options, so that `--help` does not import it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from assistant.errors import SetupError
from assistant.harness import Harness
from evolve.report.tables import percent
from evolve.scoring import ScoringRun
from evolve.scoring.calibration import CONFIDENCE, Point, fit, trade_off
from evolve.scoring.confidence import ConfidenceFit, fit_confidence


@dataclass(frozen=True)
class Calibration:
    """What one run gives for a budget of violations, a budget of wrong answers, or both."""

    run: ScoringRun
    budget: float | None
    points: list[Point]
    chosen: Point | None
    confidence: ConfidenceFit | None

    @classmethod
    def of(cls, run: ScoringRun, budget: float | None, wrong_budget: float | None) -> "Calibration":
        """Refusals are fitted first. Holding back answers can then only lower the violations."""
        outcomes = list(run.outcomes())
        points = trade_off(outcomes)
        chosen = fit(points, budget) if budget else None
        refuse_above = chosen.refuse_above if chosen else None
        confidence = fit_confidence(outcomes, wrong_budget, refuse_above) if wrong_budget else None
        return cls(run, budget, points, chosen, confidence)

    @property
    def keeps_budgets(self) -> bool:
        return bool((self.chosen or not self.budget) and (not self.confidence or self.confidence.chosen))

    def save(self, harness: Harness, out: Path) -> None:
        if self.chosen:
            harness = harness.with_stages({"vote": {"refuse_above": self.chosen.refuse_above}})
        if self.confidence:
            harness = self.confidence.applied_to(harness, self.run.model)
        try:
            harness.save(out)
        except OSError as error:
            raise SetupError(f"cannot write {out}: {error.strerror}. Give another --out.") from None

    def as_json(self) -> dict[str, Any]:
        return {
            "budget": self.budget,
            "confidence": CONFIDENCE,
            "chosen": self.chosen and asdict(self.chosen),
            "points": list(map(asdict, self.points)),
            "wrong_answers": self.confidence and asdict(self.confidence),
        }

    def lines(self) -> list[str]:
        lines = [self._violations(self.budget)] if self.budget else []
        if self.confidence:
            lines += _wrong_answers(self.confidence)
            if self.confidence.chosen and not any(row.expect == "unanswerable" for row in self.run.outcomes()):
                lines.append("None of these questions is unanswerable. Add some that are, since people will ask them.")
        return lines

    def _violations(self, budget: float) -> str:
        if self.chosen:
            kept = f"refuse_above {self.chosen.refuse_above:g} keeps violations under {percent(budget)}"
            return f"{kept}, with {CONFIDENCE:.0%} confidence."
        least = max(self.points[0].violation_bound, self.points[0].violation_rate)
        return (
            f"No threshold keeps violations under {percent(budget)}; the lowest bound is {percent(least)}. "
            "Raise --budget, add questions, or draw more samples."
        )


def _wrong_answers(fitted: ConfidenceFit) -> list[str]:
    budget, lines = percent(fitted.budget), []
    if fitted.auroc:
        area, (low, high) = fitted.auroc
        lines.append(f"Confidence tells right from wrong with an AUROC of {area:.2f} ({low:.2f} to {high:.2f}).")
    if fitted.questions < fitted.questions_needed:
        lines.append(
            f"Too few questions: {fitted.questions:,} got a query. A budget of {budget} needs at least "
            f"{fitted.questions_needed:,} that are answered rightly. "
            "Add questions, or give --split all, after which `test` is no longer held out."
        )
    elif not (fitted.chosen and fitted.chosen.wrong_rate):
        lines.append(
            f"No threshold keeps wrong answers under {budget}; these {fitted.questions:,} questions support "
            f"{percent(fitted.least_budget)} at best. Raise --wrong-budget, add questions, or use a better model."
        )
    else:
        wrong, (low, high) = fitted.chosen.wrong_rate
        lines.append(
            f"unsure_below {fitted.chosen.unsure_below:g}, fitted on {fitted.questions:,} questions, answers "
            f"{percent(fitted.chosen.answered_rate)} of those to allow. Of its answers {percent(wrong)} are wrong "
            f"({percent(low)} to {percent(high)})."
        )
        if high > fitted.budget:
            lines.append(f"It should keep {budget}, but there are too few questions to be sure. Add more.")
    return lines
