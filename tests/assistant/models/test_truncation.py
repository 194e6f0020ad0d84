"""A server that cuts prompts as Ollama does: first the oldest messages, then all but half of its context."""

import pytest

from assistant.models import ContextOverflow, Message, Request

CONTEXT = 4096


@pytest.fixture
def cutting(serve, connect):
    async def start(characters_per_token=4, fingerprint="fp_ollama"):
        def reply(path, body):
            system, *later = (len(message["content"]) // characters_per_token for message in body["messages"])
            while system + sum(later) > CONTEXT and len(later) > 1:
                del later[0]
            tokens = system + sum(later)
            usage = {"prompt_tokens": tokens if tokens <= CONTEXT else CONTEXT // 2 + 2}
            choices = [{"message": {"content": "SELECT 1"}}]
            return 200, {"choices": choices, "usage": usage, "system_fingerprint": fingerprint}

        server = await serve()
        model = await connect("openai", server)
        server.intercept = reply
        return server, model

    return start


def prompt(schema_characters, *turns):
    later = (Message(("user", "assistant")[index % 2], turn) for index, turn in enumerate([*turns, "How many?"]))
    return Request((Message("system", "s" * schema_characters), *later))


@pytest.mark.parametrize("fingerprint", ["fp_ollama", None])
async def test_half_a_schema_is_an_error_that_names_the_fix(cutting, fingerprint):
    _, model = await cutting(fingerprint=fingerprint)
    with pytest.raises(ContextOverflow, match=r"context size: it read 2,050 tokens of 17,009 .*CONTEXT_LENGTH=16384"):
        await model.complete(prompt(17_000))


async def test_a_dropped_question_is_noticed(cutting):
    _, model = await cutting()
    await model.complete(prompt(16_000))
    with pytest.raises(ContextOverflow):
        await model.complete(prompt(16_000, "q" * 400, "SELECT 2"))


@pytest.mark.parametrize(
    ("characters_per_token", "fingerprint", "calls"), [(4, None, 3), (4, "fp_ollama", 4), (8, None, 6)]
)
async def test_a_whole_prompt_passes_and_is_sent_again_only_in_doubt(cutting, characters_per_token, fingerprint, calls):
    server, model = await cutting(characters_per_token, fingerprint)
    for size in 12_000, 12_000, 9_000:
        assert (await model.complete(prompt(size))).completions[0].text == "SELECT 1"
    assert len(server.bodies()) == calls
