"""The `openai` back end: any compatible server, with nothing assumed beyond the plain chat call."""

import asyncio
import re
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, get_args
from urllib.parse import urlsplit

from assistant.checkpoint import Checkpoint
from assistant.config.model import ModelSettings, OptionalParameter
from assistant.errors import SetupError, Unavailable
from assistant.models.markers import MARKERS
from assistant.models.protocol import Completion, ModelResponse, Request
from assistant.models.remote.chat import ChatChoice, ChatResponse, chat, chat_body, hashed_salt, once_if_greedy
from assistant.models.remote.servers import ModelServer, RequestRejected, ServerPool
from assistant.models.remote.truncation import TruncationCheck

# Each is refused by some of OpenAI's models, and those that do not reason answer the same without it.
_UNSUPPORTED_AT_OPENAI = ("reasoning_effort", "max_tokens", "stop")
# Their builds from before mid-2026 ignore `reasoning_effort`, and other servers refuse `chat_template_kwargs`.
_TEMPLATE_SERVERS = ("llamacpp", "vllm")
_MOST_STOPS = 4
_MOST_SAMPLES = 4  # llama.cpp refuses more than it has slots, which are four by default
_THOUGHT = re.compile(r"\s*<think>.*?(</think>|$)", re.DOTALL)


async def open_openai(settings: ModelSettings, checkpoint: Checkpoint) -> "OpenAIModel":
    if checkpoint.adapter:
        raise SetupError("The openai back end cannot load an adapter. Set `model.backend` to vllm or embedded.")
    servers = ServerPool(settings)
    model = OpenAIModel(servers, checkpoint.base, unsupported_parameters(settings))
    try:
        await servers.on_all(model.ping)
    except BaseException:
        await servers.close()
        raise
    return model


def unsupported_parameters(settings: ModelSettings) -> tuple[str, ...]:
    if settings.unsupported is not None:
        return settings.unsupported
    return _UNSUPPORTED_AT_OPENAI if any(urlsplit(url).hostname == "api.openai.com" for url in settings.url) else ()


