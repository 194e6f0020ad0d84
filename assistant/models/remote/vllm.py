"""The `vllm` back end: the chat call with vLLM's prefill, grammars, cache salts and live adapters."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from assistant.checkpoint import Checkpoint
from assistant.config.model import ModelSettings
from assistant.errors import BadRequest, SetupError
from assistant.models.markers import MARKERS
from assistant.models.protocol import Completion, ModelResponse, Request
from assistant.models.remote.adapters import AdapterRefused, folder_for_vllm, load_adapter, prove_effect
from assistant.models.remote.chat import ChatChoice, chat, chat_body, hashed_salt, once_if_greedy
from assistant.models.remote.servers import ModelServer, RequestRejected, ServerError, ServerPool
from assistant.models.remote.supervisor import VllmSupervisor

# vLLM would otherwise take these from the model's generation_config.json, and sample unlike the embedded back end.
_PLAIN_SAMPLING = {"top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1, "presence_penalty": 0}


class _WrongModelError(ServerError):
    """This server serves another model. In a list of servers, that is how two bases are served side by side."""


async def open_vllm(settings: ModelSettings, checkpoint: Checkpoint) -> "VllmModel":
    identity = await asyncio.to_thread(lambda: checkpoint.id)
    adapter = await asyncio.to_thread(folder_for_vllm, checkpoint) if checkpoint.adapter else None
    supervisor = None if settings.url else await VllmSupervisor.acquire(settings, checkpoint)
    servers = ServerPool(supervisor.connection if supervisor else settings)
    model = VllmModel(servers, checkpoint.base, identity, adapter, supervisor.release if supervisor else None)
    try:
        await model.prepare()
    except BaseException as error:
        await model.close()
        if isinstance(error, _WrongModelError | AdapterRefused):
            raise SetupError(str(error)) from None
        raise
    return model


class VllmModel:
    takes_grammar = True

    def __init__(
        self,
        servers: ServerPool,
        base: str,
        checkpoint_id: str,
        adapter: Path | None,
        on_close: Callable[[], Awaitable[None]] | None,
    ) -> None:
        self.identity = f"vllm/{checkpoint_id}"
        self._servers = servers
        self._base = base
        self._adapter = adapter
        # Named for its content, so replicas share one copy, and a name never comes to mean other weights. And for its
        # place: vLLM reads an evicted adapter again from where it first did, and another's folder may be gone by then.
        self._adapter_name = f"rolesql-{checkpoint_id}-{hashlib.sha256(bytes(adapter or Path())).hexdigest()[:8]}"
        self._on_close = on_close
        self._served_as: dict[ModelServer, str] = {}
        self._preparing = {server: asyncio.Lock() for server in servers.all}

    async def prepare(self) -> None:
        await self._servers.on_all(self._name_on)

    async def complete(self, request: Request) -> ModelResponse:
        reply = await once_if_greedy(MARKERS.quote(request), lambda sent: self._servers.call(partial(self._ask, sent)))
        return MARKERS.restore(reply)

    async def healthy(self) -> bool:
        return await self._servers.any_passes(self._base_on)

    async def close(self) -> None:
        on_close, self._on_close = self._on_close, None
        await self._servers.close()
        if on_close:
            await on_close()

    async def _ask(self, request: Request, server: ModelServer) -> ModelResponse:
        try:
            answer = await chat(server, _body(await self._name_on(server), request))
        except RequestRejected as error:
            if request.grammar and "grammar" in error.quoted.lower():
                raise BadRequest(f"vLLM cannot use the grammar: {error.quoted}.", quoted=error.quoted) from None
            if error.status != 404:
                raise
            # It has restarted, and has lost its adapters or serves something else.
            self._served_as.pop(server, None)
            answer = await chat(server, _body(await self._name_on(server), request))
        if len(answer.choices) != request.n:
            raise ServerError(f"The server at {server.name} ignores `n`. If it is not vLLM, use the openai back end.")
        return answer.reply(_completion)

    async def _name_on(self, server: ModelServer) -> str:
        """The name under which the server answers for this checkpoint, once it is proven to."""
        async with self._preparing[server]:
            if server not in self._served_as:
                name = base = await self._base_on(server)
                if self._adapter:
                    name = self._adapter_name
                    if all(model.id != name for model in await server.models()):
                        await load_adapter(server, name, self._adapter)
                    await prove_effect(server, base, name)
                self._served_as[server] = name
            return self._served_as[server]

    async def _base_on(self, server: ModelServer) -> str:
        models = await server.models()
        for model in models:
            if self._base in (model.id, model.root):
                return model.id
        raise _WrongModelError(
            f"The vLLM server at {server.name} serves {', '.join(model.id for model in models) or 'nothing'}, "
            f"not {self._base}. Check `model.name`, or add a server for it to `model.url`."
        )


def _body(model: str, request: Request) -> dict[str, Any]:
    body: dict[str, Any] = chat_body(model, request) | _PLAIN_SAMPLING
    body["chat_template_kwargs"] = {"enable_thinking": request.thinking}
    if request.prefill:
        body["messages"].append({"role": "assistant", "content": request.prefill})
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    if request.grammar:
        body["structured_outputs"] = {"grammar": request.grammar}
    if request.cache_salt is not None:
        body["cache_salt"] = hashed_salt(request.cache_salt)
    return body


def _completion(choice: ChatChoice) -> Completion:
    return Completion(choice.text, tuple(token.logprob for token in choice.tokens or ()), choice.finished)
