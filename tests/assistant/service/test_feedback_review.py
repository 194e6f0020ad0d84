"""What admins are told of feedback is what callers then get."""

import asyncio
from datetime import UTC, datetime

from assistant.harness import toolbox
from tests.assistant.server.installation import NAMES, POLICY, POLICY_WITHOUT_NAMES, SALARIES

WHO = "Who works here?"
LAST_FIRST, IDS = f"{NAMES} DESC", "SELECT id FROM employees ORDER BY id"


async def send(served, sql=None, question=WHO, helpful=False, role="staff", **asking):
    asked = await served.client.ask(question, roles=[role], **asking)
    await served.client.send_feedback(asked.request_id, helpful=helpful, corrected_sql=sql)
    return (await served.json("feedback", "list"))[0]["id"]


async def answer(served, question=WHO, **asking):
    return (await served.client.ask(question, roles=["staff"], **asking)).query


async def effects(commands):
    listed = await commands.json("feedback", "list", "--status", "accepted")
    return {entry["id"]: (entry["in_force"], entry["effect"]) for entry in listed}


async def test_the_last_accepted_is_in_force_until_it_is_undone(site, served, local):
    older, newer = await send(served, IDS), await send(served, LAST_FIRST)
    said = await served("feedback", "accept", newer)
    assert said.index("Cy") < said.index("Ada") < said.index("Its SQL answers this question")
    await local("feedback", "accept", older)
    assert await answer(served) == IDS
    found = await effects(served)
    assert found == await effects(local)
    assert (found[older][0], found[newer][0]) == (True, False)
    assert found[newer][1] == f"It was replaced by feedback {older}. The question is answered by feedback {older}."
    assert (await served("feedback", "list", "--status", "all")).count("in force:") == 1

    await served("feedback", "pass", older)
    for _ in range(2):
        undone = await served.json("feedback", "undo", older)
        assert (undone["status"], undone["wording"], await answer(served)) == ("pending", [], LAST_FIRST)
    await local("feedback", "undo", newer)
    assert await answer(served) == NAMES
    assert len(site.audit(action="feedback.undo")) == 2


async def test_a_complaint_withdraws_only_the_sql_that_it_is_about_and_says_so(served):
    of_the_model, correction = await send(served), await send(served, IDS)
    await served("feedback", "accept", correction)
    said = await served("feedback", "accept", of_the_model)
    assert f"records that the answer was wrong. The question is answered by feedback {correction}." in said
    assert await answer(served) == IDS

    complaint = await send(served)
    said = await served("feedback", "accept", complaint)
    assert f"It withdraws the SQL of feedback {correction}. The question goes to the model." in said
    assert await answer(served) == NAMES
    assert f"withdrawn by feedback {complaint}" in (await effects(served))[correction][1]
    await served("feedback", "undo", complaint)
    assert await answer(served) == IDS


async def test_what_the_policy_has_since_refused_is_said_to_be_refused(site, served):
    accepted, waiting = await send(served, LAST_FIRST), await send(served, NAMES, "Who else?")
    await served("feedback", "accept", accepted)
    site.policy.write_text(POLICY_WITHOUT_NAMES)
    await served("policy", "apply")
    in_force, effect = (await effects(served))[accepted]
    assert not in_force
    assert effect.startswith("Its SQL is no longer allowed.") and effect.endswith("The question is now refused.")
    assert (await served.client.ask(WHO, roles=["staff"])).outcome == "denied"
    assert "refused for staff" in await served("feedback", "accept", waiting, status=2)

    site.policy.write_text(POLICY.replace("inherits: [staff]", "").replace("staff:", "crew:"))
    await served("policy", "apply", "--force")
    assert "cannot be checked now" in (await effects(served))[accepted][1]


async def test_a_refusal_that_is_rated_helpful_puts_no_draft_in_force(site, served):
    accepted = await served.json(
        "feedback", "accept", await send(served, question="What does each earn?", helpful=True)
    )
    assert (accepted["outcome"], accepted["query"], accepted["in_force"]) == ("denied", SALARIES, False)
    assert (
        accepted["effect"] == "It has no SQL, and only records that the reply helped. The question goes to the model."
    )
    site.policy.write_text(POLICY.replace("name, dept_id]", "name, salary]"))
    await served("policy", "apply")
    assert (await served.client.ask("What does each earn?", roles=["staff"])).verified is None


async def test_it_answers_the_question_however_it_is_typed(served):
    for question in (WHO, "What is it?"):  # the second has only common words
        assert (await served.json("feedback", "accept", await send(served, IDS, question)))["in_force"]
        for typed in (question[:-1], question.replace(" ", "  ", 1), question.upper()):
            assert await answer(served, typed) == IDS


async def test_it_claims_only_the_attributes_that_it_was_sent_with(served):
    sql = "SELECT id FROM employees WHERE name = 'Ada'"
    accepted = await served.json("feedback", "accept", await send(served, sql, attributes={"a": 1, "b": 2}))
    assert "for callers with these roles and attributes" in accepted["effect"]
    assert await answer(served, attributes={"b": 2, "a": 1}) == sql


async def test_sql_with_a_date_that_has_passed_is_not_said_to_answer(served):
    sql = "SELECT id FROM employees WHERE name = '2024-06-29'"
    sent = await send(served, sql, "Who came yesterday?", now=datetime(2024, 6, 30, tzinfo=UTC))
    accepted = await served.json("feedback", "accept", sent)
    assert (accepted["in_force"], await answer(served, "Who came yesterday?")) == (False, NAMES)
    assert "held only when it was asked" in accepted["effect"]


async def test_accepting_twice_is_no_failure_but_another_verdict_is(site, served, local):
    sent = await send(served, IDS)
    assert await served("feedback", "accept", sent) == await served("feedback", "accept", sent)
    assert len(site.audit(action="feedback.accept")) == 1
    for commands, *arguments in ((served, "reject"), (served, "accept", "--sql", NAMES), (local, "accept")):
        assert "already accepted by key:ops" in await commands("feedback", *arguments, sent, status=2)


async def test_joins_are_inferred_off_the_event_loop(served, monkeypatch):
    schema_for, loops = toolbox.schema_for, []

    def watched(*arguments):
        loops.append(asyncio._get_running_loop())
        return schema_for(*arguments)

    monkeypatch.setattr(toolbox, "schema_for", watched)
    await served("feedback", "accept", await send(served, IDS))
    assert len(loops) > 1 and not any(loops)
