"""The console in real Chromium."""

import html
import json

from playwright.async_api import expect

from assistant.checkpoint import Checkpoint
from assistant.harness import Harness
from assistant.harness.release import Release
from assistant.state import Report, State
from tests.assistant.server.console.conftest import TOKENS, serve
from tests.assistant.server.installation import NAMES, POLICY, POLICY_WITHOUT_NAMES

REPORT = "<h1>Scores by round</h1><script>document.querySelector('h1').remove()</script>"


async def sign_in(page, served, who="admin", path="/roles"):
    await page.goto(served.web.url + path)
    await page.get_by_label("API key").fill(TOKENS[who])
    await press(page, "Sign in")


async def press(page, name, role="button"):
    async with page.expect_navigation():
        await page.get_by_role(role, name=name).click()


async def test_an_admins_day(site, served, page):
    app, in_store = served.app, State(site.config.state)
    served.stack.enter_context(in_store)
    asked = await app.ask("Who works here?", roles=["staff"])
    await app.send_feedback(asked.request_id, helpful=False, comment="Last first, please")
    await sign_in(page, served)

    # Revoke a column, read the impact, and save.
    await page.get_by_label("staff reads employees.name").uncheck()
    await press(page, "Review changes")
    await expect(page.locator("#rights")).to_contain_text("staff loses employees.name")
    await expect(page.locator("#queries")).to_contain_text("allowed → denied employees.name Who works here?")
    assert (await app.check(NAMES, roles=["staff"])).ok
    await page.get_by_label("Why").fill("Names are private")
    await press(page, "Save as revision 2")
    await expect(page.get_by_label("staff reads employees.name")).not_to_be_checked()
    assert in_store.revisions.latest("company").text == POLICY_WITHOUT_NAMES

    # A gRPC call is refused, and the audit shows it.
    assert (await app.check(NAMES, roles=["staff"])).withheld == ["employees.name"]
    await press(page, "Audit", "link")
    await expect(page.locator("#refused")).to_contain_text("employees.name")

    # Roll back.
    await page.goto(f"{served.web.url}/roles/history")
    await expect(page.get_by_role("row", name="Names are private")).to_contain_text("key:admin")
    await press(page, "Roll back to revision 1", "link")
    await expect(page.locator("#rights")).to_contain_text("staff gains employees.name")
    await press(page, "Roll back")
    assert (await app.check(NAMES, roles=["staff"])).policy_revision == 3
    assert in_store.revisions.latest("company").text == POLICY

    # Correct an answer.
    await press(page, "Feedback", "link")
    await page.get_by_label("The right SQL").fill(f"{NAMES} DESC")
    await press(page, "Accept")
    await expect(page.locator("main")).to_contain_text("Its SQL answers this question")
    assert (await app.ask("Who works here?", roles=["staff"], execute=True)).rows == [("Cy",), ("Bo",), ("Ada",)]

    # Read evolution's report, approve its release, and take that back.
    offered = Release(Harness.load("compact"), Checkpoint(site.config.model.name))
    in_store.releases.add("company", offered, "evolve", comment="Passed the gate", approved=False)
    in_store.reports.save(Report("company", "night-1", "One promotion.", offered.id), REPORT)
    await press(page, "Releases", "link")
    await expect(page.frame_locator("iframe").get_by_role("heading")).to_have_text("Scores by round")
    await press(page, "Approve and serve")
    assert (await app.ask("Who works here?", roles=["staff"])).release == offered.id
    await press(page, f"Roll back to {asked.release}")
    assert (await app.ask("Who works here?", roles=["staff"])).release == asked.release


async def test_the_keyboard_alone_finds_and_revokes_a_column(site, served, page):
    async def keys(*names):
        for name in names:
            await page.keyboard.press(name)

    async def enter():
        async with page.expect_navigation():
            await keys("Enter")

    async def tab_to(name):
        target = page.get_by_label(name).or_(page.get_by_role("button", name=name)).or_(page.get_by_title(name))
        for _ in range(20):
            await keys("Tab")
            if await target.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab does not reach {name}")

    await page.goto(served.web.one_time_link(TOKENS["admin"]))
    await page.get_by_role("link", name="Roles", exact=True).focus()
    await enter()
    await keys("/", *"employees")
    await enter()
    await tab_to("Edit the grant of staff on employees")
    await keys("End", "ArrowDown", "ArrowDown", "ArrowLeft", "Home", "Space")
    await expect(page.get_by_role("status")).to_have_text("1 unsaved change")
    await keys("Tab", "Tab")  # the whole grid is one stop
    await enter()
    await tab_to("Save as revision 2")
    await enter()
    assert (await served.app.check(NAMES, roles=["staff"])).withheld == ["employees.name"]


async def test_names_and_questions_show_as_text_on_a_wide_and_a_narrow_screen(site, page):
    odd = "<img src=x id=\"made\"> '영업' &amp; </textarea>"
    name = '"' + odd.replace('"', '""') + '"'
    site.alter(f"CREATE TABLE {name} ({name} TEXT, other TEXT); INSERT INTO {name} VALUES ('<img id=made>', '');")
    site.policy.write_text(f"{POLICY}  {json.dumps(odd, ensure_ascii=False)}:  # {odd}\n    inherits: [staff]\n")

    async def shows(text=odd):
        await expect(page.locator("main")).to_contain_text(text)
        assert await page.locator("#made").count() == 0
        assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url

    async with serve(site) as served:
        asked = await served.app.ask(f"{odd}\u202e", roles=["staff"])
        await served.app.send_feedback(asked.request_id, helpful=True, comment=odd)
        await sign_in(page, served, "boss")
        await shows()
        await page.set_viewport_size({"width": 360, "height": 740})
        await shows()
        for role in (odd, "hr"):
            await page.get_by_label(f"{role} reads {odd}.{odd}").check()
        await press(page, "Review changes")
        await shows(f"{odd} gains {odd}: {odd}")
        await page.get_by_label("Why").fill(odd)
        await press(page, "Save as")
        await page.get_by_title(f"Edit the grant of {odd} on {odd}").click()
        await shows(f"{odd} on {odd}")
        for path in ("/roles/history", "/audit", "/feedback"):
            await page.goto(served.web.url + path)
            await shows(odd if "history" in path else f"{odd}\\u202e")

        await page.goto(f"{served.web.url}/roles/yaml")
        await press(page, "Review changes")
        await shows("nothing to save")

        await page.goto(f"{served.web.url}/try")
        await page.get_by_text("SQL", exact=True).click()
        await page.get_by_label("The question or").fill(f"SELECT\n  {name} FROM {name}")
        for side, role in (("a", "hr"), ("b", "staff")):
            await page.locator(f"[name='{side}.role']").select_option(label=role)
        await press(page, "Run")
        await shows("<img id=made>")
        await expect(page.locator("mark").first).to_have_text(name)

        # Another site's form, sent by the same signed-in browser.
        fields = f"<input name=base value=2><textarea name=text>{html.escape(POLICY)}</textarea><button>Win</button>"
        await page.goto("about:blank")
        await page.set_content(f'<form method=post action="{served.web.url}/roles/save">{fields}</form>')
        await press(page, "Win")
        await shows("did not come from the console")
