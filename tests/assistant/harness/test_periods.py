import re
from datetime import date

import pytest

from assistant.harness.periods import PERIOD, read_period

SATURDAY = date(2026, 1, 3)
PHRASES = {
    "2026-01-02": ["yesterday", "on 2 January 2026", "Jan 2nd, 2026", "2026-01-02", "어제", "2026년 1월 2일에"],
    "2025-09-04": ["on 2025/9/4", "2025/09/04"],
    "2025-12-01 to 2025-12-31": ["last month", "in December 2025", "for Dec 2025", "지난달", "2025년 12월"],
    "2025-10-01 to 2025-12-31": ["last quarter", "in Q4 2025", "2025-Q4", "2025년 4분기"],
    "2025-01-01 to 2025-12-31": ["last year", "in 2025", "during 2025", "작년", "2025년의"],
    "2025-12-22 to 2025-12-28": ["last week", "지난 주"],
    "2025-12-28 to 2026-01-03": ["in the last 7 days", "over the past 7 days", "최근 7일 동안", "since 2025-12-28"],
    "2026-01-01 to 2026-01-31": ["this month", "이번 달"],
    "2026-01-01 to 2026-01-03": ["year to date"],
    "2024-02-01 to 2024-02-29": ["February 2024"],
    "2023-01-01 to 2025-03-31": ["from 2023 to March 2025", "between 2023 and Q1 2025"],
    "None": [
        "in March",
        "before 2025",
        "the last month",
        "past year",
        "last 3 months",
        "01/02/2025",
        "2023.1.4",
        "FY2025",
        "over 2000",
    ],
}


@pytest.mark.parametrize(("days", "phrases"), PHRASES.items(), ids=list(PHRASES))
def test_a_phrase_is_read_in_one_way_or_not_at_all(days, phrases):
    for phrase in phrases:
        assert str(read_period(phrase, SATURDAY)) == days, phrase
        assert bool(re.fullmatch(PERIOD, phrase, re.IGNORECASE)) == (days != "None"), phrase


@pytest.mark.parametrize("phrase", ["2025-02-30", "2025년 13월", "from 2025 to 2024", "since next year"])
def test_days_that_do_not_exist_are_no_period(phrase):
    assert read_period(phrase, SATURDAY) is None
