"""An HTTP server that speaks vLLM's API in front of any Model, and misbehaves on demand.

`make test-vllm` runs the same contract against the real thing, which keeps this honest.
"""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import safe_open

from assistant.errors import BadRequest
from assistant.models import ContextOverflow, Message, Model, Request

Response = tuple[int, object] | tuple[int, object, str]  # the last is a header line


def error(status: int, message: str) -> Response:
    return status, {"error": {"message": message}}


class StandIn:
    def __init__(self, model: Model, name: str = "stand-in") -> None:
        self.model = model
        self.name = name
        self.adapters: dict[str, Path] = {}
        self.adapter_keys = "base_model.model.model."
        """As in vLLM, an adapter whose keys begin otherwise loads, and changes nothing."""
        self.intercept: Callable[[str, dict], Response | None] = lambda path, body: None
        self.seen: list[tuple[str, dict]] = []
        self.headers: dict[str, str] = {}

    async def start(self, port: int = 0) -> "StandIn":
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", port)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"
        return self

    def stop(self) -> None:
        self._server.close()

    def bodies(self, path: str = "chat/completions") -> list[dict]:
        return [body for seen, body in self.seen if seen == path]

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            self.headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
            body = json.loads(await reader.readexactly(int(self.headers.get("content-length", 0))) or "{}")
            work = asyncio.create_task(self._route(start.split()[1].removeprefix("/v1/"), body))
            gone = asyncio.create_task(reader.read(1))
            await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
            gone.cancel()
            if not work.cancel():
                status, answer, *headers = work.result()
                content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
                head = "\r\n".join([f"HTTP/1.1 {status} Status", "Connection: close", *headers])
                writer.write(f"{head}\r\n\r\n".encode() + content)
        writer.close()

    async def _route(self, path: str, body: dict) -> Response:
        self.seen.append((path, body))
        if response := self.intercept(path, body):
            return response
        if path == "models":
            return 200, {"data": [{"id": name} for name in (self.name, *self.adapters)]}
        if path == "load_lora_adapter":
            self.adapters[body["lora_name"]] = Path(body["lora_path"])
            return 200, b"Success"
        if body.get("model") not in (self.name, *self.adapters):
            return error(404, f"The model `{body.get('model')}` does not exist.")
        if path == "completions":
            return 200, {"choices": [{"logprobs": {"token_logprobs": [-1.0 - self._moves(body["model"])]}}]}
        try:
            return await self._chat(body)
        except ContextOverflow:
            return error(400, "This model's maximum context length is 1024 tokens.")
        except BadRequest:
            return error(400, "Invalid grammar specification.")

    def _moves(self, name: str) -> bool:
        if name not in self.adapters:
            return False
        with safe_open(self.adapters[name] / "adapter_model.safetensors", "pt") as weights:
            keys = [key for key in weights.offset_keys() if key.startswith(self.adapter_keys) and "lora_B" in key]
            return any(weights.get_tensor(key).any() for key in keys)

    async def _model_named(self, name: str) -> Model:
        return self.model

    async def _chat(self, body: dict) -> Response:
        if body.get("n", 1) > 1 and body["temperature"] == 0:
            return error(400, "n must be 1 when using greedy sampling")
        messages = [Message(**message) for message in body["messages"]]
        prefill = messages.pop().content if body.get("continue_final_message") else ""
        request = Request(
            tuple(messages),
            prefill,
            n=body.get("n", 1),
            temperature=body["temperature"],
            max_tokens=body.get("max_tokens") or body.get("max_completion_tokens") or 1024,
            stop=tuple(body.get("stop", ())),
            seed=body.get("seed", 0),
            grammar=body.get("structured_outputs", {}).get("grammar"),
            logprobs=body.get("logprobs", False),
            cache_salt=body.get("cache_salt"),
        )
        reply = await (await self._model_named(body["model"])).complete(request)
        choices = [
            {
                "message": {"content": completion.text},
                "finish_reason": "stop" if completion.finished else "length",
                "logprobs": {
                    "content": [
                        {"token": completion.text[at : at + 1], "logprob": logprob}
                        for at, logprob in enumerate(completion.logprobs)
                    ]
                },
            }
            for completion in reply.completions
        ]
        usage = {
            "prompt_tokens": reply.prompt_tokens,
            "completion_tokens": reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        }
        return 200, {"choices": choices, "usage": usage}
