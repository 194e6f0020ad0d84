"""A model server as a process of its own: `python -m tests.assistant.models.served MODEL PORT`.

It speaks vLLM's API and really runs the model, with whichever adapter a request names. It prints its address, and then
the name that each chat request asks for.
"""

import asyncio
import sys

from assistant.models import Model, ModelSettings, open_model
from tests.assistant.models.stand_in import Response, StandIn


class Served(StandIn):
    def __init__(self, model: Model, name: str) -> None:
        super().__init__(model, name)
        self._opened: dict[str, asyncio.Task[Model]] = {}

    async def _chat(self, body: dict) -> Response:
        print(body["model"], flush=True)
        return await super()._chat(body)

    async def _model_named(self, name: str) -> Model:
        if name in self.adapters and name not in self._opened:
            self._opened[name] = asyncio.create_task(_open(self.name, adapter=self.adapters[name]))
        return await asyncio.shield(self._opened[name]) if name in self.adapters else self.model


async def _open(name: str, **more) -> Model:
    return await open_model(ModelSettings(name=name, device="cpu", dtype="float32", **more))


async def main(name: str, port: str) -> None:
    print((await Served(await _open(name), name).start(int(port))).url, flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
