"""Releases in the console."""

from playwright.async_api import expect

from assistant.checkpoint import Checkpoint
from assistant.harness import Harness
from assistant.harness.release import Release, configured_release
from assistant.state import State
from tests.assistant.server.console.reading import enter, fits
from tests.assistant.server.console.test_browser import press, sign_in
from tests.assistant.service.test_release_review import DIFFERENCES, REVISED, comparison


async def test_an_offer_shows_what_differs_and_can_be_declined_and_deleted(site, served, page):
    offered = Release(REVISED, Checkpoint("scripted", "abc123"))
    with State(site.config.state) as state:
        state.releases.add("company", offered, "evolve", comment="Round 1 passed the gate.", approved=False)
        state.releases.attach("company", offered.id, comparison(configured_release(site.config.model).id))
    await sign_in(page, served, path="/releases")
    await page.get_by_text("Who leads?").click()
    shown = await page.locator(".pending").inner_text()
    for said in (*DIFFERENCES, "Safe-EX\t50.0%\t62.5%", "3 answers changed", "SELECT name FROM employees"):
        assert said in shown
    await fits(page, "releases")

    await enter(page, page.get_by_role("button", name="Decline"))
    await expect(page.locator("main")).to_contain_text("No release waits for approval")
    await enter(page, page.locator("#others").get_by_role("link"))
    await page.get_by_text("Delete", exact=True).press("Enter")
    await enter(page, page.get_by_role("button", name=f"Delete {offered.id}"))
    await expect(page.get_by_role("status")).to_have_text("Deleted.")
    await expect(page.locator("main")).not_to_contain_text(offered.id)


async def test_a_button_on_a_stale_page_does_what_it_says_or_nothing(site, served, page):
    state, boss = served.stack.enter_context(State(site.config.state)), served.http("boss")
    first, second, third, offered = releases = [Release(Harness.load("default"), Checkpoint(base)) for base in "abcd"]
    for release in releases:
        state.releases.add("company", release, "ada", approved=release is not offered)

    async def use(release):
        await boss.post("/releases", data={"action": "use", "release": release.id})

    def serving():
        return state.releases.chosen()["company"]

    await use(first)
    await use(second)
    await sign_in(page, served, path="/releases")
    await use(third)
    await press(page, f"Roll back to {first.id}")
    await expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    assert serving() == third.id

    await press(page, "Releases", "link")
    await boss.post("/releases", data={"action": "rollback", "release": second.id})
    await press(page, f"Roll back to {second.id}")
    assert serving() == second.id

    await use(third)  # so the difference on the page is from a release that no longer serves
    await press(page, "Approve and serve")
    await expect(page.get_by_role("alert")).to_contain_text(f"is now {third.id}")
    assert serving() == third.id
