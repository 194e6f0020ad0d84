"""The report of `eval` and `calibrate`: the scores, and Safe-EX drawn against the violation rate."""

from importlib.util import find_spec
from pathlib import Path

from assistant.errors import SetupError
from evolve.report.markup import render, write_page
from evolve.report.result import Result
from evolve.report.tables import score_grids, trade_off_grid
from evolve.scoring import ScoringRun
from evolve.scoring.calibration import Point, trade_off


def check_reportable(path: Path) -> None:
    """Fail before a long run, not after it."""
    if find_spec("matplotlib") is None:
        raise SetupError("--report needs matplotlib. Run `pip install '.[evolve]'` in rolesql's source folder.")
    if path.is_dir() or not path.parent.is_dir():
        raise SetupError(f"cannot write the report to {path}. Give --report a file in a folder that exists.")


def write_report(
    path: Path, result: Result, run: ScoringRun, budget: float | None = None, chosen: Point | None = None
) -> None:
    from evolve.report import charts  # matplotlib is an extra, and `eval` without a report must work without it

    points = trade_off(run.outcomes())
    shown = {"trade_off": trade_off_grid(points), "scores": score_grids(result), "budget": budget, "chosen": chosen}
    page = render("scores.html", result=result, chart=charts.trade_off(points, budget, chosen), **shown)
    write_page(path, page, "--report")
