"""The reports of evolution runs."""

from datetime import UTC, datetime, timedelta

import pytest

from assistant.errors import NotFound
from assistant.state import Report, reports


def test_a_resumed_run_replaces_its_report_and_only_the_newest_are_kept(state, monkeypatch):
    monkeypatch.setattr(reports, "KEPT", 2)
    start = datetime(2026, 1, 1, tzinfo=UTC)
    state.reports.save(Report("other", "a", "Another database's", time=start), "<p>other")
    for day, run in enumerate("abcb"):
        state.reports.save(Report("company", run, f"Day {day}", time=start + timedelta(day)), f"<p>보고서 {day}")

    assert [(report.run, report.summary) for report in state.reports.of("company")] == [("b", "Day 3"), ("c", "Day 2")]
    assert state.reports.html("company", "b") == "<p>보고서 3"
    assert state.reports.html("other", "a") == "<p>other"
    with pytest.raises(NotFound, match="no report of the run 'a'"):
        state.reports.html("company", "a")
