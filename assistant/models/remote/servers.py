"""HTTP to one or several model servers: spreading, failing over, and saying plainly what went wrong."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from assistant.config.model import ModelSettings
from assistant.errors import Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")
Shape = TypeVar("Shape", bound=BaseModel)

_CONNECT_SECONDS = 5
_IDLE_SECONDS = 3  # vLLM hangs up after five, and a request sent just then would be lost
_REST_SECONDS = 10
_RETRIES = 2
_LONGEST_RETRY_AFTER_SECONDS = 600  # so that one wrong header cannot shut a server out for a day
_BACK_OFF = wait_random_exponential(multiplier=0.5, max=2)


class ServerError(Unavailable):
    """This server cannot answer now. Another one may, or this one later."""


class ServerTimeout(ServerError):
    """It used up the whole time-out."""


class RequestRejected(Unavailable):
    """The server read the request and refused it, as it would again."""

    def __init__(self, message: str, status: int, quoted: str) -> None:
        super().__init__(message, quoted=quoted)
        self.status = status


class ServedModel(BaseModel):
    id: str
    root: str | None = None
    owned_by: object = None


class _ModelList(BaseModel):
    data: list[ServedModel]


class ModelServer:
    def __init__(self, url: str, settings: ModelSettings) -> None:
        address = httpx2.URL(url)
        key = settings.api_key.get_secret_value() if settings.api_key else ""
        self.name = f"{address.scheme}://{address.netloc.decode()}{address.path}"
        self.in_flight = 0
        self.used_at = 0.0
        self.paused_until = 0.0
        self.retry_at = 0.0
        self._secrets = [secret for secret in (key, address.password) if secret]
        self._seconds = settings.timeout_seconds
        self._client = httpx2.AsyncClient(
            base_url=address,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=_IDLE_SECONDS),
            # A proxy that the environment names must not see prompts meant for this machine.
            trust_env=address.host not in ("localhost", "127.0.0.1", "::1"),
        )

    @property
    def is_paused(self) -> bool:
        """After its pause it takes one request at a time until one succeeds, since a dead host can fail slowly."""
        return time.monotonic() < self.paused_until or bool(self.paused_until and self.in_flight)

    async def wait_as_asked(self) -> None:
        """A `Retry-After` holds for every request, not only the one that got it."""
        seconds = self.retry_at - time.monotonic()
        if seconds > self._seconds:
            raise ServerError(
                f"The model server at {self.name} asks for a wait of {seconds:.0f} s, which is longer than "
                "`model.timeout_seconds`. Try again then, or raise its rate limit."
            )
        if seconds > 0:
            await asyncio.sleep(seconds)

    async def models(self) -> list[ServedModel]:
        seconds = min(self._seconds, _CONNECT_SECONDS)
        return self._read(await self.send("GET", "models", seconds=seconds), _ModelList).data

    async def post(self, path: str, body: dict[str, Any], shape: type[Shape]) -> Shape:
        return self._read(await self.send("POST", path, body), shape)

    async def send(self, method: str, path: str, body: Any = None, seconds: float | None = None) -> httpx2.Response:
        if self._client.is_closed:
            raise Unavailable("The model has been closed.")
        seconds = seconds or self._seconds
        try:
            # httpx2's own time-out is per read, which a server that drips bytes never reaches.
            async with asyncio.timeout(seconds):
                response = await self._client.request(method, path, json=body)
        except TimeoutError:
            raise ServerTimeout(
                f"The model server at {self.name} did not answer within {seconds:g} s. "
                "Check its load, or raise `model.timeout_seconds`."
            ) from None
        except httpx2.HTTPError as error:
            raise ServerError(
                f"Cannot reach the model server at {self.name} ({self._clean(str(error)) or type(error).__name__}). "
                "Check that it is running, and `model.url`."
            ) from None
        if response.is_success:
            return response
        status, detail = response.status_code, self._clean(_error_text(response))
        said = f"The model server at {self.name} answered {status}"
        if status == 401:  # its text may quote a part of the key
            raise RequestRejected(f"{said}: it refuses the key. Check `model.api_key`.", status, "")
        if status in (408, 429) or status >= 500:
            self.retry_at = max(self.retry_at, time.monotonic() + _retry_after(response))
            raise ServerError(f"{said}: {detail}. Its log may say more.", quoted=detail)
        advice = " Check `model.name`, and that `model.url` ends in /v1." if status == 404 or status < 400 else ""
        raise RequestRejected(f"{said}: {detail}.{advice}", status, detail)

    async def close(self) -> None:
        await self._client.aclose()

    def _read(self, response: httpx2.Response, shape: type[Shape]) -> Shape:
        try:
            return shape.model_validate_json(response.content)
        except ValidationError:
            raise ServerError(
                f"The server at {self.name} does not answer as an OpenAI-compatible one does. "
                "Check that `model.url` names a model server, and ends in /v1."
            ) from None

    def _clean(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join("".join(c if c.isprintable() else " " for c in text[:400]).split()).rstrip(".")


def _retry_after(response: httpx2.Response) -> float:
    """In seconds. The header holds seconds or a date."""
    header = response.headers.get("retry-after", "0")
    try:
        if header[:1].isdigit():
            seconds = float(header)
        else:
            seconds = (parsedate_to_datetime(header).replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
    except ValueError:
        return 0
    return min(seconds, _LONGEST_RETRY_AFTER_SECONDS)


def _error_text(response: httpx2.Response) -> str:
    with suppress(ValueError):
        match response.json():
            case {"error": {"message": str(text)}} | {"error": str(text)} | {"message": str(text)}:
                return text
            case {"detail": detail}:
                return str(detail)
    return response.reason_phrase


class ServerPool:
    def __init__(self, settings: ModelSettings) -> None:
        self.all = [ModelServer(url, settings) for url in settings.url]

    async def call(self, work: Callable[[ModelServer], Awaitable[T]]) -> T:
        """Run `work` on the least busy server. After an error it moves to another at once, or waits and tries again."""
        retrying = AsyncRetrying(
            retry=retry_if_exception(self._worth_retrying),
            stop=stop_after_attempt(len(self.all) + _RETRIES),
            wait=lambda state: 0 if self._any_available() else _BACK_OFF(state),
            reraise=True,
        )
        return await retrying(self._attempt, work, Counter())

    async def any_passes(self, check: Callable[[ModelServer], Awaitable[object]]) -> bool:
        with suppress(Unavailable):
            await self.on_all(check)
            return True
        return False

    async def on_all(self, work: Callable[[ModelServer], Awaitable[object]]) -> None:
        """Run `work` on all servers. One success is enough; those that fail are paused."""
        results = await asyncio.gather(*map(work, self.all), return_exceptions=True)
        errors = {
            server: result
            for server, result in zip(self.all, results, strict=True)
            if isinstance(result, BaseException)
        }
        if len(errors) == len(self.all):
            raise errors[self.all[0]]
        for server, error in errors.items():
            self._pause(server, error)

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self.all))

    async def _attempt(self, work: Callable[[ModelServer], Awaitable[T]], tried: Counter[ModelServer]) -> T:
        # Untried ones first. Dead servers are the least busy, and two that fail slowly outlast each other's pauses.
        server = min(self.all, key=lambda s: (tried[s], s.paused_until if s.is_paused else 0, s.in_flight, s.used_at))
        tried[server] += 1
        server.in_flight += 1
        server.used_at = time.monotonic()
        try:
            await server.wait_as_asked()
            result = await work(server)
        except ServerError as error:
            self._pause(server, error)
            raise
        finally:
            server.in_flight -= 1
        server.paused_until = 0
        return result

    def _pause(self, server: ModelServer, cause: BaseException) -> None:
        was_healthy = not server.paused_until
        server.paused_until = max(time.monotonic() + _REST_SECONDS, server.retry_at)
        if was_healthy and self._any_available():  # the caller will see no error, so nothing else would tell of it
            log.warning("Going on without a model server until it answers again. %s", cause)

    def _any_available(self) -> bool:
        return not all(server.is_paused for server in self.all)

    def _worth_retrying(self, error: BaseException) -> bool:
        # Asking an overloaded server the same again would only add to its load.
        return self._any_available() if isinstance(error, ServerTimeout) else isinstance(error, ServerError)
