"""One admin edits in real Chromium while another saves."""

import pytest
from playwright.async_api import expect

from tests.assistant.server.console.test_browser import press, sign_in
from tests.assistant.server.console.test_console import policy
from tests.assistant.server.installation import POLICY, POLICY_WITHOUT_NAMES

CELL = "/roles/grant?role=staff&schema=main&table=employees"
NOTE = "# checked in May\n"


async def another_saves(served, text, base=1):
    saved = await served.http("boss").post("/roles/save", data={"base": base, "text": text})
    assert saved.headers["location"].startswith("/roles?saved=")


async def test_back_to_the_yaml_keeps_the_text_and_its_base(site, served, page):
    await sign_in(page, served, path="/roles/yaml")
    await page.get_by_label("The policy as YAML").fill(NOTE + POLICY)
    await press(page, "Review changes")
    await another_saves(served, POLICY_WITHOUT_NAMES)
    await page.go_back()
    await expect(page.get_by_label("The policy as YAML")).to_have_value(NOTE + POLICY)
    await press(page, "Review changes")
    await expect(page.get_by_role("alert")).to_contain_text("both are kept")
    await press(page, "Save as revision 3")
    assert policy(site).text == NOTE + POLICY_WITHOUT_NAMES


async def test_back_to_a_cell_keeps_the_ticks_and_their_base(site, served, page):
    await sign_in(page, served, path=CELL)
    await page.get_by_role("checkbox", name="email").check()
    await press(page, "Review changes")
    await another_saves(served, POLICY_WITHOUT_NAMES)
    await page.go_back()
    await expect(page.get_by_role("checkbox", name="email")).to_be_checked()
    await press(page, "Review changes")
    await expect(page.get_by_role("alert")).to_contain_text("Both edits change roles.staff.tables.employees")
    assert policy(site).text == POLICY_WITHOUT_NAMES

    # The conflict's page came from a form. Settling it is an edit of revision 2, also after Back.
    settled = POLICY.replace("[id, name, dept_id]", "[id, dept_id, email]")
    await page.get_by_label("The policy as YAML").fill(settled)
    await press(page, "Review changes")
    await another_saves(served, POLICY_WITHOUT_NAMES.replace("redact", "nullify"), 2)
    await page.go_back()
    await expect(page.get_by_label("The policy as YAML")).to_have_value(settled)
    await press(page, "Review changes")
    await press(page, "Save as revision 4")
    assert policy(site).text == settled.replace("redact", "nullify")


@pytest.mark.parametrize("scripts", [True, False], ids=["a reload", "Back without scripts"])
async def test_nothing_typed_comes_to_stand_on_a_newer_base(site, served, page, scripts):
    page = await (await page.context.browser.new_context(java_script_enabled=scripts)).new_page()
    page.on("dialog", lambda dialog: dialog.accept())
    await sign_in(page, served, path="/roles/yaml")
    await page.get_by_label("The policy as YAML").fill(NOTE + POLICY)
    if not scripts:
        await press(page, "Review changes")
    await another_saves(served, POLICY_WITHOUT_NAMES)
    await (page.reload() if scripts else page.go_back())
    await press(page, "Review changes")
    await expect(page.locator("#rights")).to_contain_text("Nobody's rights change")


async def test_a_revocation_does_not_land_on_a_copy_of_its_role(site, served, page):
    staff = POLICY[POLICY.index("  staff:") : POLICY.index("  manager:")]
    copied = POLICY.replace(staff, staff.replace('"*"', "[id]") + staff.replace("staff", "controller"))
    await sign_in(page, served)
    await page.get_by_label("staff reads employees.name").uncheck()
    await press(page, "Review changes")
    await another_saves(served, copied)
    await press(page, "Save as revision 2")
    await expect(page.get_by_role("alert")).to_contain_text("controller gains employees")
    assert "[id, dept_id]" in await page.get_by_label("The policy as YAML").input_value()
    assert policy(site).text == copied
