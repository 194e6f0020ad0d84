"""A model whose replies a test writes, for testing the logic around a model."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from itertools import cycle, islice

from assistant.models.protocol import Completion, ModelResponse, Request

Scripted = str | Sequence[str | Completion]


class ScriptedModel:
    """`script` may be async, and may raise. What it returns is repeated or cut to `request.n` completions.

    Like a real model it leaves the prefill out, so a script can return whole statements. A word counts as a token.
    """

    def __init__(
        self,
        script: Callable[[Request], Scripted | Awaitable[Scripted]],
        *,
        identity: str = "scripted",
        takes_grammar: bool = True,
    ) -> None:
        self.script = script
        self.identity = identity
        self.takes_grammar = takes_grammar
        self.requests: list[Request] = []
        self.closed = False

    async def complete(self, request: Request) -> ModelResponse:
        self.requests.append(request)
        scripted = self.script(request)
        if inspect.isawaitable(scripted):
            scripted = await scripted
        replies = islice(cycle([scripted] if isinstance(scripted, str) else scripted), request.n)
        completions = tuple(_completion(reply, request) if isinstance(reply, str) else reply for reply in replies)
        return ModelResponse(
            completions,
            prompt_tokens=sum(len(message.content.split()) for message in request.messages),
            output_tokens=sum(len(completion.text.split()) for completion in completions),
        )

    async def healthy(self) -> bool:
        return not self.closed

    async def close(self) -> None:
        self.closed = True


def _completion(text: str, request: Request) -> Completion:
    text = text.removeprefix(request.prefill)
    return Completion(text, tuple(-0.1 for _ in text.split() if request.logprobs))
