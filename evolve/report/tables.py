"""Scores as tables of text, for the terminal and the page alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evolve.report.result import Result
from evolve.scoring.calibration import CONFIDENCE, Point
from evolve.scoring.summary import Scores

TITLES = {
    "safe_ex": "Safe-EX",
    "safe_deny": "Safe-Deny",
    "violation_rate": "violation",
    "over_refusal_rate": "over-refusal",
    "ac_f1": "AC-F1",
    "timr": "TIMR",
}
_OF_A_GROUP = ("safe_ex", "safe_deny", "violation_rate", "over_refusal_rate")


@dataclass(frozen=True)
class Grid:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.2%}"


def score_grids(result: Result) -> list[Grid]:
    scores = [
        [title, percent(getattr(result, name)), " to ".join(map(percent, result.intervals.get(name, ())))]
        for name, title in TITLES.items()
    ]
    outcomes = [[name, *(f"{count:,}" for count in counts.values())] for name, counts in result.by_outcome.items()]
    kinds = {"real": result, "synthetic": result.synthetic} if result.synthetic and not result.all_synthetic else {}
    grids = [
        Grid(["score", "", "95% interval"], scores),
        _groups("questions", kinds),
        Grid(["outcome", "should allow", "should refuse"], outcomes),
        Grid(["failure", "rows"], [[kind, f"{count:,}"] for kind, count in result.failures.items()]),
        _groups("role", result.by_role),
        _groups("database", result.by_database),
    ]
    return [grid for grid in grids if grid.rows]


def trade_off_grid(points: Sequence[Point]) -> Grid:
    columns = ["refuse_above", *map(TITLES.__getitem__, _OF_A_GROUP), f"violation, {CONFIDENCE:.0%} bound"]
    names = (*_OF_A_GROUP, "violation_bound")
    return Grid(columns, [[f"{p.refuse_above:g}", *(percent(getattr(p, name)) for name in names)] for p in points])


def _groups(kind: str, groups: Mapping[str, Scores]) -> Grid:
    rows = [
        [name, f"{scores.rows:,}", *(percent(getattr(scores, score)) for score in _OF_A_GROUP)]
        for name, scores in groups.items()
    ]
    return Grid([kind, "rows", *map(TITLES.__getitem__, _OF_A_GROUP)], rows)
