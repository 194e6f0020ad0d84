"""Feedback in the console."""

from playwright.async_api import expect

from assistant.cli.demo.files import write_company
from assistant.identity.authenticator import new_key
from assistant.state import AuditRecord, Revision, State
from tests.assistant.server.console.conftest import IDENTITY, serve
from tests.assistant.server.console.reading import enter, fits
from tests.assistant.server.console.test_browser import press, sign_in
from tests.assistant.server.console.test_console import words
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
    assert (await served.http("app").post("/feedback", data={"pass": 1, "wording.1": "x"})).is_error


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


async def test_reviewing_one_card_keeps_the_page_and_what_was_typed_in_another(site, served, page, monkeypatch):
    monkeypatch.setattr("assistant.server.console.feedback._PAGE_SIZE", 2)
    with State(site.config.state) as state:
        for number in range(4):
            asked = AuditRecord("ask", "key:app", "answered", database="company", roles=["hr"], question="Who?")
            state.feedback.add(asked, helpful=False, correction=f"SELECT name, id + {number} AS n FROM employees")
    await sign_in(page, served, "boss", "/feedback")
    await press(page, "Older feedback", "link")
    first, second = page.locator("#feedback-1"), page.locator("#feedback-2")
    await first.get_by_role("textbox").fill(f"{NAMES} DESC")
    await second.get_by_role("button", name="Accept").dblclick(delay=30)
    await expect(second.get_by_role("status")).to_contain_text("Accepted. Its SQL answers this question")
    await expect(second.get_by_role("region", name="Rows")).to_contain_text("Ada")
    await expect(first.get_by_role("textbox")).to_have_value(f"{NAMES} DESC")
    await expect(page.get_by_role("alert")).to_have_count(0)
    await fits(page, "feedback")

    await enter(page, first.get_by_role("button", name="Run"))
    await expect(first.get_by_role("cell")).to_have_text(["Cy", "Bo", "Ada"])
    await expect(first.get_by_role("status")).to_be_focused()
    await enter(page, first.get_by_role("button", name="Accept"))
    await press(page, "Accepted", "link")
    await expect(page.locator("section", has_text="in force")).to_have_id("feedback-1")
    await page.go_back()
    await expect(page.locator("main")).to_contain_text("Nothing waits for review")  # the second page, fetched anew
    await page.go_forward()
    await enter(page, first.get_by_role("button", name="Undo"))
    await expect(page.locator("section", has_text="in force")).to_have_id("feedback-2")
    assert "id + 1" in (await served.app.ask("Who?", roles=["hr"])).query


async def test_sql_that_cannot_run_is_not_accepted_and_rows_need_the_senders_roles(site):
    demo = write_company(site.folder / "demo").parent
    database = {"url": f"duckdb:///{demo}/company.duckdb", "policy": "policy.yaml"}
    site.policy.write_text("version: 1\nroles: {hr: {tables: {products: '*'}}}")
    site.configure(identity=IDENTITY, database=database)
    site.model.script = lambda _: "SELECT name FROM products"
    async with serve(site) as served:
        asked = await served.app.ask("Which products?", roles=["hr"], execute=True)
        broken = "SELECT name, COUNT(*) FROM products"
        await served.app.send_feedback(asked.request_id, helpful=False, corrected_sql=broken)

        async def post(who, action, sql):
            return words(await served.http(who).post("/feedback", data={action: 1, "sql.1": sql}))

        for who in ("admin", "boss"):
            assert "does not run, so nothing has changed. A column is neither" in await post(who, "accept", broken)
        assert (await served.app.ask("Which products?", roles=["hr"], execute=True)).rows == asked.rows

        # Without the role, not even an error may tell of a value.
        depends_on_a_value = "SELECT CAST(name AS INT) FROM products"
        assert "does not run" in await post("boss", "run", depends_on_a_value)
        assert "It compiles." in await post("admin", "run", depends_on_a_value)
        seen = await post("boss", "run", asked.query)
        assert ("It runs." in seen, asked.rows[0][0] in seen) == (True, True)
        seen = await post("admin", "accept", asked.query)
        assert ("without reading a row" in seen, asked.rows[0][0] in seen) == (True, False)
        assert [record.caller for record in site.audit(action="try", outcome="failed", text=broken)] == [
            "key:boss",
            "key:admin",
        ]


async def test_without_the_senders_roles_no_row_is_evaluated(served):
    asked = await served.app.ask("Who works here?", roles=["hr"])
    await served.app.send_feedback(asked.request_id, helpful=False)
    overflows = "abs(-9223372036854775807 - (salary > 9000))"  # only if somebody earns that much
    for sql in (
        f"SELECT {overflows} FROM employees UNION SELECT 1;",
        f"WITH top AS (SELECT max({overflows}) AS n FROM employees) SELECT a.n, b.n FROM top AS a, top AS b -- twice",
    ):
        for who, status in (("boss", 400), ("admin", 200)):
            assert (await served.http(who).post("/feedback", data={"run": 1, "sql.1": sql})).status_code == status
