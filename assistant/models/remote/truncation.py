"""Noticing that a server cut a prompt to fit its context and answered all the same, as Ollama does."""

from typing import Any

from assistant.models.protocol import ContextOverflow
from assistant.models.remote.chat import ChatResponse, chat
from assistant.models.remote.servers import ModelServer

_ALWAYS_FITS_BYTES = 4000
_MOST_CHARACTERS_PER_TOKEN = 5
_PADDING = " 1 2 3 4"
_SHORT_REPLY = {"max_tokens": 16, "max_completion_tokens": 16}


class TruncationCheck:
    """No reply says that its prompt was cut. But a cut prompt's count of tokens does not grow when text is added."""

    def __init__(self) -> None:
        self._fitted_bytes: dict[ModelServer, int] = {}

    async def check(self, server: ModelServer, body: dict[str, Any], answer: ChatResponse) -> None:
        text = "".join(message["content"] for message in body["messages"])
        size, fitted = len(text.encode()), self._fitted_bytes.get(server, 0)
        if not answer.prompt or size <= _ALWAYS_FITS_BYTES:
            return
        too_few_tokens = len(text) > _MOST_CHARACTERS_PER_TOKEN * answer.prompt
        # Ollama first drops the oldest messages, which can be too small a part of the prompt to show in the ratio.
        may_lack_messages = answer.system_fingerprint == "fp_ollama" and size > fitted
        if not (too_few_tokens or may_lack_messages):
            return
        if (await chat(server, _padded(body))).prompt <= answer.prompt:
            raise ContextOverflow(
                f"The model server at {server.name} cut the prompt to fit its context size: it read {answer.prompt:,} "
                f"tokens of {len(text):,} characters. Serve the model with a longer context. For Ollama, restart the "
                f"server with OLLAMA_CONTEXT_LENGTH={max(16384, 1 << (size // 2).bit_length())}."
            )
        self._fitted_bytes[server] = max(size, fitted)


def _padded(body: dict[str, Any]) -> dict[str, Any]:
    """With more text in the message that is dropped first. What precedes it stays in the server's cache."""
    messages = [dict(message) for message in body["messages"]]
    next((message for message in messages if message["role"] != "system"), messages[-1])["content"] += _PADDING
    return {key: _SHORT_REPLY.get(key, value) for key, value in body.items() if key != "n"} | {"messages": messages}
