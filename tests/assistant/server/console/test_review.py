"""The Review page, by keyboard in real Chromium, and its forms as a stale or odd client sends them."""

import json
from dataclasses import replace

from playwright.async_api import expect

from assistant.state import State
from assistant.state.proposals import NoteProposal
from assistant.state.review import ReviewAnswer
from tests.assistant.server.console.reading import enter, fits
from tests.assistant.server.console.test_browser import sign_in
from tests.assistant.server.installation import NAMES, SALARIES
from tests.assistant.state.test_review import question

MARKUP = "<img src=x onerror=alert(1)> Who works here?"


async def key(page, name):
    async with page.expect_navigation():
        await page.keyboard.press(name)
    await page.wait_for_function("document.activeElement !== document.body")


def stored(site):
    with State(site.config.state) as state:
        return {found.question: found for found in state.review.of("company")}


def offer(site, text, *marks, **more):
    with State(site.config.state) as state:
        state.review.offer(made := question(text, *marks, database="company", **{"roles": ("hr",)} | more))
    return made


async def test_an_admin_reviews_by_single_keys(site, served, page):
    await served.app.ask("What does each earn?", roles=["staff"])  # refused, and so not offered
    for text in (MARKUP, MARKUP.upper()):
        await served.app.ask(text, roles=["staff"])
    offer(site, "Count the staff", source="generated", answers=["SELECT count(*) FROM employees"])
    offer(site, "Who is paid what?", answers=[NAMES, "", SALARIES])
    await sign_in(page, served, "boss", "/review")
    shown, rows = page.locator("#question"), page.get_by_role("region", name="Rows of the answer")

    # Where releases disagree comes first, and a wrong answer is followed by the other.
    await expect(shown).to_have_text("Who is paid what?")
    await expect(page.locator("#progress")).to_contain_text("A verdict needs 60 more questions.")
    await expect(page.locator("#answer")).to_be_focused()
    await key(page, "w")
    await expect(rows).to_contain_text("9100")
    await expect(page.locator("#meaning")).to_contain_text("salary")
    await fits(page, "review")
    await key(page, "r")

    # A caller's question, once. Letters that are typed into the SQL press nothing, and unseen SQL is not saved.
    await expect(shown).to_have_text(MARKUP.upper())
    await page.keyboard.press("c")
    await page.keyboard.press("Control+a")
    await page.keyboard.type("select salary from employees")
    await key(page, "Control+Enter")
    await expect(page.locator("#meaning")).to_contain_text("It is refused for staff.")
    await expect(page.get_by_role("button", name="Right")).to_be_disabled()
    await page.get_by_label("Its SQL").fill(f"{NAMES} DESC")
    await key(page, "Control+Enter")
    await page.get_by_label("Its SQL").fill("SELECT name\nFROM employees")
    await page.keyboard.press("Escape")
    await key(page, "r")
    await expect(page.get_by_role("alert")).to_contain_text("nothing was saved")
    await key(page, "r")

    await expect(shown).to_have_text("Count the staff")
    await key(page, "s")
    await key(page, "u")
    await expect(shown).to_have_text("Count the staff")
    await key(page, "r")
    await page.keyboard.press("t")
    await page.keyboard.type("What is the weather?")
    await key(page, "Enter")
    await expect(shown).to_have_text("What is the weather?")
    await key(page, "n")

    await expect(page.locator("#progress")).to_contain_text("A verdict needs 56 more questions.")
    assert {text: (found.source, found.verdict, found.marks[-1].sql) for text, found in stored(site).items()} == {
        "Who is paid what?": ("audit", "right", SALARIES),
        MARKUP.upper(): ("audit", "corrected", "SELECT name FROM employees"),
        "Count the staff": ("generated", "right", "SELECT count(*) FROM employees"),
        "What is the weather?": ("typed", "unanswerable", ""),
    }
    assert [len(site.audit(action=action, outcome="done")) for action in ("review.mark", "review.undo")] == [6, 1]

    # No answer is served or recalled from a review.
    assert (await served.app.ask("Who is paid what?", roles=["hr"])).query == NAMES
    assert SALARIES not in repr(site.model.requests[-1].messages)


async def test_an_admin_without_the_askers_roles_gets_no_rows_and_no_stored_value(site, served):
    offer(site, "Is it a stored value?", source="generated")
    await served.app.ask("What does each earn?", roles=["hr"])
    admin, boss, generated = served.http("admin"), served.http("boss"), {"question": stored(site).popitem()[1].id}
    html = (await admin.get("/review", params=generated)).text
    assert "What does each earn?" in html and "no rows were read" in html and "sees 1 generated question" in html
    assert "9100" not in html and "a stored value" not in html
    assert "a stored value" in (await boss.get("/review", params=generated)).text
    tried = [(record.caller, record.detail["execute"]) for record in site.audit(action="try")]
    assert tried == [("key:boss", True), ("key:admin", False)]
    assert (await admin.post("/review", data={"do": "ask", "role": '"hr"', "text": "Who?"})).status_code == 403


async def test_a_mark_is_saved_only_on_the_answer_that_was_shown(site, served):
    made, http = offer(site, "Who?", answers=[NAMES, SALARIES]), served.http("boss")
    form = {"question": made.id, "answer": json.dumps(NAMES), "shown": json.dumps(NAMES), "sql": NAMES}
    statuses = [(await http.post("/review", data=form | {"do": do})).status_code for do in ("wrong", "wrong", "what")]
    assert (statuses, len(stored(site)["Who?"].marks)) == ([303, 409, 400], 1)

    undo = {"do": "undo", "question": made.id, "version": 2}
    assert (await served.http("admin").post("/review", data=undo)).status_code == 409
    assert [(await http.post("/review", data=undo)).status_code for _ in range(2)] == [303, 409]

    with State(site.config.state) as state:
        state.review.offer(replace(stored(site)["Who?"], answers=(ReviewAnswer(""),)))
    nothing = {"do": "right", "question": made.id, "answer": '""', "shown": '""'}
    assert "no answer to mark right" in (await http.post("/review", data=nothing)).text
    refused = {"do": "ask", "role": '"staff"', "text": "What does each earn?"}
    assert "no answer to judge" in (await http.post("/review", data=refused)).text


async def test_a_question_that_accepted_feedback_answers_is_not_offered(served):
    asked = await served.app.ask("Who works here?", roles=["staff"])
    await served.app.send_feedback(asked.request_id, helpful=True)
    http = served.http("boss")
    assert "Who works here?" in (await http.get("/review")).text
    await http.post("/feedback", data={"accept": 1, "sql.1": NAMES})
    assert "No answer waits" in (await http.get("/review")).text


async def test_a_proposal_reaches_the_model_only_while_it_is_accepted(site, served, page):
    async def prompt():
        await served.app.ask("Who is in the crew?", roles=["staff"])
        return repr(site.model.requests[-1].messages)

    proposed = [NoteProposal("glossary", "crew", "<b>all</b> employees", "Seen in 3 failures")]
    with State(site.config.state) as state:
        state.proposals.add("company", [*proposed, NoteProposal("description", "employees", "Made-up words")])
    assert "</b> employees" not in await prompt()
    await sign_in(page, served, path="/review/notes")
    await enter(page, page.get_by_role("form", name="employees").get_by_role("button", name="Reject"))
    await fits(page, "proposals")
    await enter(page, page.get_by_role("button", name="Accept"))
    assert "crew: <b>all</b> employees" in await prompt() and "Made-up" not in await prompt()
    await enter(page, page.get_by_role("button", name="Undo crew"))
    assert "</b> employees" not in await prompt()
