"""The model's recent replies, so that a repeated question costs no call. Its drafts are still checked and run anew."""

import hashlib
from collections.abc import Hashable

from cachetools import TTLCache

from assistant.models.protocol import Model, ModelResponse, ModelWrapper, Request

# A remote server can put other weights behind the same name.
_SECONDS = 3600

Replies = TTLCache[Hashable, ModelResponse]


def new_replies(size: int) -> Replies:
    return TTLCache(size, _SECONDS)


class RememberingModel(ModelWrapper):
    """For one question. The key holds the whole request with its salt, so callers share what a prefix cache would."""

    def __init__(self, model: Model, replies: Replies, scope: Hashable) -> None:
        super().__init__(model)
        self._replies = replies
        self._scope = scope
        self.hits = 0

    async def complete(self, request: Request) -> ModelResponse:
        key = self._scope, hashlib.sha256(repr(request).encode()).digest()
        if reply := self._replies.get(key):
            self.hits += 1
            return reply
        reply = await self._model.complete(request)
        if self._replies.maxsize and all(completion.finished for completion in reply.completions):
            self._replies[key] = ModelResponse(reply.completions)  # with no tokens to count again
        return reply
