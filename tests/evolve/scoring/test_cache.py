import asyncio

import pytest

from assistant.errors import Unavailable
from assistant.models import Message, Request
from evolve.scoring.cache import CachedModel
from tests.scripted import ScriptedModel

REQUEST = Request((Message("user", "How many?"),), logprobs=True)


async def test_equal_requests_share_one_call_now_and_later():
    store = {}
    model = CachedModel(ScriptedModel(lambda _: "SELECT 1"), store)
    replies = await asyncio.gather(*(model.complete(REQUEST) for _ in range(7)))
    later = CachedModel(ScriptedModel(lambda _: "SELECT 2"), store)
    assert {*replies} == {await later.complete(REQUEST)}
    assert (model.calls, later.calls) == (1, 0)


async def test_other_weights_are_asked_again():
    store = {}
    await CachedModel(ScriptedModel(lambda _: "SELECT 1"), store).complete(REQUEST)
    reply = await CachedModel(ScriptedModel(lambda _: "SELECT 2", identity="other"), store).complete(REQUEST)
    assert reply.completions[0].text == "SELECT 2"


async def test_the_work_stops_only_when_the_last_asker_goes():
    started, stopped = asyncio.Event(), asyncio.Event()

    async def endless(_):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    model = CachedModel(ScriptedModel(endless), {})
    first, second = (asyncio.create_task(model.complete(REQUEST)) for _ in range(2))
    await started.wait()
    first.cancel()
    await asyncio.wait([first])
    await asyncio.sleep(0)
    assert not stopped.is_set()
    second.cancel()
    await asyncio.wait_for(stopped.wait(), 5)


async def test_a_failure_is_not_remembered():
    outcomes = [Unavailable("down"), "SELECT 1"]

    def script(_):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    model = CachedModel(ScriptedModel(script), {})
    with pytest.raises(Unavailable):
        await model.complete(REQUEST)
    assert (await model.complete(REQUEST)).completions[0].text == "SELECT 1"
