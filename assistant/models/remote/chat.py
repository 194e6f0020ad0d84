"""The chat-completions call, as far as vLLM and other servers agree on it."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from random import Random
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from assistant.models.protocol import Completion, ContextOverflow, ModelResponse, Request
from assistant.models.remote.servers import ModelServer, RequestRejected, ServerError

_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum model length|max_model_len|prompt is too long", re.IGNORECASE
)
_LIMITS = ("max_tokens", "max_completion_tokens")


class TokenLogprob(BaseModel):
    token: str
    logprob: float


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    reasoning: object = None
    reasoning_content: object = None


class ChatChoice(BaseModel):
    message: _Message
    finish_reason: str | None = None
    tokens: list[TokenLogprob] | None = Field(None, validation_alias=AliasPath("logprobs", "content"))

    @property
    def text(self) -> str:
        content = self.message.content or ""
        return content if isinstance(content, str) else "".join(part.text for part in content if part.type == "text")

    @property
    def has_reasoning(self) -> bool:
        """Whether the server set some reasoning apart from the text."""
        message = self.message
        parts = message.content if isinstance(message.content, list) else []
        return bool(message.reasoning or message.reasoning_content) or any(part.type == "thinking" for part in parts)

    @property
    def finished(self) -> bool:
        return self.finish_reason not in ("length", "content_filter", "repetition")


class ChatResponse(BaseModel):
    choices: list[ChatChoice] = Field(min_length=1)
    prompt: int = Field(0, validation_alias=AliasPath("usage", "prompt_tokens"))
    cached: int | None = Field(None, validation_alias=AliasPath("usage", "prompt_tokens_details", "cached_tokens"))
    output: int = Field(0, validation_alias=AliasPath("usage", "completion_tokens"))
    reasoning: int | None = Field(
        None, validation_alias=AliasPath("usage", "completion_tokens_details", "reasoning_tokens")
    )
    system_fingerprint: str | None = None

    def reply(self, completion: Callable[[ChatChoice], Completion]) -> ModelResponse:
        return ModelResponse(tuple(map(completion, self.choices)), self.prompt, self.cached or 0, self.output)


def chat_body(model: str, request: Request) -> dict[str, Any]:
    body = {
        "model": model,
        # A lone surrogate, as from a mis-decoded terminal, has no UTF-8.
        "messages": [
            {"role": m.role, "content": m.content.encode(errors="replace").decode()} for m in request.messages
        ],
        "temperature": request.temperature,
        "max_tokens": request.max_tokens,
        # vLLM seeds a request's samples with seed, seed + 1, ..., so neighbouring seeds would repeat each other's.
        "seed": Random(request.seed).getrandbits(30),
    }
    optional = {"n": request.n if request.n > 1 else None, "stop": list(request.stop), "logprobs": request.logprobs}
    return body | {key: value for key, value in optional.items() if value}


def hashed_salt(cache_salt: str) -> str:
    """A salt that tells a server nothing of the caller, in a length and characters that vLLM takes."""
    return hashlib.sha256(cache_salt.encode(errors="surrogatepass")).hexdigest()


async def chat(server: ModelServer, body: dict[str, Any]) -> ChatResponse:
    try:
        answer = await server.post("chat/completions", body, ChatResponse)
    except RequestRejected as error:
        if not _OVERFLOW.search(error.quoted):
            raise
        if not body.keys() & _LIMITS:
            raise ContextOverflow(
                f"The prompt is longer than the model can read. Shorten the question or the conversation, or serve "
                f"the model with a longer context. The server said: {error.quoted}.",
                quoted=error.quoted,
            ) from None
    else:
        # A vLLM that is told to stop answers 200, with as much of each reply as it had written.
        if any(choice.finish_reason in ("abort", "error") for choice in answer.choices):
            raise ServerError(f"The model server at {server.name} broke its reply off. It may be shutting down.")
        return answer
    # Servers count the room for the reply too. With no limit set, the reply gets what room is left, if there is any.
    return await chat(server, {key: value for key, value in body.items() if key not in _LIMITS})


async def once_if_greedy(request: Request, complete: Callable[[Request], Awaitable[ModelResponse]]) -> ModelResponse:
    """Greedy samples are all the same, and vLLM refuses to make more than one."""
    if request.temperature > 0:
        return await complete(request)
    reply = await complete(replace(request, n=1))
    return replace(reply, completions=reply.completions[:1] * request.n)
