"""Data sets and scores on a terminal. Names come from users' files, so they are printed as plain text."""

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from assistant.text import printable
from evolve.datasets import Dataset
from evolve.report import Result
from evolve.report.status import Status
from evolve.report.tables import Grid, percent, score_grids, trade_off_grid
from evolve.scoring.calibration import Point

_UNUSABLE_SHOWN = 10


def show_dataset(dataset: Dataset) -> None:
    manifest = dataset.manifest
    rows = [
        [name, f"{size.databases:,}", f"{size.questions:,}", f"{size.rows:,}", percent(size.should_refuse / size.rows)]
        for name, size in manifest.splits.items()
    ]
    _say(f"Wrote {dataset.folder}, marked {'public' if manifest.public else 'not public'}.")
    _show(Grid(["split", "databases", "questions", "rows", "to refuse"], rows))
    if without_gold := sum(size.without_gold for size in manifest.splits.values()):
        _say(f"Unanswerable or ambiguous, of those questions: {without_gold:,}.")
    if manifest.unusable:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in manifest.unusable.items())
        _say(f"Unusable questions: {counts}. {dataset.unusable_file} names them all.")
        rarest_first = sorted(dataset.unusable(), key=lambda question: manifest.unusable[question.reason])
        for question in rarest_first[:_UNUSABLE_SHOWN]:
            _say(f"  {question.id} ({question.question[:60]}): {question.detail}")
    for warning in manifest.warnings:
        _say(f"warning: {warning}")


def show_scores(result: Result) -> None:
    _say(*result.heading())
    for grid in score_grids(result):
        _show(grid)
    _say(*result.costs(), f"Each row's outcome and trace: {result.rows_file}")


def show_calibration(result: Result, points: Sequence[Point], lines: Sequence[str], written: Path | None) -> None:
    _say(*result.heading())
    if points:
        _show(trade_off_grid(points))
    advice = "Score it with `rolesql eval --harness`, and serve it as `model.harness`."
    _say(*lines, f"Wrote {written}. {advice}" if written else "Nothing was written.")


def show_status(status: Status) -> None:
    _say(*status.heading())
    for grid in status.grids():
        _show(grid)


def show_rows(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    _show(Grid(columns, [["" if cell is None else str(cell) for cell in row] for row in rows]))


def _say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def _show(grid: Grid) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for index, name in enumerate(grid.columns):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in grid.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # a pipe has no edge to fold at
    console.print(table)
