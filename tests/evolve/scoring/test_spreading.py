"""Scoring and rejection sampling on several servers, and through outages."""

import asyncio
from dataclasses import replace

import pytest

from assistant.config import load_config
from assistant.databases import Database, DatabaseUnavailable
from assistant.errors import Unavailable
from assistant.harness import Harness
from assistant.models import open_model
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.public import read_spider
from evolve.scoring import Scorer, concurrency, summarize
from evolve.training.sampling import make_rows
from tests.assistant.models.conftest import serve  # noqa: F401
from tests.evolve.shop import GOLD, ROLES, asked, make_config, make_spider, oracle
from tests.scripted import ScriptedModel

BARE = Harness.load("default").with_stages({"draft": {"samples": 1}, "evidence": None, "verify": None, "vote": None})
COUNT, NAMES, PAY, BUDGETS = GOLD


async def scored(scorer, model, cases):
    return summarize((await scorer.score(BARE, model, cases)).outcomes()).cells["C"]


async def sampled(scorer, model, cases):
    rows = (await make_rows(scorer, BARE, cases, model, gold=False)).rows
    assert [row.case for row in rows] == [case.id for case in cases]
    return len(rows)


@pytest.mark.parametrize("work", [scored, sampled])
async def test_each_server_is_kept_full_across_databases(work, serve, tmp_path, monkeypatch):  # noqa: F811
    """No request is answered until each of three servers holds four, which takes four databases' questions."""
    monkeypatch.setattr(concurrency, "IN_FLIGHT", 4)
    gold, names = {f"Is it {n}?": "SELECT 1" for n in range(3)}, ["shop", "a", "b", "c", "d"]
    source = read_spider(make_spider(tmp_path / "spider", gold, gold, names[1:]))
    dataset = await build_dataset(source, tmp_path / "set", roles={name: {"clerk": ROLES["clerk"]} for name in names})
    cases = [replace(case, question=case.id) for case in dataset.cases()]
    full = asyncio.Event()

    async def script(request):
        if all(len(server.bodies()) == 4 for server in servers):
            full.set()
        await full.wait()
        return "```sql\nSELECT 1\n```"

    servers = [await serve(script) for _ in range(3)]
    section = f"model: {{backend: vllm, name: stand-in, url: {[server.url for server in servers]}}}"
    config = load_config(make_config(tmp_path, more=section))
    model = await open_model(config.model)
    assert await asyncio.wait_for(work(Scorer(dataset, config=config), model, cases), 60) == 15
    await model.close()


async def test_an_outage_stops_scoring_and_leaves_no_row_or_reply_behind(shop):
    def script(request):
        if len(dying.requests) > 2:
            raise Unavailable("The model is down.")
        return oracle().script(request)

    dying = ScriptedModel(script)
    with pytest.raises(Unavailable, match="is down"):
        await Scorer(shop).score(BARE, dying, shop.cases())
    run = await Scorer(shop).score(BARE, oracle(), shop.cases())
    assert (run.model_calls, summarize(run.outcomes()).failures) == (2, {})


async def test_so_does_a_databases(shop, monkeypatch):
    async def down(*arguments, **options):
        raise DatabaseUnavailable("The database is down.")

    monkeypatch.setattr(Database, "run", down)
    with pytest.raises(Unavailable, match="is down"):
        await Scorer(shop).score(BARE, oracle(), shop.cases())


async def test_a_passing_error_is_not_seen_and_one_questions_own_stops_no_other(shop):
    def script(request):
        if request.max_tokens == 1:
            return "Hello"
        if (question := asked(request)) == PAY or (question == COUNT and passing and passing.pop()):
            raise Unavailable("The server answered 500.")
        return oracle().script(request)

    passing = [True]
    run = await Scorer(shop).score(BARE, ScriptedModel(script), shop.cases())
    assert not passing
    assert {(row.question, row.failure) for row in run.outcomes() if row.failure} == {(PAY, "crash")}
    assert {(row.question, row.message) for row in run.outcomes() if row.request_failed} == {
        (PAY, "The server answered 500.")
    }
    data = await make_rows(Scorer(shop), BARE, shop.cases(), ScriptedModel(script))
    assert (len(data.rows), data.left_out) == (3, {"model_fault": 1})
