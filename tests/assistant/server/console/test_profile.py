"""The profile's pages, and what a correction made there does to the next prompt."""

import asyncio
import json

import pytest

from assistant.service.profiles.file import ProfileFile
from policy import Policy
from tests.assistant.server.console.conftest import TOKENS, serve
from tests.assistant.server.console.test_console import words
from tests.assistant.server.installation import POLICY

EMPLOYEES = "/profile/table?schema=main&table=employees"
JOIN = "employees.department_id = departments.id"


@pytest.fixture
def site(site):
    site.alter("""ALTER TABLE employees ADD department_id INTEGER; UPDATE employees SET department_id = dept_id;
        UPDATE employees SET name = '<b>Cy</b>' WHERE id = 3""")
    return site


@pytest.fixture
def profiled(site):
    return lambda: asyncio.to_thread(ProfileFile.of(site.config, "company").refresh, Policy.from_yaml(POLICY))


async def prompt(site, served):
    await served.app.ask("Which employees are in which departments?", roles=["hr"])
    return "\n".join(message.content for message in site.model.requests[-1].messages)


async def test_an_admin_sees_only_the_values_that_its_own_roles_read(site, served, profiled):
    assert "There is no profile yet" in words(await served.http("admin").get("/profile"))
    await profiled()
    seen = words(await served.http("boss").get(EMPLOYEES))
    for fact in ("3 rows", "ada@example.com", "From 6300 to 9100", "<b>Cy</b>", JOIN, "many to one"):
        assert fact in seen
    for path in ("/profile", EMPLOYEES):
        seen = words(await served.http("admin").get(path))
        assert "employees" in seen
        assert not any(fact in seen for fact in ("3 rows", "ada@", "9100", "Cy", "many to one"))
    assert site.audit(action="profile.get")


async def test_a_correction_holds_on_every_replica_until_it_is_undone(site, served, profiled):
    await profiled()
    admin = served.http("admin")

    async def post(action, subject, **more):
        return await admin.post(EMPLOYEES, data={"do": action, "subject": json.dumps(subject), **more})

    async with serve(site) as other:
        before = await prompt(site, other)
        assert (await post("describe", "employees.name", text=" As on\r\nthe badge ")).status_code == 303
        described = await prompt(site, other)
        assert "As on the badge" in described
        assert "As on the badge" in str(await other.app.describe_schema(roles=["staff"]))
        assert (await post("reject", JOIN)).status_code == 303
        assert len(await prompt(site, other)) < len(described)
        assert (await post("restore", JOIN)).status_code == 303
        assert await prompt(site, other) == described
        assert (await post("undo", "employees.name")).status_code == 303
        assert await prompt(site, other) == before

    too_long = await post("describe", "employees.name", text="word " * 500)
    assert (too_long.status_code, "word word" in too_long.text) == (400, True)
    assert (await post("describe", "employees.nothing", text="x")).status_code == 404
    assert (await post("reject", "employees.id = payroll.gross")).status_code == 404
    assert (await post("drop", JOIN)).status_code == 400
    assert (await admin.get("/profile/table?table=nothing")).status_code == 404
    done = [
        record.action for record in site.audit(caller="key:admin", outcome="done") if record.action != "profile.get"
    ]
    assert done == ["profile.describe", "profile.restore_join", "profile.reject_join", "profile.describe"]
    changes = words(await admin.get("/audit?show=changes&outcome=done"))
    assert all(action in changes for action in done)


async def test_by_keyboard_at_the_width_of_a_phone(served, page, profiled):
    from playwright.async_api import expect

    await profiled()
    await page.set_viewport_size({"width": 360, "height": 740})
    await page.set_extra_http_headers({"Authorization": f"Bearer {TOKENS['boss']}"})
    await page.goto(f"{served.web.url}/profile")
    await page.get_by_label("Find a table").fill("EMPL")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("link", name="departments")).to_have_count(0)
    await page.get_by_role("link", name="employees").press("Enter")

    await page.locator("summary", has_text="Describe employees.salary").press("Enter")
    await page.keyboard.press("Tab")
    await page.keyboard.type("Euros a month")
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.locator("summary", has_text="Euros a month")).to_contain_text("corrected")
    await page.get_by_role("button", name=f"Reject {JOIN}").press("Enter")
    await expect(page.get_by_role("button", name=f"Restore {JOIN}")).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
