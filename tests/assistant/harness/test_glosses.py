from datetime import date

import pytest

from assistant.harness import Notes
from assistant.harness.retrieval.glosses import period_glosses


@pytest.mark.parametrize(
    ("question", "bounds"),
    [
        ("Orders last month", [("2026-02-01", "2026-03-01")]),
        ("Q4 2025 against March 2024", [("2025-10-01", "2026-01-01"), ("2024-03-01", "2024-04-01")]),
        ("지난달 주문은?", [("2026-02-01", "2026-03-01")]),
        ("Orders of the last 2 weeks", [("2026-03-17", "2026-04-01")]),
        ("Hired in the past three years", [("2023-03-31", "2026-04-01")]),
        ("Hired in the last 4 months", [("2025-12-01", "2026-04-01")]),  # November has no 31st
        ("Totals between 1900 and 2000, in 2024", []),
        ("Order INV-2024-03-01-B, for Todays Paper", []),
        ("On 2025-02-30", []),
        ("Paid on 2025/9/4", [("2025-09-04", "2025-09-05")]),
        ("Order INV/2024/03/12 or 2024/03/12/7, of version 2023.1.4", []),
    ],
)
def test_a_period_is_given_its_bounds(question, bounds):
    glosses = period_glosses(question, date(2026, 3, 31))
    assert [meaning for _, meaning in glosses] == [f">= '{start}' AND < '{end}'" for start, end in bounds]


async def test_the_prompt_gets_periods_and_the_descriptions_that_explain_a_word(company):
    descriptions = {
        "orders.total": "Turnover, with tax",
        "orders.code": "The code of the order",
        "employees.title": "Turnover of staff is in layoffs",
    }
    stages = {"link": {"periods": True, "descriptions": 2}, "draft": {"schema_format": "compact"}}
    await company.ask("Turnover by order yesterday", "SELECT 1", stages=stages, notes=Notes(descriptions=descriptions))
    assert "orders.total: Turnover, with tax\nyesterday: >= '2026-03-13' AND < '2026-03-14'" in company.prompt
    assert "The code" not in company.prompt and "layoffs" not in company.prompt
