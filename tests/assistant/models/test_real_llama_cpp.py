"""The `openai` back end on a real llama.cpp server, which `make test-llama-cpp` installs."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import replace

import httpx2
import pytest

from assistant.models import ContextOverflow, Message, ModelSettings, Request, open_model

pytestmark = pytest.mark.llama_cpp

ASK = Request((Message("user", "Write SQL that counts the rows of the table shops."),), max_tokens=8, logprobs=True)
# ChatML that thinks by default, as Qwen's does. Here that only makes the prompt longer.
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is not false %}Let me think.{% endif %}{% endif %}"
)


@pytest.fixture
def url():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        os.environ["LLAMA_SERVER"],
        "--model",
        os.environ["GGUF"],
        "--port",
        str(port),
        "--chat-template",
        TEMPLATE,
    ]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--ctx-size", "512", "--threads", "1"]) as server:
        try:
            deadline = time.monotonic() + 300
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(httpx2.HTTPError):
                    if httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success:
                        break
                time.sleep(0.5)
            else:
                pytest.fail("llama-server did not start")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


async def test_it_works_with_no_setting_but_its_address(url):
    model = await open_model(ModelSettings(backend="openai", name="small", url=url))
    try:
        assert await model.healthy()
        thinking = await model.complete(replace(ASK, thinking=True, max_tokens=1))
        # This also caches the prompt, which changes the rounding, and with it a greedy reply.
        assert (await model.complete(replace(ASK, max_tokens=1))).prompt_tokens < thinking.prompt_tokens
        reply = await model.complete(ASK)
        (greedy,) = reply.completions
        assert greedy.text
        assert len(greedy.logprobs) == reply.output_tokens

        stop = greedy.text[4:7]
        (stopped,) = (await model.complete(replace(ASK, stop=(stop,)))).completions
        assert (stopped.text, stopped.finished) == (greedy.text[: greedy.text.index(stop)], True)

        # More samples than the server has slots.
        samples = (await model.complete(replace(ASK, n=5, temperature=1.5, max_tokens=4))).completions
        assert len(samples) == 5
        assert len({sample.text for sample in samples}) > 1

        # So few tokens for its length that it is checked for a cut, and found whole.
        assert (await model.complete(Request((Message("user", " responsibilities" * 240),), max_tokens=1))).completions

        with pytest.raises(ContextOverflow, match=r"context size \(512 tokens\)"):
            await model.complete(Request((Message("user", "shop " * 3000),)))
    finally:
        await model.close()
