"""No edit of the policy is lost, and its review says what it does. In real Chromium."""

from playwright.async_api import expect

from tests.assistant.server.console.conftest import TOKENS
from tests.assistant.server.console.reading import fits
from tests.assistant.server.console.test_browser import press, sign_in
from tests.assistant.server.console.test_console import policy, words
from tests.assistant.server.installation import POLICY, POLICY_WITHOUT_NAMES
from tests.assistant.service.conftest import Commands

NAME, EMAIL = "staff reads employees.name", "staff reads employees.email"
SEARCH = "/roles?q=employees&roles=staff&at=1"


async def test_ticks_outlast_back_and_the_way_back_and_a_save_keeps_the_search(site, served, page):
    await sign_in(page, served, path=SEARCH)
    await page.get_by_label(NAME).uncheck()
    await press(page, "Review changes")
    await page.go_back()
    await expect(page.get_by_label(NAME)).not_to_be_checked()
    await expect(page.get_by_role("status")).to_have_text("1 unsaved change")
    await press(page, "Review changes")

    await press(page, "Back to the grid", "link")
    await fits(page, "roles")
    await expect(page.get_by_label(NAME)).not_to_be_checked()
    await page.get_by_label(EMAIL).check()
    await press(page, "Review changes")
    await page.reload()
    await expect(page.locator("#rights")).to_contain_text("staff gains employees.email staff loses employees.name")
    await fits(page, "review")
    await press(page, "Save as revision 2")
    assert page.url == f"{served.web.url}{SEARCH}&saved=2"
    assert policy(site).text == POLICY.replace("[id, name, dept_id]", "[id, dept_id, email]")

    await press(page, "See the history", "link")
    await fits(page, "history")
    await expect(page.locator(".summary")).to_have_text(
        ["staff gains employees.email staff loses employees.name", "Starts with 3 roles"]
    )
    await press(page, "Revision 2 in full", "link")
    await fits(page, "revision")
    await expect(page.locator("#diff .added")).to_contain_text("[id, dept_id, email]")


async def test_back_returns_to_a_refused_text_and_to_a_trial(served, page):
    await sign_in(page, served, "boss", "/roles/yaml")
    broken = POLICY.replace("tables:", "tabels:", 1)
    await page.get_by_label("The policy as YAML").fill(broken)
    await press(page, "Review changes")
    await press(page, "Try", "link")
    await page.go_back()
    await expect(page.get_by_role("alert")).to_contain_text("Did you mean 'tables'")
    await expect(page.get_by_label("The policy as YAML")).to_have_value(broken)

    await page.go_forward()
    await page.get_by_text("SQL", exact=True).click()
    await page.get_by_label("The question or").fill("SELECT salary FROM employees")
    await page.locator("[name='a.role']").select_option(label="hr")
    await press(page, "Run")
    await press(page, "Audit", "link")
    await page.go_back()
    await expect(page.get_by_label("The question or")).to_have_value("SELECT salary FROM employees")
    await press(page, "Run")
    await expect(page.locator(".result")).to_contain_text("hr allowed")
    await fits(page, "try")


async def test_a_typing_error_stops_the_grant_and_the_editor_keeps_the_reviews_errors(site, served, page):
    await sign_in(page, served, path="/roles/grant?role=manager&schema=main&table=employees")
    await fits(page, "grant")
    await page.get_by_label("Row filter").fill("dept = :dept")
    await page.get_by_role("checkbox", name="salary").uncheck()
    await page.get_by_label("Mask of salary").select_option("nullify")
    await press(page, "Review changes")
    await expect(page.get_by_role("alert")).to_contain_text(
        ["Left out. Masking employees.salary", "The grant of 'manager' on employees (line 10) stops working"]
    )
    await expect(page.locator("main")).not_to_contain_text("only takes rights away")

    await press(page, "Edit as YAML", "link")
    await fits(page, "yaml")
    await expect(page.locator("#checks")).to_contain_text("line 12")
    selected = "area => area.value.slice(area.selectionStart, area.selectionEnd).trim()"
    assert await page.get_by_label("The policy as YAML").evaluate(selected) == "rows: dept = :dept"
    assert policy(site).number == 1


async def test_a_save_whose_reply_was_lost_is_known_to_be_saved(site, served, page):
    async def lose_the_reply(route):
        await route.fetch(max_redirects=0)
        await route.abort()

    await sign_in(page, served, path="/roles")
    await page.get_by_label(NAME).uncheck()
    await press(page, "Review changes")
    await page.route("**/roles/save", lose_the_reply, times=1)
    await page.get_by_role("button", name="Save as revision 2").click()
    await expect(page.get_by_text("ERR_FAILED")).to_be_visible()
    await page.go_back()
    await expect(page.get_by_role("status")).to_have_text("Your edit is already saved as revision 2.")

    await served.http("boss").post("/roles/save", data={"base": 2, "text": POLICY})
    again = await served.http("admin").post("/roles/save", data={"base": 1, "text": POLICY_WITHOUT_NAMES})
    assert (again.headers["location"], policy(site).number) == ("/roles/revision?number=2&again=1", 3)


async def test_an_edit_that_is_left_out_is_not_said_to_be_saved(served):
    admin = served.http("admin", follow_redirects=True)
    masked = {"base": 1, "column": ['"id"', '"name"', '"dept_id"', '"email"'], "on": [0, 1, 2], "mask.3": "redact"}
    seen = words(await admin.post("/roles/grant?role=staff&schema=main&table=employees", data=masked))
    assert "This changes nothing, so there is nothing to save. Left out. Masking employees.email" in seen
    assert "This is already in revision 1" in words(await admin.get("/roles/review?restore=1"))


async def test_commands_are_told_the_same(site, served, capsys):
    rolesql = Commands(capsys, "--server", str(served.app.address), "--token", TOKENS["admin"])
    file, etag = site.folder / "edited.yaml", policy(site).etag
    file.write_text(POLICY.replace("dept_id = :dept", "dept = :dept"))
    saved = await rolesql("policy", "apply", file, "--etag", etag)
    assert ("stops working" in saved, "only takes rights away" in saved) == (True, False)
    assert "No change. Revision 2 is in force" in await rolesql("policy", "apply", file, "--etag", etag)
    await rolesql("policy", "rollback")
    assert "already saved as revision 2" in await rolesql("policy", "apply", file, "--etag", etag, status=2)
    assert "manager gains employees" in await rolesql("policy", "history")
