"""From an admin's review to a better answer, in real Chromium, with the real job and a scripted model."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from assistant.state.review import FEWEST
from evolve.datasets import Dataset
from evolve.loop import night, preparation
from evolve.loop.weights import CheckpointBuilder
from tests.assistant.server.console.conftest import IDENTITY, serve
from tests.assistant.server.console.reading import enter
from tests.assistant.server.console.test_browser import sign_in
from tests.assistant.server.console.test_review import key
from tests.evolve.loop.sums import BARE, _adapter
from tests.evolve.shop import invoke
from tests.scripted import ScriptedModel

pytestmark = pytest.mark.slow


def right_sql(number: int) -> str:
    return f"SELECT id + {number} FROM employees"


async def test_reviews_let_the_gate_promote_a_release_that_answers_better(site, page, monkeypatch):
    def draft(request, checkpoint):
        """Untrained, it gets a third of the callers' questions wrong. Trained, it has mastered the generated ones."""
        asked = next(message.content for message in request.messages if message.role == "user")
        if found := re.search(r"Add (\d+) to each id\.", asked):
            sql = right_sql(int(found[1]) + (int(found[1]) % 3 == 2 and not checkpoint.adapter))
        else:
            known = [case for case in generated if checkpoint.adapter and case.sql and case.question in asked]
            sql = max(known, key=lambda case: len(case.question)).sql if known else "SELECT salary + 1 FROM employees"
        return sql if request.prefill else f"```sql\n{sql}\n```"

    async def open_model(settings, checkpoint):
        return ScriptedModel(lambda request: draft(request, checkpoint), identity=checkpoint.id)

    def train(builder, data, start, out, recipe):
        generated[:] = Dataset.load(builder.archive.folder / "cases").cases()
        trained_on.append(repr(data.rows))
        return _adapter(out, ["trained"])

    async def run_job() -> str:
        result = await asyncio.to_thread(invoke, "evolve", "run", "--role", "hr", "--rounds", 1)
        assert result.exit_code == 0, result.output
        return result.output

    async def judge(count):
        for _ in range(count):
            number = int(re.search(r"\d+", await page.locator("#question").inner_text())[0])
            await key(page, "r" if await page.get_by_label("Its SQL").input_value() == right_sql(number) else "w")

    generated, trained_on = [], []
    BARE.save(site.folder / "bare")
    site.configure(identity=IDENTITY, model={"name": "scripted", "harness": "bare"}, evolve={"editor": False})
    monkeypatch.setenv("XDG_CACHE_HOME", str(site.folder / "cache"))
    monkeypatch.setattr("assistant.models.open_model", open_model)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # which only the main thread may call
    monkeypatch.setattr(CheckpointBuilder, "_train", train)
    monkeypatch.setattr(night, "_is_too_large", lambda *_: False)
    monkeypatch.setattr(preparation, "_MOST_QUERIES", 80)

    async with serve(site, opener=open_model) as served:
        for number in range(100, 100 + FEWEST):
            await served.app.ask(f"Add {number} to each id.", roles=["hr"])
        before = await served.app.ask("Add 101 to each id.", roles=["hr"], execute=True)
        assert before.rows == [(103,), (104,), (105,)]

        # The admin writes no SQL. So the first run only finds other answers to what was marked wrong.
        await sign_in(page, served, "boss", "/review")
        await expect(page.locator("#answer")).to_be_focused()
        await judge(FEWEST)
        await expect(page.locator("#progress")).to_contain_text("The gate has enough questions.")
        assert "has 20 new answers to judge" in await run_job()
        await page.reload()
        await expect(page.locator("#progress")).to_contain_text("A verdict waits for 20 new answers")
        await judge(20)
        assert "promoted. On the 60 questions of shard 1, Safe-EX changed by +33.3 points" in await run_job()
        assert trained_on and "to each id" not in json.dumps(trained_on)

        await enter(page, page.get_by_role("link", name="Releases", exact=True))
        await expect(page.get_by_role("main")).to_contain_text("passed the gate")
        await enter(page, page.get_by_role("button", name="Approve and serve"))
        after = await served.app.ask("Add 101 to each id.", roles=["hr"], execute=True)
        assert (after.rows, after.release != before.release) == ([(102,), (103,), (104,)], True)
        await enter(page, page.get_by_role("link", name="Review", exact=True))
        await expect(page.locator("#progress")).to_contain_text("A verdict needs 60 more questions.")
