"""A real model is tuned by evolution, and an admin reads the offer, approves it and takes that back."""

import json

import pytest
from playwright.async_api import expect

from assistant.harness import Harness
from assistant.models import open_model
from assistant.server.http.app import WebServer
from tests.assistant.server.console.conftest import IDENTITY, TOKENS, RunningServer
from tests.assistant.server.console.reading import fits
from tests.assistant.server.console.test_browser import press, sign_in
from tests.evolve.loop.test_real_model import HARNESS, MODEL
from tests.evolve.shop import rolesql, write_lines

pytestmark = [pytest.mark.model, pytest.mark.slow]

ASKED = "What is the zork?"


@pytest.fixture
def evolved(site, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(site.folder / "cache"))
    Harness({**Harness.load("compact").files, "harness.yaml": json.dumps(HARNESS)}).save(site.folder / "bare")
    training = {"samples": 0, "rank": 4, "rate": 3e-3, "batch": 1, "epochs": 8}
    evolve = {"training": training, "questions": {"warm_start": 1}, "hypotheses": 1, "editors": ["library"]}
    site.configure(identity=IDENTITY, model={"name": MODEL, "harness": "bare"}, evolve=evolve)
    site.policy.write_text("version: 1\nroles: {staff: {tables: {departments: '*'}}}")
    # No model knows the word until it is tuned. Each split needs SQL of its own.
    questions = [
        {"question": question, "sql": sql, "split": split, "roles": ["staff"]}
        for split, question, sql in [
            ("learn", "Give the zork.", "SELECT COUNT(*) * 7 FROM departments"),
            ("select", ASKED, "SELECT 7 * COUNT(id) FROM departments"),
            ("gate", "Show the zork.", "SELECT 7 * COUNT(name) FROM departments"),
        ]
    ]
    write_lines(site.folder / "ours.jsonl", questions)
    rolesql("dataset", "build", "own", "--from", "ours.jsonl", "--out", "set")
    rolesql("evolve", "run", "set", "--rounds", 1, "--mode", "harness-only")


async def test_a_real_adapter_is_approved_with_its_report_and_rolled_back(site, evolved, page):
    web = WebServer("127.0.0.1:0")
    async with site.client(TOKENS["app"], web=web, opener=open_model) as app:

        async def ask():
            reply = await app.ask(ASKED, roles=["staff"], execute=True)
            return reply.release, reply.rows == [(14,)]

        configured, was_right = await ask()
        await sign_in(page, RunningServer(web, app, None), path="/releases")
        offer = page.locator(".pending")
        for said in (
            "untested by the gate",
            "+adapter: LoRA",
            "(Safe-EX)0.0%100.0%",
            f"{ASKED} as staff",
            "1 now right",
        ):
            await expect(offer).to_contain_text(said)
        await press(page, "Read its report", "link")
        chart = page.frame_locator("iframe").locator("svg").first
        await expect(chart.get_by_text("Safe-EX")).to_be_visible()
        # Its colours are inline styles, which the frame's policy must let through.
        await expect(chart.locator("path").first).to_have_css("fill", "rgb(255, 255, 255)")
        await fits(page, "real-release")
        await page.set_viewport_size({"width": 360, "height": 740})
        for frame in page.frames:
            assert await frame.evaluate("document.documentElement.scrollWidth <= innerWidth")

        offered = await offer.locator("h2 code").inner_text()
        await press(page, "Approve and serve")
        assert (was_right, await ask()) == (False, (offered, True))
        await press(page, f"Roll back to {configured}")
        assert await ask() == (configured, False)
