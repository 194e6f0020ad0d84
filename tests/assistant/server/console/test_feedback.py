"""Feedback in the console."""

from playwright.async_api import expect

from assistant.identity.authenticator import new_key
from assistant.state import Revision, State
from tests.assistant.server.console.conftest import IDENTITY, serve
from tests.assistant.server.console.test_browser import press, sign_in
from tests.assistant.server.installation import NAMES, POLICY, eventually


async def test_the_reviewer_sees_the_turns_and_rewords_before_passing(site, served, page):
    asked = await served.app.ask("Since Ada has flu, who is left?", roles=["hr"], turns=[("Who is <b>ill</b>?", NAMES)])
    await served.app.send_feedback(asked.request_id, helpful=True)
    await sign_in(page, served, path="/feedback")
    await expect(page.locator("main")).to_contain_text("Who is <b>ill</b>?")
    await press(page, "Accept")
    await press(page, "Accepted", "link")
    await expect(page.locator("main")).to_contain_text("wording not passed")

    await page.get_by_label("Earlier question 1").fill("Who works here?")
    await page.get_by_label("The question").fill(" ")
    await press(page, "Pass wording")
    await expect(page.get_by_role("alert")).to_contain_text("A question is empty")
    await page.get_by_label("The question").fill("Who is left?")
    await press(page, "Pass wording")
    await expect(page.locator("main")).to_contain_text("wording passed by key:admin")
    with State(site.config.state) as state:
        assert state.feedback.get(1).wording == ["Who works here?", "Who is left?"]
    assert (await served.http("app").post("/feedback", data={"id": 1, "verdict": "pass", "wording": "x"})).is_error


async def test_once_the_policy_narrows_a_colleague_gets_no_value_from_feedback_that_they_cannot_see(site):
    key, digest = new_key()
    site.configure(identity={"keys": IDENTITY["keys"] | {"colleague": {"sha256": digest, "roles": ["staff"]}}})
    async with serve(site) as served, site.client(key) as colleague:
        asked = await served.app.ask("Who leads?", roles=["staff"])
        sql = "SELECT id FROM employees WHERE name = 'Ada'"
        await served.app.send_feedback(asked.request_id, helpful=False, corrected_sql=sql)
        with State(site.config.state) as state:
            state.feedback.review(1, "admin", accept=True)
            assert (await colleague.ask("Who leads?")).query == sql
            narrowed = POLICY.replace("[id, name, dept_id]", "{columns: [id, name], rows: dept_id = 2}")
            revision = state.revisions.add(Revision("company", 2, narrowed, "admin")).number

        async def is_enforced():
            return (await colleague.check(NAMES)).policy_revision == revision

        await eventually(is_enforced)
        assert (await colleague.ask("Who leads?")).query == NAMES
        assert "Ada" not in repr(site.model.requests)
