"""Where evolution stands: what `evolve status --json` prints."""

from typing import Self

from pydantic import BaseModel

from assistant.text import counted
from evolve.archive import Archive, Pair
from evolve.archive.records import (
    Attribution,
    Candidate,
    Cost,
    GateDecision,
    Round,
    RoundStart,
    Run,
    Score,
    ThresholdFit,
    Weights,
)
from evolve.report.tables import TITLES, Grid, percent

_SHOWN = ("safe_ex", "safe_deny", "violation_rate", "over_refusal_rate", "timr")
_TITLES = [TITLES[name] for name in _SHOWN]


class RoundScores(BaseModel):
    """A round's best pair on `select`. Real and synthetic questions never share a line."""

    round: int
    mode: str
    best: Pair
    synthetic: bool
    questions: int
    scores: dict[str, float | None]
    verdict: str
    release: str


class GainShares(BaseModel):
    """The old and new harness with the old and new weights."""

    split: str
    synthetic: bool
    questions: int
    scores: dict[str, dict[str, float | None]]
    """For neither, harness, weights and both: which halves are new."""
    intervals: dict[str, tuple[float, float] | None]
    """Of each one's Safe-EX, at 95%."""
    harness: float
    weights: float
    overlap: float


def shapley(neither: float, harness: float, weights: float, both: float) -> tuple[float, float, float]:
    """Each half's share of the gain, and how much of what they gain alone is the same gain."""
    overlap = harness + weights - neither - both
    return harness - neither - overlap / 2, weights - neither - overlap / 2, overlap


class Status(BaseModel):
    """The totals of an archive, with its scores by round."""

    archive: str
    subject: str
    rounds: int
    """Finished ones, after round 0."""
    promotions: int
    candidates: int
    """Hypotheses, failed ones too, fitted thresholds, and checkpoints that were adapted or merged."""
    unfinished: bool
    best: Pair | None
    promoted: Pair | None
    breaches: int
    seconds: float
    model_calls: int
    history: list[RoundScores]
    attribution: list[GainShares]

    @classmethod
    def of(cls, archive: Archive) -> Self:
        rounds, runs, costs, scores = archive.all(Round), archive.all(Run), archive.all(Cost), archive.all(Score)
        promoted = [decision.challenger for decision in archive.all(GateDecision) if decision.verdict == "promoted"]
        made = [weights for weights in archive.all(Weights) if weights.origin in ("adapted", "merged")]
        fitted = [fit for fit in archive.all(ThresholdFit) if fit.unsure_below is not None]
        return cls(
            archive=str(archive.folder),
            subject=archive.subject,
            rounds=max(0, len(rounds) - 1),
            promotions=len(promoted),
            candidates=len(archive.all(Candidate)) + len(fitted) + len(made),
            unfinished=bool(runs and not runs[-1].ended),
            best=rounds[-1].best if rounds else None,
            promoted=promoted[-1] if promoted else None,
            breaches=sum(score.breaches for score in scores),
            seconds=sum(cost.seconds for cost in costs),
            model_calls=sum(cost.model_calls for cost in costs),
            history=[line for round in rounds for line in _round_scores(archive, round)],
            attribution=[
                shares for record in archive.all(Attribution)[-1:] for shares in _gain_shares(archive, record)
            ],
        )

    def heading(self) -> list[str]:
        if not self.subject:
            return [f"Nothing has evolved in {self.archive}. Begin with `rolesql evolve run`."]
        lines = [
            f"{self.subject}, in {self.archive}. Rounds: {self.rounds:,}. Promotions: {self.promotions:,}. "
            f"Candidates: {self.candidates:,}. Breaches: {self.breaches:,}.",
            f"Best pair: {self.best or 'none yet'}. Last promoted: {self.promoted or 'none'}.",
            f"It has taken {self.seconds / 60:,.1f} minutes and {counted(self.model_calls, 'model call')}.",
        ]
        return lines + ["A run is going on, or has stopped early and resumes with `evolve run`."] * self.unfinished

    def grids(self) -> list[Grid]:
        return [grid for grid in (self.history_grid(), *self.attribution_grids()) if grid.rows]

    def history_grid(self) -> Grid:
        rows = [
            [
                str(line.round),
                str(line.best),
                f"{line.questions:,}{' synthetic' * line.synthetic}",
                *map(percent, line.scores.values()),
                line.verdict,
                line.release,
            ]
            for line in self.history
        ]
        return Grid(["round", "best pair", "select", *_TITLES, "gate", "release"], rows)

    def attribution_grids(self) -> list[Grid]:
        grids = []
        for gain in self.attribution:
            noun = f"{'synthetic ' * gain.synthetic}{gain.split} question"
            title = f"new half, on {counted(gain.questions, noun)}"
            shares = {"harness": gain.harness, "weights": gain.weights, "overlap": gain.overlap}
            rows = [
                [name, *map(percent, row.values()), " to ".join(map(percent, gain.intervals[name] or ()))]
                for name, row in gain.scores.items()
            ]
            points = [[name, f"{share * 100:z.2f}"] for name, share in shares.items()]
            grids.append(Grid([title, *_TITLES, "Safe-EX, 95% interval"], rows))
            grids.append(Grid(["share of the gain", "Safe-EX points"], points))
        return grids


def _figures(score: Score) -> dict[str, float | None]:
    return {name: getattr(score.scores, name) for name in _SHOWN}


def _round_scores(archive: Archive, round: Round) -> list[RoundScores]:
    start, decision = archive.get(RoundStart, round.round), archive.get(GateDecision, round.round)
    found = (archive.get(Score, Score.key_of(round.round, round.best, "select", kind)) for kind in (False, True))
    return [
        RoundScores(
            round=round.round,
            mode=start.mode if start else "",
            best=round.best,
            synthetic=score.synthetic,
            questions=score.questions,
            scores=_figures(score),
            verdict=decision.verdict if decision else "",
            release=round.release,
        )
        for score in found
        if score
    ]


def _gain_shares(archive: Archive, record: Attribution) -> list[GainShares]:
    found, pairs = [], record.pairs
    for synthetic in (False, True):
        keys = (Score.key_of(record.round, pair, record.split, synthetic) for pair in pairs)
        if pairs and len(scores := [score for key in keys if (score := archive.get(Score, key))]) == len(pairs):
            harness, weights, overlap = shapley(*(score.scores.safe_ex or 0 for score in scores))
            named = dict(zip(("neither", "harness", "weights", "both"), scores, strict=True))
            shares = GainShares(
                split=record.split,
                synthetic=synthetic,
                questions=scores[0].questions,
                scores={name: _figures(score) for name, score in named.items()},
                intervals={name: score.scores.intervals.get("safe_ex") for name, score in named.items()},
                harness=harness,
                weights=weights,
                overlap=overlap,
            )
            found.append(shares)
    return found
