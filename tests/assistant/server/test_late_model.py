"""The service starts before its model server does. Only questions wait for it."""

import pytest

from assistant.errors import SetupError, Unavailable
from assistant.identity.authenticator import new_key
from assistant.models import open_model
from assistant.state import State
from tests.assistant.cli.test_mcp import call, mcp
from tests.assistant.models.stand_in import StandIn, error
from tests.assistant.server.installation import NAMES, eventually, is_serving
from tests.assistant.server.test_changes import choose
from tests.servers import free_port

STAFF = {"roles": ["staff"]}

pytestmark = pytest.mark.usefixtures("quick_polling")


@pytest.mark.parametrize("backend", ["openai", "vllm"])
async def test_a_server_starts_without_its_model_and_recovers_by_itself(site, backend):
    (key, digest), port, model = new_key(), free_port(), StandIn(site.model)
    settings = {"backend": backend, "name": model.name, "url": f"http://127.0.0.1:{port}/v1"}
    site.configure(model=settings, identity={"keys": {"app": {"sha256": digest, **STAFF}}})
    async with site.client(key, opener=open_model) as client:
        assert (await client.execute(NAMES)).rows
        assert [await is_serving(client, part) for part in ("state", "model", "")] == [True, False, False]
        with pytest.raises(Unavailable, match="The model") as refused:
            await client.ask("Who?")
        assert str(port) not in str(refused.value)
        await model.start(port)
        try:
            await eventually(lambda: is_serving(client))
            assert (await client.ask("Who?", execute=True)).rows
        finally:
            model.stop()


@pytest.mark.parametrize("refusals", [1, 2, 3])
async def test_whenever_the_model_server_comes_up_the_chosen_release_serves_and_no_older_one(site, refusals):
    opened = []

    async def opener(_, checkpoint):
        opened.append(checkpoint)
        if len(opened) <= refusals:
            raise Unavailable("The model server answered 503.")
        return site.model

    with State(site.config.state) as state:
        choose(state, "older")
        newest = choose(state, "newest")
    async with site.client(opener=opener) as client:
        await eventually(lambda: is_serving(client))
        assert (await client.ask("Who?", **STAFF)).release == newest


async def test_a_release_that_a_running_model_server_fails_on_gives_way_to_the_one_before(site):
    async def opener(_, checkpoint):
        if checkpoint.base == "newest":
            raise Unavailable("The model server answered 500.")
        return site.model

    with State(site.config.state) as state:
        older = choose(state, "older")
        choose(state, "newest")
    async with site.client(opener=opener) as client:
        assert (await client.ask("Who?", **STAFF)).release == older


async def test_a_model_that_is_set_up_wrongly_still_ends_the_start(site):
    async def opener(*_):
        raise SetupError("no such weights")

    with pytest.raises(SetupError, match="no such weights"):
        async with site.client(opener=opener):
            pass


async def test_mcp_recovers_from_a_missing_database_and_a_model_server_that_answers_503(site):
    model, database = await StandIn(site.model).start(), site.folder / "company.db"
    model.intercept = lambda *_: error(503, "loading")
    site.configure(model={"backend": "openai", "name": model.name, "url": model.url})
    away = database.rename(site.folder / "away.db")
    try:
        async with mcp(site, "--role", "staff") as client:
            assert (await client.call_tool("check", {"sql": NAMES})).is_error
            away.rename(database)
            assert (await call(client, "check", sql=NAMES))["outcome"] == "allowed"
            assert (await call(client, "execute", sql=NAMES))["rows"]
            assert (await call(client, "describe_schema"))["tables"]
            assert "503" in (await client.call_tool("ask", {"question": "Who?"})).content[0].text
            model.intercept = lambda *_: None
            await eventually(lambda: answers(client))
    finally:
        model.stop()


async def test_mcp_runs_statements_with_a_model_that_is_set_up_wrongly(site):
    model = await StandIn(site.model).start()
    site.configure(model={"backend": "vllm", "name": "another", "url": model.url})
    try:
        async with mcp(site, "--role", "staff") as client:
            assert "model.name" in (await client.call_tool("ask", {"question": "Who?"})).content[0].text
            assert (await call(client, "execute", sql=NAMES))["rows"]
    finally:
        model.stop()


async def answers(client):
    return not (await client.call_tool("ask", {"question": "Who?"})).is_error
