"""Remembering a model's replies. Drafts ignore the role, so every role that asks a question shares them."""

import asyncio
import hashlib
import json
from collections import Counter
from collections.abc import MutableMapping
from dataclasses import asdict

from assistant.models.protocol import Completion, Model, Relay, Reply, Request

_FORMAT_VERSION = 1  # part of every key, so that entries of another format are never read


class CachedModel(Relay):
    """A Model that answers a request once, however many ask it, at the same time or later."""

    def __init__(self, model: Model, store: MutableMapping[str, str]) -> None:
        super().__init__(model)
        self._store = store
        self._pending: dict[str, asyncio.Task[Reply]] = {}
        self._waiting: Counter[asyncio.Task[Reply]] = Counter()
        self.calls = 0
        """Requests that reached the model."""

    async def complete(self, request: Request) -> Reply:
        key = hashlib.sha256(json.dumps([_FORMAT_VERSION, self.identity, asdict(request)]).encode()).hexdigest()
        if (stored := self._store.get(key)) is not None:
            return _decode(stored)
        if key not in self._pending:
            self._pending[key] = asyncio.create_task(self._fetch(key, request))
        task = self._pending[key]
        self._waiting[task] += 1
        try:
            return await asyncio.shield(task)
        finally:
            self._waiting[task] -= 1
            if not self._waiting[task]:  # the model's work stops only when nobody wants it any more
                del self._waiting[task], self._pending[key]
                task.cancel()

    async def _fetch(self, key: str, request: Request) -> Reply:
        self.calls += 1
        reply = await self._model.complete(request)
        self._store[key] = json.dumps(asdict(reply))
        return reply


def _decode(stored: str) -> Reply:
    fields = json.loads(stored)
    completions = (Completion(**one | {"logprobs": tuple(one["logprobs"])}) for one in fields["completions"])
    return Reply(**fields | {"completions": tuple(completions)})
