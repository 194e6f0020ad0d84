from datetime import UTC, datetime

import pytest

from assistant.harness.dates import validity_period

WRITTEN = datetime(2026, 3, 14, 10, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("question", "condition", "as_feedback", "as_note"),
    [
        ("Hired from 2020 until today?", "hired BETWEEN '2020-01-01' AND '2026-03-14'", "day", "day"),
        ("Hired from 2026 until today?", "hired BETWEEN '2026-01-01' AND '2026-03-14'", "day", "day"),
        ("2020년부터 오늘까지 입사자", "hired BETWEEN '2020-01-01' AND '2026-03-14'", "day", "day"),
        ("Anställda från 2026 till igår", "hired BETWEEN '2026-01-01' AND '2026-03-13'", "day", "lasting"),
        ("Hired from 2020 until today?", "hired BETWEEN '2020-01-01' AND CURRENT_DATE", "lasting", "lasting"),
        ("Hired from March 5, 2021 until now?", "hired >= '2021-03-05'", "lasting", "lasting"),
        ("Last name of those hired in 2020", "hired >= '2020-01-01' AND hired < '2021-01-01'", "lasting", "lasting"),
        ("Hired in Q2 2025", "hired BETWEEN '2025-04-01' AND '2025-06-30 23:59:59'", "lasting", "lasting"),
        ("Hired after Easter 2024", "hired > '2024-03-31'", "lasting", "lasting"),
        ("Hired in March", "hired LIKE '2026-03%'", "day", "lasting"),
        ("Hired this year", "EXTRACT(YEAR FROM hired) = 2026", "day", "day"),
        ("Hired this year", "to_char(hired, 'YYYY') = '2026'", "day", "day"),
        ("Hired this year", "cohort = 2026", "day", "day"),
        ("Hired in 2025 or last year", "EXTRACT(YEAR FROM hired) IN (2025, 2024)", "day", "day"),
        ("Hired this month", "EXTRACT(MONTH FROM hired) = 3", "day", "day"),
        ("Hired yesterday", "date_key = 20260313", "day", "day"),
        ("Hired yesterday", "hired = make_date(2026, 3, 13)", "day", "day"),
        ("Hired yesterday", "hired = '03/13/2026'", "day", "day"),
        ("Who is older than 40?", "born < '1986-03-14'", "day", "day"),
        ("Who is over 40?", "2026 - birth_year > 40", "day", "lasting"),
        ("Who is an adult?", "2026 - born >= 18", "day", "lasting"),
        ("Hired from 2020 until now", "cohort BETWEEN 2020 AND 2026", "day", "day"),
        ("Orders in the last hour", "placed > '2026-03-14 09:30:00'", "moment", "moment"),
        ("Orders in the last hour", "created_at > 1773480601", "moment", "moment"),
        ("Large orders", "amount > 2020", "lasting", "lasting"),
        ("Large orders today", "amount > 2026 AND placed = CURRENT_DATE", "lasting", "lasting"),
        ("Busy shops", "orders_per_day > 2020 AND code = 'INV-2020'", "lasting", "lasting"),
        ("Current contracts", "ends = '9999-12-31'", "lasting", "lasting"),
    ],
)
def test_how_long_a_query_answers_its_question(question, condition, as_feedback, as_note):
    asked = question, f"SELECT id FROM t WHERE {condition}", "postgres"
    assert (validity_period(*asked, WRITTEN), validity_period(*asked)) == (as_feedback, as_note)


@pytest.mark.parametrize(("question", "lasts"), [("from 2026 until today", "day"), ("in 2026", "lasting")])
def test_on_the_years_last_day_the_words_decide(question, lasts):
    sql = "SELECT id FROM t WHERE hired BETWEEN '2026-01-01' AND '2026-12-31'"
    assert validity_period(question, sql, "sqlite", WRITTEN.replace(month=12, day=31)) == lasts
