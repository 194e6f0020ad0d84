"""The first page and the audit's: a figure, its link and the list agree."""

import csv
import re
from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

from assistant.state import AuditRecord, State
from tests.assistant.server.console.reading import enter, fits
from tests.assistant.server.console.test_browser import sign_in
from tests.assistant.server.console.test_console import words

SALARY, COST = "employees.salary", "products.cost"


def write_history(site):
    def asked(days, outcome, question, **fields):
        time, fields = datetime.now(UTC) - timedelta(days), {"database": "company", "roles": ["staff"]} | fields
        return AuditRecord("ask", "user:ada", outcome, question=question, time=time, **fields)

    wrong = asked(1, "answered", "Who leads?", reads=[SALARY])
    with State(site.config.state) as state:
        state.audit.write(
            wrong,
            *(asked(number % 3 * 4, "answered", "Who works here?") for number in range(9)),
            *(asked(days, "denied", "Who earns most?", reads=[SALARY], withheld=[SALARY]) for days in (0, 1, 1, 40)),
            asked(4, "denied", "Pay against cost?", reads=[SALARY, COST], withheld=[COST], roles=["hr"]),
            *(asked(1, "unanswerable", text, reason="unsure") for text in ("Is <b>it</b> good?", "is <b>it</b> good?")),
            asked(8, "unclear", "Is <b>it</b> good? Why?"),
            asked(0, "failed", "May 2026", reason="The model gave no answer in 120 s."),
            asked(0, "answered", "Of another database", database="shop"),
        )
        state.feedback.add(wrong, helpful=False)


async def test_every_figure_of_the_first_page_links_to_that_many_records(site, served, page):
    write_history(site)
    await served.app.check("SELECT salary FROM employees", roles=["staff"])  # no question
    release = (await served.app.ask("Who works here?", roles=["staff"])).release
    await sign_in(page, served, path="/")
    await expect(page.locator("#release")).to_contain_text(release)
    shares = ["Answered 53%", "Marked wrong 5%", "Refused 21%", "Unsure 11%", "Not understood 5%", "Failed 5%"]
    await expect(page.locator("#shares a")).to_contain_text(shares)
    await expect(page.locator("#unanswered li").first).to_have_text(re.compile(r"Is <b>it</b> good\?\s*2"))
    await expect(page.locator("#refused li")).to_contain_text([SALARY, COST])
    await fits(page, "overview")

    figures = await page.locator("#total, #shares a, .days a, .bars a").evaluate_all(
        "links => links.map(a => [a.href, a.ariaLabel ?? a.closest('li')?.querySelector('b').innerText ?? a.innerText])"
    )
    assert len(figures) == 1 + 6 + 4 + 3 + 2
    admin = served.http("admin")
    for address, text in figures:
        assert (await admin.get(address)).text.count("<details>") == int(re.search(r"(\d+)( question|$)", text)[1]), (
            text
        )
    await enter(page, page.locator("#shares a", has_text="Marked wrong"))
    await expect(page.locator("#records summary")).to_have_text(["Who leads?"])


async def test_the_audits_chart_its_link_its_list_and_its_export_agree(site, served, page):
    write_history(site)
    await sign_in(page, served, path="/audit")
    await fits(page, "audit")
    records, bar = page.locator("#records summary"), page.locator("#refused li", has_text=SALARY)
    await expect(bar.locator("b")).to_have_text("4")
    await enter(page, bar.get_by_role("link"))
    await expect(records).to_have_count(4)

    await page.goto(f"{served.web.url}/audit?outcome=denied")
    await page.get_by_label("Column", exact=True).fill("Salary")
    await page.get_by_label("Role").fill("Staff")
    async with page.expect_download() as download:  # of filters that are typed, and not yet applied
        await page.get_by_role("button", name="Export").click()
    rows = csv.DictReader((await (await download.value).path()).read_text("utf-8-sig").splitlines())
    assert [row["question"] for row in rows] == ["Who earns most?"] * 4
    await page.get_by_label("Role").fill("")
    await enter(page, page.get_by_role("button", name="Filter"))
    await expect(records).to_have_count(4)
    await expect(page.locator("#refused b")).to_have_text(["4"])


async def test_a_quiet_week_is_not_called_never_and_nearly_all_is_not_called_all(site, served):
    earlier = {"database": "company", "question": "Who?", "time": datetime.now(UTC) - timedelta(10)}
    with State(site.config.state) as state:
        state.audit.write(*(AuditRecord("ask", "user:ada", how, **earlier) for how in ["failed", *["answered"] * 250]))
    admin = served.http("admin")
    assert "No question in the last 7 days" in words(await admin.get("/?days=7"))
    month = words(await admin.get("/"))
    assert ("Answered >99%" in month, "Failed <1%" in month) == (True, True)
