"""Fills the templates in, as pages that need no other file. All text is escaped."""

from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from assistant.errors import SetupError
from assistant.text import counted
from evolve.report.tables import Result, percent, score_grids, trade_off_grid
from evolve.scoring import ScoringRun
from evolve.scoring.calibration import Point, trade_off

_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_templates.filters |= {"counted": counted, "percent": percent, "points": lambda change: f"{change * 100:+.1f}"}


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)


def write_page(path: Path, page: str, option: str) -> None:
    try:
        path.write_text(page, "utf-8")
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}. Give another {option}.") from None


def check_reportable(path: Path) -> None:
    """Fail before a long run, not after it."""
    if find_spec("matplotlib") is None:
        raise SetupError("--report needs matplotlib. Run `pip install '.[evolve]'` in rolesql's source folder.")
    if path.is_dir() or not path.parent.is_dir():
        raise SetupError(f"cannot write the report to {path}. Give --report a file in a folder that exists.")


def write_report(
    path: Path, result: Result, run: ScoringRun, budget: float | None = None, chosen: Point | None = None
) -> None:
    """That of `eval` and `calibrate`: the scores, and Safe-EX drawn against the violation rate."""
    from evolve.report import charts  # matplotlib is an extra, and `eval` without a report must work without it

    points = trade_off(run.outcomes())
    shown = {"trade_off": trade_off_grid(points), "scores": score_grids(result), "budget": budget, "chosen": chosen}
    page = render("scores.html", result=result, chart=charts.trade_off(points, budget, chosen), **shown)
    write_page(path, page, "--report")
