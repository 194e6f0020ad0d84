"""One HTML file that needs nothing else: the scores, and Safe-EX drawn against the violation rate."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from assistant.errors import SetupError
from evolve.report.markup import document, paragraph, svg, table, write_page
from evolve.report.result import Result
from evolve.report.tables import percent, score_grids, trade_off_grid
from evolve.scoring import ScoringRun
from evolve.scoring.calibration import CONFIDENCE, Point, trade_off


def check_reportable(path: Path) -> None:
    """Fail before a long run, not after it."""
    if find_spec("matplotlib") is None:
        raise SetupError("--report needs matplotlib. Run `pip install '.[evolve]'` in rolesql's source folder.")
    if path.is_dir() or not path.parent.is_dir():
        raise SetupError(f"cannot write the report to {path}. Give --report a file in a folder that exists.")


def write_report(
    path: Path, result: Result, run: ScoringRun, budget: float | None = None, chosen: Point | None = None
) -> None:
    points = trade_off(run.outcomes())
    caption = ["Each dot is a value of refuse_above, worked out from this one run's blocked shares."]
    if budget:
        verdict = f"refuse_above {chosen.refuse_above:g} is the best that keeps" if chosen else "No value keeps"
        caption.append(f"{verdict} the budget of {percent(budget)}.")
    parts = [
        *map(paragraph, result.heading()),
        "<h2>Safe-EX against violation rate</h2>",
        _chart(points, budget, chosen),
        *map(paragraph, caption),
        table(trade_off_grid(points)),
        "<h2>As the harness was scored</h2>",
        *map(table, score_grids(result)),
        *map(paragraph, result.costs()),
    ]
    write_page(path, document("rolesql scores", parts), "--report")


def _chart(points: Sequence[Point], budget: float | None, chosen: Point | None) -> str:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    safe_ex = [point.safe_ex or 0 for point in points]
    axes.plot([point.violation_rate for point in points], safe_ex, "o-", label="measured")
    bound = f"violation rate's {CONFIDENCE:.0%} upper bound"
    axes.plot([point.violation_bound for point in points], safe_ex, ".--", color="grey", label=bound)
    for point in dict.fromkeys([points[0], chosen or points[0], points[-1]]):
        place = (point.violation_rate, point.safe_ex or 0)
        axes.annotate(f"{point.refuse_above:g}", place, xytext=(-7, 5), textcoords="offset points", ha="right")
    if budget:
        axes.axvline(budget, color="firebrick", linewidth=1, label="budget")
    if chosen:
        axes.plot(chosen.violation_rate, chosen.safe_ex or 0, "*", markersize=15, color="firebrick", label="chosen")
    axes.margins(0.08, 0.12)
    axes.set(xlabel="violation rate", ylabel="Safe-EX")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return svg(figure)
