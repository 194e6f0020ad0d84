"""Time-outs, retries, failing over and messages, which the vllm and openai back ends share."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from assistant.errors import RolesqlError, Unavailable
from assistant.models import Message, Request
from assistant.models.remote import servers
from tests.assistant.models.stand_in import error

pytestmark = pytest.mark.parametrize("backend", ["vllm", "openai"])

ASK = Request((Message("user", "How many?"),))


async def hang(request):
    await asyncio.Event().wait()


async def test_spreads_requests_by_load(backend, serve, connect):
    busy, *idle = [await serve(hang), await serve(), await serve()]
    model = await connect(backend, busy, *idle)
    stuck = asyncio.create_task(model.complete(ASK))
    await asyncio.sleep(0)
    for _ in range(6):
        await model.complete(ASK)
    assert [len(server.bodies()) for server in (busy, *idle)] == [1, 3, 3]
    stuck.cancel()


async def test_fails_over_and_comes_back(backend, serve, connect):
    first, second = await serve(), await serve()
    model = await connect(backend, first, second)
    first.stop()
    assert len(await asyncio.gather(*(model.complete(ASK) for _ in range(4)))) == len(second.bodies()) == 4
    assert await model.healthy()
    second.stop()
    assert not await model.healthy()
    with pytest.raises(Unavailable, match=r"Cannot reach the model server at http://127.0.0.1:\d+/v1"):
        await model.complete(ASK)
    await first.start(first.port)
    assert (await model.complete(ASK)).completions[0].text == "SELECT 1"


async def test_a_reply_that_a_stopping_server_broke_off_is_asked_for_elsewhere(backend, serve, connect):
    stopping, sound = await serve(), await serve()
    model = await connect(backend, stopping, sound)
    half = {"choices": [{"message": {"content": "SELECT na"}, "finish_reason": "abort"}]}
    stopping.intercept = lambda path, body: (200, half)
    assert (await model.complete(ASK)).completions[0].text == "SELECT 1"
    sound.stop()
    with pytest.raises(Unavailable):
        await model.complete(ASK)


async def test_a_server_that_failed_is_named_once_and_tried_with_one_request(
    backend, serve, connect, caplog, monkeypatch
):
    failed, sound = await serve(hang), await serve()
    model = await connect(backend, failed, sound)
    failed.intercept = lambda path, body: error(503, "going down")
    await asyncio.gather(*(model.complete(ASK) for _ in range(6)))
    assert caplog.text.count(f"{failed.url} answered 503") == 1

    failed.intercept, failed.seen = lambda path, body: None, []
    monkeypatch.setattr(servers, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 60))
    trial, *others = [asyncio.create_task(model.complete(ASK)) for _ in range(6)]
    await asyncio.wait_for(asyncio.gather(*others), 10)
    assert len(failed.bodies()) == 1
    trial.cancel()


async def test_a_request_reaches_the_one_sound_server_however_busy_it_is(backend, serve, connect, monkeypatch):
    monkeypatch.setattr(servers, "_REST_SECONDS", 0)  # as when each failure takes longer than a rest
    *dead, sound = [await serve() for _ in range(3)]
    model = await connect(backend, *dead, sound)
    for server in dead:
        server.stop()
    await asyncio.gather(*(model.complete(ASK) for _ in range(12)))
    assert len(sound.bodies()) == 12


async def test_opens_while_one_server_is_down(backend, serve, connect):
    down, up = await serve(), await serve()
    down.stop()
    await (await connect(backend, down, up)).complete(ASK)
    with pytest.raises(Unavailable, match="Check that it is running"):
        await connect(backend, down)


@pytest.mark.parametrize(
    ("response", "attempts", "message"),
    [
        (error(503, "loading"), 3, "503: loading"),
        (error(429, "slow down"), 3, "429: slow down"),
        ((200, b"<html>"), 3, "does not answer as an OpenAI-compatible"),
        ((200, {"choices": []}), 3, "does not answer as an OpenAI-compatible"),
        (error(400, "bad \x1b[2J\nthing"), 1, r"400: bad \[2J thing"),
        (error(403, "Not in your region"), 1, r"403: Not in your region\.$"),
        ((*error(429, "slow down"), "Retry-After: soon"), 3, "429: slow down"),
        ((*error(429, "slow down"), "Retry-After: 300"), 1, r"asks for a wait of \d+ s"),
        ((*error(503, "closed"), "Retry-After: Fri, 01 Jan 2100 00:00:00 GMT"), 1, r"asks for a wait of \d+ s"),
        (error(401, "wrong key sk-ab...yz"), 1, r"refuses the key\. Check `model.api_key`\.$"),
    ],
)
async def test_retries_are_bounded(backend, serve, connect, response, attempts, message):
    server = await serve()
    model = await connect(backend, server)
    server.intercept = lambda path, body: response
    with pytest.raises(Unavailable, match=message):
        await model.complete(ASK)
    assert len(server.bodies()) == attempts


async def test_retry_after_is_waited_for_unless_another_server_is_free(backend, serve, connect, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(servers, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    limited, free = await serve(), await serve()
    alone, paired = await connect(backend, limited), await connect(backend, limited, free)
    slow_down = (*error(429, "slow down"), "Retry-After: 50")
    limited.intercept = lambda path, body: slow_down if len(limited.bodies()) < 3 else None
    await paired.complete(ASK)
    assert (waits, len(free.bodies())) == ([], 1)
    assert (await alone.complete(ASK)).completions[0].text == "SELECT 1"
    assert waits == [pytest.approx(50, abs=10)]


async def test_a_passing_error_is_not_seen(backend, serve, connect):
    server = await serve()
    model = await connect(backend, server)
    server.intercept = lambda path, body: error(500, "hiccup") if len(server.bodies()) < 3 else None
    assert (await model.complete(ASK)).completions[0].text == "SELECT 1"


async def test_a_silent_server_is_not_asked_twice(backend, serve, connect):
    silent, sound = await serve(hang), await serve()
    alone, paired = [await connect(backend, *all_, timeout_seconds=1) for all_ in ([silent], [silent, sound])]
    failed, reply = await asyncio.gather(alone.complete(ASK), paired.complete(ASK), return_exceptions=True)
    assert "did not answer within 1 s" in str(failed)
    assert reply.completions[0].text == "SELECT 1"
    assert len(silent.bodies()) == 2


async def test_cancelling_hangs_up_on_the_server(backend, serve, connect):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def script(request):
        started.set()
        try:
            await hang(request)
        finally:
            stopped.set()

    task = asyncio.create_task((await connect(backend, await serve(script))).complete(ASK))
    await started.wait()
    task.cancel()
    await asyncio.wait_for(stopped.wait(), 10)


async def test_secrets_are_sent_and_never_shown(backend, serve, connect):
    server = await serve()
    keyed = await connect(backend, server, api_key="hunter2\n")
    assert server.headers["authorization"] == "Bearer hunter2"
    named = await connect(backend, url=server.url.replace("//", "//ada:hunter2@"))
    server.intercept = lambda path, body: error(400, "what is hunter2?")
    for model in keyed, named:
        with pytest.raises(Unavailable) as caught:
            await model.complete(ASK)
        assert "hunter2" not in f"{caught.value} {model.identity}"


async def test_a_url_without_v1_is_explained(backend, serve, connect):
    server = await serve()
    server.intercept = lambda path, body: (404, {"detail": "Not Found"})
    with pytest.raises(Unavailable, match="ends in /v1"):
        await (await connect(backend, url=server.url.removesuffix("/v1"))).complete(ASK)


@pytest.mark.parametrize(("status", "said"), [(400, "bad"), (403, "no"), (500, "broke"), (400, "context length")])
async def test_a_servers_own_text_is_kept_from_the_audit_log(backend, serve, connect, monkeypatch, status, said):
    monkeypatch.setattr(servers, "_RETRIES", 0)
    model = await connect(backend, server := await serve())
    server.intercept = lambda path, body: error(status, f"{said}: name = 'Ada'")
    with pytest.raises(RolesqlError, match="'Ada'") as raised:
        await model.complete(ASK)
    assert "Ada" not in raised.value.audit_reason