class OpenAIModel:
    takes_grammar = False

    def __init__(self, servers: ServerPool, name: str, unsupported: tuple[str, ...]) -> None:
        self._name = name
        self._servers = servers
        self._unsupported = unsupported
        self._takes_template_arguments = False
        self._truncation = TruncationCheck()
        self.identity = f"openai/{self._name}@{','.join(sorted(server.name for server in self._servers.all))}"

    async def complete(self, request: Request) -> ModelResponse:
        return MARKERS.restore(await once_if_greedy(MARKERS.quote(request), self._sample))

    async def healthy(self) -> bool:
        return await self._servers.any_passes(self.ping)

    async def ping(self, server: ModelServer) -> None:
        try:
            self._takes_template_arguments |= any(
                model.owned_by in _TEMPLATE_SERVERS for model in await server.models()
            )
        except RequestRejected as error:
            if error.status not in (404, 405):  # not every server lists its models
                raise

    async def close(self) -> None:
        await self._servers.close()

    async def _sample(self, request: Request) -> ModelResponse:
        """Many servers give one completion whatever `n` says. Those still missing are asked for one by one."""
        first = await self._servers.call(partial(self._ask, request))
        singles = (replace(request, n=1, seed=hash((request.seed, i))) for i in range(len(first.choices), request.n))
        tasks = [asyncio.create_task(self._servers.call(partial(self._ask, single))) for single in singles]
        try:
            answers = [first, *await asyncio.gather(*tasks)]
        finally:
            for task in tasks:
                task.cancel()
        if not request.thinking and all(map(_only_thought, answers)):
            raise Unavailable(
                f"The model {self._name} spent all its {request.max_tokens} tokens on thinking, and wrote no reply. "
                "Turn thinking off on its server, choose a model that can do without, or raise the harness's "
                "`max_tokens`."
            )
        replies = [answer.reply(partial(_completion, request)) for answer in answers]
        return ModelResponse(
            tuple(completion for reply in replies for completion in reply.completions)[: request.n],
            sum(reply.prompt_tokens for reply in replies),
            sum(reply.cached_tokens for reply in replies),
            sum(reply.output_tokens for reply in replies),
        )

    async def _ask(self, request: Request, server: ModelServer) -> ChatResponse:
        body = self._body(request)
        try:
            answer = await chat(server, body)
        except RequestRejected as error:
            sent = [name for name in get_args(OptionalParameter) if name in body]
            if error.status not in (400, 422) or not sent:
                raise
            raise Unavailable(
                f"{error} If it refuses one of {', '.join(sent)}, add that to `model.unsupported`, "
                f"which is now [{', '.join(self._unsupported)}].",
                quoted=error.quoted,
            ) from None
        await self._truncation.check(server, body, answer)
        return answer

    def _body(self, request: Request) -> dict[str, Any]:
        if request.cache_salt is not None:
            # The API has no salts, but a server's prefix cache shares nothing between prompts that begin differently.
            first, *later = request.messages
            first = replace(first, content=f"Session {hashed_salt(request.cache_salt)[:16]}\n\n{first.content}")
            request = replace(request, messages=(first, *later))
        if request.prefill:
            # The API has no way to begin a reply, so the model is asked to. A stop string could then fire too early.
            *earlier, last = request.messages
            last = replace(last, content=f"{last.content}\n\nBegin your reply with exactly: {request.prefill}")
            request = replace(
                request, messages=(*earlier, last), stop=(), max_tokens=request.max_tokens + len(request.prefill)
            )
        body = chat_body(self._name, replace(request, n=min(request.n, _MOST_SAMPLES), stop=request.stop[:_MOST_STOPS]))
        if not request.thinking:
            body["reasoning_effort"] = "none"
            if self._takes_template_arguments:
                body["chat_template_kwargs"] = {"enable_thinking": False}
        if "max_tokens" in self._unsupported:
            body["max_completion_tokens"] = body["max_tokens"]
        return {key: value for key, value in body.items() if key not in self._unsupported}


def _only_thought(answer: ChatResponse) -> bool:
    return all(
        not choice.finished
        and (choice.has_reasoning or answer.reasoning or _THOUGHT.match(choice.text))
        and not _THOUGHT.sub("", choice.text).strip()
        for choice in answer.choices
    )


def _completion(request: Request, choice: ChatChoice) -> Completion:
    """What follows the prefill, up to a stop string. A reply that lacks the prefill is empty and unfinished."""
    text, start = choice.text, 0
    if not request.thinking and (thought := _THOUGHT.match(text)):
        start = thought.end()
    if opening := request.prefill.strip():
        # Only at the start of a line: elsewhere it is more likely prose, or the inside of another statement.
        word_end = r"(?![a-z])" if opening[-1].isalpha() else ""
        found = re.search(rf"^[ \t]*{re.escape(opening)}{word_end}", text[start:], re.MULTILINE | re.IGNORECASE)
        if not found:
            return Completion("", finished=False)
        start += found.end()
        if text.startswith(space := request.prefill[len(request.prefill.rstrip()) :], start):
            start += len(space)
    end = min((at for stop in request.stop if (at := text.find(stop, start)) >= 0), default=None)
    tokens = choice.tokens or []
    # The tokens may begin with reasoning that the text lacks. Those that split a character do not spell the text.
    spelled = "".join(token.token for token in tokens)
    if (skipped := spelled.rfind(text)) < 0:
        skipped = max(0, len(spelled) - len(text)) if choice.has_reasoning else 0
    ends = (token_end - skipped for token_end in accumulate(len(token.token) for token in tokens))
    logprobs = tuple(
        token.logprob
        for token, token_end in zip(tokens, ends, strict=True)
        if token_end > start and (end is None or token_end - len(token.token) <= end)
    )
    return Completion(text[start:end], logprobs, choice.finished or end is not None)
