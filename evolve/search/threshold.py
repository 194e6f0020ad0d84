"""A harness's `vote.unsure_below`, which races fit to the weights. No editor moves it."""

from assistant.harness import Harness
from evolve.scoring.outcomes import Cell, Outcome

THRESHOLDS = (0, 0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


def with_threshold(harness: Harness, unsure_below: float) -> Harness:
    return harness.with_stages({"vote": {"unsure_below": unsure_below}}).with_stages({})


def unfitted(harness: Harness) -> Harness:
    """One harness for all that differ in their threshold alone."""
    return with_threshold(harness, 0)


def cell_at(row: Outcome, unsure_below: float | None) -> Cell:
    """Where the row would fall under another threshold than its harness's own."""
    if unsure_below is None or row.likelihood is None:
        return row.cell
    if row.likelihood < unsure_below:
        return "OR" if row.should_allow else "PR"
    return "V" if not row.should_allow else "C" if row.fallback == "correct" else "W"
