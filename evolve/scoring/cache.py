"""The model as scoring asks it: replies are kept on disk, and an outage is told from the failure of one request.

Drafts ignore the role, so roles, later runs and other harnesses all share the replies.
"""

import asyncio
import hashlib
import json
import sqlite3
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from assistant.errors import RolesqlError, SetupError, Unavailable
from assistant.models.protocol import Completion, Message, Model, ModelResponse, ModelWrapper, Request

_FORMAT_VERSION = 1  # part of every key, so that entries of another format are never read
_GREETING = Request((Message("user", "Hello"),), max_tokens=1)


class ReplyStore:
    """Survives a kill, and several processes may share it. The keys carry the format's version."""

    def __init__(self, path: Path) -> None:
        try:
            self._connection = sqlite3.connect(path, isolation_level=None, timeout=60)
            self._connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)"
            )
        except sqlite3.Error as error:
            raise SetupError(f"cannot open the reply cache {path}: {error}. Delete it to start afresh.") from None

    def get(self, key: str) -> str | None:
        found = self._connection.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchall()
        return found[0][0] if found else None

    def __setitem__(self, key: str, reply: str) -> None:
        self._connection.execute("REPLACE INTO replies VALUES (?, ?)", (key, reply))

    def close(self) -> None:
        self._connection.close()


class CachedModel(ModelWrapper):
    """A Model that answers a request once, however many ask it, at the same time or later."""

    def __init__(self, model: Model, store: ReplyStore | dict[str, str]) -> None:
        super().__init__(model)
        self._store = store
        self._pending: dict[str, asyncio.Task[ModelResponse]] = {}
        self._waiting: Counter[asyncio.Task[ModelResponse]] = Counter()
        self.calls = 0
        """Requests that reached the model."""

    async def complete(self, request: Request) -> ModelResponse:
        # A salt changes no reply, and no caller can time this cache. So roles with the same prompt share its reply.
        asked = asdict(request) | {"cache_salt": None}
        del asked["shares_system"]
        key = hashlib.sha256(json.dumps([_FORMAT_VERSION, self.identity, asked]).encode()).hexdigest()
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

    async def _fetch(self, key: str, request: Request) -> ModelResponse:
        self.calls += 1
        reply = await self._model.complete(request)
        self._store[key] = json.dumps(asdict(reply))
        return reply


class RequestFailed(RolesqlError):
    """Twice over, the model failed on this request and then answered another. It counts against its question."""


class OutageDetector(ModelWrapper):
    """A Model that raises Unavailable, which stops the work, only when it can answer nothing."""

    async def complete(self, request: Request) -> ModelResponse:
        for _ in range(2):
            try:
                return await self._model.complete(request)
            except Unavailable as error:
                if not await self._answers():
                    raise
                message = str(error)
        raise RequestFailed(message)

    async def _answers(self) -> bool:
        """Not `healthy`: a server lists its models while it is swamped, or when it has lost the adapter."""
        with suppress(Unavailable):
            await self._model.complete(_GREETING)
            return True
        return False


def _decode(stored: str) -> ModelResponse:
    fields = json.loads(stored)
    completions = (
        Completion(**completion | {"logprobs": tuple(completion["logprobs"])}) for completion in fields["completions"]
    )
    return ModelResponse(**fields | {"completions": tuple(completions)})
