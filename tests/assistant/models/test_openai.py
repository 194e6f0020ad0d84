from dataclasses import replace

import pytest

from assistant.errors import Unavailable
from assistant.models import Completion, Message, Request
from tests.assistant.models.stand_in import error

ASK = Request((Message("user", "How many?"),))


@pytest.mark.parametrize(
    ("prefill", "said", "expected"),
    [
        ("SELECT", "SELECT 1", " 1"),
        ("SELECT", "Let me select it:\n```sql\nselect 1\n```\nDone.", " 1\n"),
        ("SELECT ", "SELECT 1", "1"),
        ("```sql\n", "```sql\nSELECT 1\n```", "SELECT 1\n"),
        ("SELECT", "<think>\nSELECT 2?\n</think>\nSELECT 1", " 1"),
        ("SELECT", "SELECT '</think>'", " '</think>'"),
        ("SELECT", "DELETE FROM t WHERE id IN (SELECT 1)", None),
        ("SELECT", "Selecting is not possible.", None),
    ],
)
async def test_a_prefill_is_asked_for_and_cut_off(serve, connect, prefill, said, expected):
    server = await serve(lambda request: said)
    reply = await (await connect("openai", server)).complete(replace(ASK, prefill=prefill, stop=("```",)))
    assert reply.completions == (Completion(expected or "", finished=expected is not None),)
    (body,) = server.bodies()
    assert body["messages"][-1]["content"].endswith(f"Begin your reply with exactly: {prefill}")
    assert "stop" not in body


async def test_log_probabilities_cover_only_what_is_kept(serve, connect):
    server = await serve(lambda request: [Completion("ab12;xy", (-1, -2, -3, -4, -5, -6, -7))])
    request = replace(ASK, prefill="ab", stop=(";",), logprobs=True)
    assert (await (await connect("openai", server)).complete(request)).completions == (Completion("12", (-3, -4, -5)),)


async def test_sends_only_the_plain_api(serve, connect):
    server = await serve()
    await (await connect("openai", server)).complete(replace(ASK, grammar='root ::= "a"', cache_salt="ada"))
    assert server.bodies()[0].keys() == {"model", "messages", "temperature", "max_tokens", "seed"}


@pytest.mark.parametrize("refusal", [None, "'n' must be 1", "Only one completion choice is allowed"])
async def test_makes_up_for_a_server_without_n(serve, connect, refusal):
    server = await serve(lambda request: f"SELECT {request.seed}")
    server.intercept = lambda path, body: error(400, refusal) if body.pop("n", None) and refusal else None
    reply = await (await connect("openai", server)).complete(replace(ASK, n=4, temperature=1))
    assert len({completion.text for completion in reply.completions}) == 4
    assert reply.output_tokens == 8


async def test_learns_what_a_server_refuses(serve, connect):
    server = await serve()
    refused = ("logprobs", "seed", "max_tokens")
    server.intercept = lambda path, body: next((error(400, f"Unsupported: '{k}'") for k in refused if k in body), None)
    model = await connect("openai", server)
    for _ in range(2):
        assert (await model.complete(replace(ASK, logprobs=True))).completions == (Completion("SELECT 1"),)
    assert len(server.bodies()) == 5
    assert server.bodies()[-1]["max_completion_tokens"] == ASK.max_tokens


async def test_learns_nothing_from_a_request_that_fails_anyway(serve, connect):
    server = await serve()
    model = await connect("openai", server)
    server.intercept = lambda path, body: error(400, "no n, no seed, no anything")
    with pytest.raises(Unavailable):
        await model.complete(replace(ASK, n=2, temperature=1))
    server.intercept = lambda path, body: None
    await model.complete(replace(ASK, n=2, temperature=1))
    assert server.bodies()[-1]["n"] == 2
