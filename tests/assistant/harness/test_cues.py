import pytest

from assistant.harness import Notes, Turn
from assistant.harness.prompting.cues import needs_today, speaks_of_asker

NAMES = "SELECT name FROM employees"
PERSONAL = """Show me my orders|What did I sell?|Which tickets are assigned to me?|how many did i close|Who is mine?
|내 주문을 보여줘|제가 담당하는 고객은?|나의 실적|우리 팀 인원은?|私の注文|我的订单
|¿Cuáles son mis pedidos?|Meine Kunden
|Quelles sont mes commandes ?|Покажи мои заказы"""
IMPERSONAL = """What is the email address of Acme?|Show me the orders|I want a list of customers|Can I see the stock?
|I'd like the totals|How many customers do we have?|국내 제품 목록|주문 내역을 보여줘
|我们有多少客户|Zeig mir alle Kunden
|Customers in MA, ME or MI|Who has type I diabetes or was in Phase I?"""
DATED = """Sales last month|Orders in March|Who is older than 40?|Average age of staff|Contracts that expire soon
|Orders since Monday|Revenue in Q2|지난달 매출|3월 주문|今年の売上|Ventas del mes pasado|Unpaid for more than 30 days"""
UNDATED = """How many orders are there in each status?|Orders in March 2024|Who has the most holiday?|Revenue by month
|Who came to the "March Meeting"?|2024년 3월 주문|May I see the products in 2020?"""


def split(questions):
    return [question.strip() for question in questions.split("|")]


@pytest.mark.parametrize(
    ("cue", "needed", "unneeded"),
    [(speaks_of_asker, PERSONAL, IMPERSONAL), (needs_today, DATED, UNDATED)],
    ids=["asker", "today"],
)
def test_only_some_questions_need_a_line(cue, needed, unneeded):
    assert [question for question in split(needed) if not cue(question)] == []
    assert list(filter(cue, split(unneeded))) == []


async def test_the_default_harness_leaves_out_lines_that_the_question_does_not_need(company):
    await company.ask("Who works here?", NAMES)
    assert company.model.requests[0].messages[-1].content == "Who works here?"
    await company.ask("Who works here?", NAMES, stages={"draft": {"today": True, "attributes": True}})
    assert "Today is" in company.prompt
    assert ":dept" in company.prompt


async def test_an_earlier_turn_or_a_glossary_entry_can_need_them(company):
    notes = Notes(glossary={"newcomer": "hired in the last 90 days"})
    await company.ask("Only the newcomers", NAMES, notes=notes, turns=(Turn("Who is in my team?", NAMES),))
    assert "Today is" in company.prompt
    assert ":dept" in company.prompt
