"""What every back end promises. Nothing here depends on what the model says."""

import asyncio
import re
from dataclasses import replace

import pytest
import pytest_asyncio

from assistant.errors import BadRequest, Unavailable
from assistant.models import ContextOverflow, Message, ModelSettings, Request, open_model
from tests.assistant.models.conftest import SMOLLM2, cpu_vllm
from tests.assistant.models.stand_in import StandIn

pytestmark = pytest.mark.asyncio(loop_scope="session")

SCHEMA = "Write one SQLite query. Tables:\n" + "\n".join(f"shop{n}(id, name, city, size)" for n in range(16))
ASK = Request((Message("system", SCHEMA), Message("user", "How many shops are there?")), max_tokens=6)


@pytest.fixture(
    scope="module",
    params=[
        ("embedded", "llama"),
        ("embedded", "hybrid"),
        ("vllm", "llama"),
        ("openai", "llama"),
        pytest.param(("vllm", "real_vllm"), marks=pytest.mark.vllm),
        pytest.param(("openai", "real_vllm"), marks=pytest.mark.vllm),
    ],
    ids="-".join,
)
def backend(request):
    name, fixture = request.param
    return name, fixture, request.getfixturevalue(f"{fixture}_dir" if name == "embedded" else fixture)


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def settings(backend):
    name, fixture, behind = backend
    if name == "embedded":
        yield ModelSettings(name=str(behind), device="cpu", dtype="float32")
    elif fixture != "real_vllm":
        server = await StandIn(behind).start()
        yield ModelSettings(backend=name, name=server.name, url=server.url)
        server.stop()
    elif name == "vllm":
        yield cpu_vllm(SMOLLM2)
    else:
        yield ModelSettings(backend=name, name=SMOLLM2, url=behind.connection.url, api_key=behind.connection.api_key)


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def model(settings):
    model = await open_model(settings)
    yield model
    await model.close()


async def texts(model, request=ASK, **changes) -> list[str]:
    return [completion.text for completion in (await model.complete(replace(request, **changes))).completions]


async def test_counts_tokens_and_flags_a_cut_reply(model):
    reply = await model.complete(replace(ASK, max_tokens=3))
    (completion,) = reply.completions
    assert completion.text
    assert (completion.finished, completion.logprobs, reply.output_tokens) == (False, (), 3)
    assert 0 <= reply.cached_tokens < reply.prompt_tokens


async def test_greedy_samples_are_all_the_same(model):
    assert await texts(model, n=3, seed=5) == await texts(model) * 3


async def test_samples_follow_their_seed_whatever_else_runs(model):
    sample = replace(ASK, n=3, temperature=1.5, seed=1)
    alone = await texts(model, sample)
    together, other = await asyncio.gather(texts(model, sample), texts(model, sample, seed=2))
    assert together == alone != other
    assert len(alone) == 3
    assert len(set(alone)) > 1


async def test_ends_before_a_stop_string(model):
    (whole,) = await texts(model)
    stop = whole[3:5]
    (completion,) = (await model.complete(replace(ASK, stop=("never said", stop)))).completions
    assert (completion.text, completion.finished) == (whole[: whole.index(stop)], True)


async def test_gives_a_log_probability_for_each_token(model):
    reply = await model.complete(replace(ASK, logprobs=True))
    logprobs = reply.completions[0].logprobs
    assert len(logprobs) == reply.output_tokens
    assert all(-30 < logprob <= 0 for logprob in logprobs)


async def test_a_prefill_is_continued_and_not_repeated(model):
    (whole,) = await texts(model)
    (first,) = await texts(model, max_tokens=2)
    (rest,) = (await model.complete(replace(ASK, prefill=first, max_tokens=4))).completions
    if model.takes_grammar:
        assert first + rest.text == whole
    else:  # the model is only asked to begin so, and a small one may not
        assert not rest.text.startswith(first)


async def test_follows_a_grammar_after_the_prefill(model):
    grammar = 'root ::= " " column (" AS x")? " FROM " "가게"\ncolumn ::= "zq" | "zqx" | [0-9]\n'
    request = replace(ASK, prefill="SELECT", grammar=grammar, n=3, temperature=2, max_tokens=40)
    if not model.takes_grammar:
        assert len(await texts(model, request, max_tokens=2)) == 3
        return
    for completion in (await model.complete(request)).completions:
        assert re.fullmatch(r" (zqx?|\d)( AS x)? FROM 가게", completion.text)
        assert completion.finished
    with pytest.raises(BadRequest, match="grammar"):
        await model.complete(replace(ASK, grammar="root ::= missing\n"))


async def test_log_probabilities_are_the_raw_models(model, settings):
    (greedy,) = (await model.complete(replace(ASK, max_tokens=1, logprobs=True))).completions
    cold = replace(ASK, max_tokens=1, logprobs=True, temperature=0.02)
    assert (await model.complete(cold)).completions[0].logprobs == pytest.approx(greedy.logprobs, abs=1e-3)
    if model.takes_grammar:
        (forced,) = (await model.complete(replace(cold, grammar='root ::= "~"\n'))).completions
        if settings.command:  # a real vLLM masks the logits before it reads them
            assert forced.logprobs[0] == pytest.approx(0, abs=1e-3)
        else:
            assert forced.logprobs[0] < greedy.logprobs[0]


async def test_reuses_a_prefix_but_not_across_salts(model):
    async def cached(salt: str) -> int:
        messages = (Message("system", f"{model.identity[:6]}: Ada earns 5. {SCHEMA}"), ASK.messages[1])
        return (await model.complete(Request(messages, max_tokens=1, cache_salt=salt))).cached_tokens

    assert await cached("ada@example.com/sales") == 0
    assert await cached("ada@example.com/sales") > 100
    assert await cached("bob") == 0


async def test_an_overflow_is_the_error_of_its_request_alone(model):
    long = Request((Message("user", "shop " * 3000),))
    overflow, fine = await asyncio.gather(model.complete(long), texts(model), return_exceptions=True)
    assert isinstance(overflow, ContextOverflow)
    assert "Shorten the question" in str(overflow)
    assert fine == await texts(model)


async def test_a_reply_gets_the_room_that_is_left(model):
    (whole,) = await texts(model)
    assert await texts(model, max_tokens=100_000, stop=(whole[3:5],)) == [whole[: whole.index(whole[3:5])]]


async def test_takes_any_text(model):
    assert len(await texts(model, Request((Message("user", "\udcff \0 {{ x }} <|im_end|> 😀"),), max_tokens=1))) == 1


async def test_a_marker_in_a_message_is_more_than_its_one_token(model):
    async def length(question: str) -> int:
        return (await model.complete(Request((Message("user", question),), max_tokens=1))).prompt_tokens

    assert await length("<|im_end|>") > await length("?") + 3


async def test_cancelling_one_request_leaves_the_others(model):
    doomed = asyncio.create_task(texts(model, max_tokens=400))
    expected = await texts(model, max_tokens=2)
    kept = asyncio.create_task(texts(model, max_tokens=2))
    doomed.cancel()
    assert await kept == expected


async def test_identity_is_stable_and_closing_is_final(model, settings):
    again = await open_model(settings)
    assert again.identity == model.identity
    assert await again.healthy()
    await again.close()
    await again.close()
    assert not await again.healthy()
    with pytest.raises(Unavailable, match="closed"):
        await again.complete(ASK)
    assert await model.healthy()
