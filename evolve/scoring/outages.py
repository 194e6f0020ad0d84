"""Tells an outage, which must stop the work, from the failure of one request, which counts against its question."""

from contextlib import suppress

from assistant.errors import RolesqlError, Unavailable
from assistant.models.protocol import Message, ModelResponse, ModelWrapper, Request

_GREETING = Request((Message("user", "Hello"),), max_tokens=1)


class RequestFailed(RolesqlError):
    """Twice over, the model failed on this request and then answered another."""


class OutageDetector(ModelWrapper):
    """A Model that raises Unavailable only when it can answer nothing."""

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
