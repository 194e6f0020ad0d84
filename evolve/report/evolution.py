"""The report on an archive. It quotes only what could enter a release, and no withheld value."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeVar

from markupsafe import Markup

from evolve.archive import Archive
from evolve.archive.archive import harness_diff
from evolve.archive.records import (
    Adaptation,
    Candidate,
    Cost,
    Curation,
    GateDecision,
    Inheritance,
    Record,
    Round,
    RoundStart,
    Score,
    Strategy,
    ThresholdFit,
    Weights,
)
from evolve.report import charts
from evolve.report.charts import LineageNode
from evolve.report.page import render
from evolve.report.status import Status
from evolve.report.tables import Grid, percent

DETAILED_ROUNDS = 12
"""Only the last are shown in detail, so that years of nights still make one page."""

R = TypeVar("R", bound=Record)


def page(archive: Archive) -> str:
    status = Status.of(archive)
    return render("evolution.html", status=status, report=_EvolutionReport(archive, status))


class _EvolutionReport:
    """The records, tables and charts that evolution.html shows."""

    def __init__(self, archive: Archive, status: Status) -> None:
        self._archive, self._status = archive, status
        self._first = max(0, status.rounds - DETAILED_ROUNDS + 1)
        self._weights = self._recent(Weights)
        self.bests = [round.best for round in archive.all(Round)]
        self.modes = {start.round: start.mode for start in self._recent(RoundStart)}
        self.strategies, self.curations = self._recent(Strategy), self._recent(Curation)
        self.candidates, self.decisions = self._recent(Candidate), self._recent(GateDecision)
        self.fits = [fit for fit in self._recent(ThresholdFit) if fit.unsure_below is not None]

    def scores_chart(self) -> Markup:
        return charts.scores_by_round(self._status.history)

    def lineage_charts(self) -> Iterator[Markup]:
        """Of harnesses, and of checkpoints."""
        best = {name for pair in self.bests for name in (pair.harness, pair.checkpoint)}
        before = max(0, self._first - 1)
        harnesses = {self.bests[before].harness: LineageNode(before, (), True)}
        children = [(edit.round, edit.hypothesis.base, edit.child) for edit in self.candidates if edit.child]
        children += [(fit.round, fit.winner.harness, fit.pair.harness) for fit in self.fits]
        for round, base, child in sorted(children, key=lambda edge: edge[0]):
            harnesses.setdefault(child, LineageNode(round, [base], child in best))
        yield charts.lineage(harnesses)
        if self._weights:
            yield charts.lineage(
                {made.id: LineageNode(made.round, made.parents, made.id in best) for made in self._weights}
            )

    def checkpoint_grid(self) -> Grid:
        stored = {weights.id for weights in self._archive.checkpoints()}
        rows = [
            [
                weights.id,
                str(weights.round),
                weights.origin,
                " ".join(name[:6] for name in weights.parents),
                (weights.harness or "")[:6],
                f"{weights.rows:,}" if weights.rows else "",
                weights.files or weights.base if weights.id in stored else "pruned",
            ]
            for weights in self._weights
        ]
        return Grid(["checkpoint", "round", "origin", "parents", "trained under", "rows", "files"], rows)

    def checkpoint_errors(self) -> list[tuple[int, str]]:
        errors = [(record.round, error) for record in self._recent(Inheritance) for error in record.errors]
        return sorted(errors + [(record.round, record.error) for record in self._recent(Adaptation) if record.error])

    def diff(self, base: str, child: str) -> str:
        """Stages are written out alike, so that comments and defaults make no difference."""
        return harness_diff(*(self._archive.harness(name).with_stages({}) for name in (base, child))) or "No change."

    def timr_grids(self) -> Iterator[Grid]:
        """A row for each harness and a column for each checkpoint, with the score on the most questions."""
        scores = [score for score in self._recent(Score) if score.split == "select"]
        scores.sort(key=lambda score: score.questions)
        for synthetic in sorted({score.synthetic for score in scores}):
            cells: dict[str, dict[str, str]] = defaultdict(dict)
            for score in (score for score in scores if score.synthetic == synthetic):
                figures = f"{percent(score.scores.timr)} ({percent(score.scores.safe_ex)} of {score.questions:,})"
                cells[score.pair.harness][score.pair.checkpoint] = figures
            tried = [made.id for made in self._archive.all(Weights) if any(made.id in row for row in cells.values())]
            rows = [[harness[:6], *(row.get(name, "") for name in tried)] for harness, row in sorted(cells.items())]
            yield Grid([f"harness{', on synthetic questions' * synthetic}", *(name[:6] for name in tried)], rows)

    def cost_grid(self) -> Grid:
        costs = self._recent(Cost)
        steps = list(dict.fromkeys(cost.step for cost in costs))
        cells: dict[int, dict[str, str]] = defaultdict(dict)
        for cost in costs:
            cells[cost.round][cost.step] = f"{cost.seconds:,.0f} s / {cost.model_calls:,}"
        rows = [[str(round), *(row.get(step, "") for step in steps)] for round, row in cells.items()]
        return Grid(["round", *steps], rows)

    def _recent(self, kind: type[R]) -> list[R]:
        return [record for record in self._archive.all(kind) if record.round >= self._first]
