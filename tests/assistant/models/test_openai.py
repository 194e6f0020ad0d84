from dataclasses import replace

import pytest

from assistant.errors import Unavailable
from assistant.models import Completion, Message, ModelSettings, Request
from assistant.models.remote.openai import unsupported_parameters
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
    assert server.bodies()[0].keys() == {"model", "messages", "temperature", "max_tokens", "seed", "reasoning_effort"}


@pytest.mark.parametrize("unsupported", [[], ["n"]])
async def test_makes_up_for_a_server_without_n(serve, connect, unsupported):
    server = await serve(lambda request: f"SELECT {request.seed}")
    server.intercept = lambda path, body: error(400, "'n' must be 1") if body.pop("n", None) and unsupported else None
    reply = await (await connect("openai", server, unsupported=unsupported)).complete(replace(ASK, n=4, temperature=1))
    assert len({completion.text for completion in reply.completions}) == 4
    assert reply.output_tokens == 8


def answer(message, finish_reason="stop", tokens=(), **more):
    logprobs = {"content": [{"token": token, "logprob": -number} for number, token in enumerate(tokens)]}
    return 200, {"choices": [{"message": message, "finish_reason": finish_reason, "logprobs": logprobs}], **more}


@pytest.mark.parametrize("refused", ["reasoning_effort", "temperature", "max_tokens", "stop", "logprobs", "seed"])
async def test_a_refused_parameter_is_an_error_that_names_the_setting(serve, connect, refused):
    server = await serve()
    plain, told = await connect("openai", server), await connect("openai", server, unsupported=[refused])
    server.intercept = lambda path, body: error(400, "Unknown") if refused in body else answer({"content": "SELECT 1"})
    request = replace(ASK, logprobs=True, stop=(";",))
    with pytest.raises(Unavailable, match=rf"400: Unknown\. If it refuses one of .*{refused}.* `model.unsupported`"):
        await plain.complete(request)
    assert (await told.complete(request)).completions == (Completion("SELECT 1"),)
    limits = [body.get("max_completion_tokens") for body in server.bodies()]
    assert limits == [None, ASK.max_tokens if refused == "max_tokens" else None]


def test_openais_own_api_has_a_default_that_the_setting_replaces():
    def unsupported(url, **more):
        return unsupported_parameters(ModelSettings(backend="openai", name="m", url=url, **more))

    assert unsupported("https://api.openai.com/v1") == ("reasoning_effort", "max_tokens", "stop")
    assert unsupported("https://api.openai.com/v1", unsupported=[]) == unsupported("http://127.0.0.1:11434/v1") == ()


async def test_thinking_is_turned_off_unless_it_is_asked_for(serve, connect):
    server = await serve()
    model = await connect("openai", server)
    for thinking in False, True:
        await model.complete(replace(ASK, thinking=thinking))
    assert [body.get("reasoning_effort") for body in server.bodies()] == ["none", None]


@pytest.mark.parametrize(
    ("message", "usage"),
    [
        ({"content": "", "reasoning": "Let me"}, {}),
        ({"content": None, "reasoning_content": "Let me"}, {}),
        ({"content": "<think>\nLet me\n"}, {}),
        ({"content": [{"type": "thinking", "thinking": []}]}, {}),
        ({"content": ""}, {"completion_tokens_details": {"reasoning_tokens": 256}}),
    ],
)
async def test_a_model_that_only_thinks_is_an_error_that_says_so(serve, connect, message, usage):
    server = await serve()
    model = await connect("openai", server)
    server.intercept = lambda path, body: answer(message, "length", usage=usage)
    with pytest.raises(Unavailable, match="all its 256 tokens on thinking"):
        await model.complete(ASK)


@pytest.mark.parametrize(("text", "last"), [("SELECT 1", " 1"), ("SELECT 1", " 1<|im_end|>"), ("SELECT 가", " \ufffd")])
async def test_log_probabilities_leave_out_the_reasoning(serve, connect, text, last):
    server = await serve()
    model = await connect("openai", server)
    said = ["<think>", "SELECT", " 1", "</think>", "\n\n", "SELECT", last]
    server.intercept = lambda path, body: answer({"content": text, "reasoning": "SELECT 1"}, tokens=said)
    assert (await model.complete(replace(ASK, logprobs=True))).completions == (Completion(text, (-5, -6)),)


async def test_content_may_be_a_list_of_parts(serve, connect):
    server = await serve()
    model = await connect("openai", server)
    parts = [{"type": "thinking", "text": "Hm"}, {"type": "text", "text": "SELECT"}, {"type": "text", "text": " 1"}]
    server.intercept = lambda path, body: answer({"content": parts})
    assert (await model.complete(ASK)).completions == (Completion("SELECT 1"),)


@pytest.mark.parametrize(("owner", "arguments"), [("llamacpp", {"enable_thinking": False}), ("library", None)])
async def test_an_older_llama_cpp_is_told_not_to_think_in_its_own_way(serve, connect, owner, arguments):
    server = await serve()
    server.intercept = lambda path, body: (
        (200, {"data": [{"id": "m", "owned_by": owner}]}) if path == "models" else None
    )
    await (await connect("openai", server)).complete(ASK)
    assert server.bodies()[0].get("chat_template_kwargs") == arguments
