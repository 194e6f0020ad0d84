"""Accepted feedback, from the caller's call to the admin's commands and back."""

from datetime import UTC, datetime, timedelta

from tests.assistant.server.installation import NAMES

SEOUL = [("List employees in Seoul", "SELECT name FROM employees WHERE dept_id = 2")]
AVERAGE = "What is the average salary?"
SEOULS_AVERAGE = "SELECT avg(salary) FROM employees WHERE dept_id = 2"


async def accept(served, question, sql, **asking):
    asked = await served.client.ask(question, roles=["hr"], **asking)
    await served.client.send_feedback(asked.request_id, helpful=False, corrected_sql=sql)
    [pending] = await served.json("feedback", "list")
    return await served.json("feedback", "accept", pending["id"])


async def is_verified(served, question, **asking):
    reply = await served.client.ask(question, roles=["hr"], **asking)
    assert (reply.query == NAMES) == (reply.verified is None)
    return reply.verified is not None


async def test_a_follow_ups_sql_answers_only_the_same_conversation(site, served):
    accepted = await accept(served, AVERAGE, SEOULS_AVERAGE, turns=SEOUL)
    assert (
        accepted["turns"]
        == [{"question": SEOUL[0][0], "query": SEOUL[0][1]}]
        == site.audit(action="ask")[0].detail["turns"]
    )
    listed = await served("feedback", "list", "--status", "accepted")
    assert all(part in listed for part in SEOUL[0])

    others = [], [("List employees in Lisbon", SEOUL[0][1])], [(SEOUL[0][0], NAMES)], SEOUL * 2
    assert await is_verified(served, AVERAGE, turns=SEOUL)
    assert not any([await is_verified(served, AVERAGE, turns=turns) for turns in others])
    assert "avg(" not in repr(site.model.requests).lower()


async def test_a_fixed_date_for_today_answers_on_the_askers_own_day_alone(served):
    question, now = "Who was hired from 2020 until today?", datetime(2024, 6, 30, 16, tzinfo=UTC)  # 1 July in Seoul
    sql = "SELECT id FROM employees WHERE name BETWEEN '2020-01-01' AND '2024-07-01'"
    assert (await accept(served, question, sql, now=now, time_zone="Asia/Seoul"))["now"] == "2024-07-01T01:00:00+09:00"
    for hours, zone, expected in [
        (20, "Asia/Seoul", True),
        (-2, "Asia/Seoul", False),
        (183 * 24, "Asia/Seoul", False),
        (0, "UTC", False),
    ]:
        assert await is_verified(served, question, now=now + timedelta(hours=hours), time_zone=zone) == expected
    assert not await is_verified(served, question, time_zone="Asia/Seoul")

    await accept(served, "Who earns well?", "SELECT id FROM employees WHERE salary > 2020", now=now)
    assert await is_verified(served, "Who earns well?")


async def test_wording_is_passed_apart_from_accepting_and_can_be_changed(site, served, local):
    accepted = await accept(served, "Since Ada has flu, what is the average?", SEOULS_AVERAGE, turns=SEOUL)
    assert (accepted["wording"], accepted["passed_by"]) == ([], "")
    passed = await served.json("feedback", "pass", 1, "--question", AVERAGE)
    assert (passed["wording"], passed["passed_by"]) == ([SEOUL[0][0], AVERAGE], "key:ops")
    assert site.audit(action="feedback.pass")[0].detail["wording"] == passed["wording"]
    assert (await local.json("feedback", "pass", 1, "--earlier", "List them"))["wording"] == ["List them", AVERAGE]
    assert await is_verified(served, accepted["question"], turns=SEOUL)

    assert "has 1 earlier turn" in await served("feedback", "pass", 1, "--earlier", "a", "--earlier", "b", status=2)
    assert "Reword it" in await served("feedback", "pass", 1, "--question", " ", status=2)
    asked = await served.client.ask("Who?", roles=["hr"])
    await served.client.send_feedback(asked.request_id, helpful=True)
    assert "is pending" in await served("feedback", "pass", 2, status=2)
