"""What every HTTP request needs, whether it is for a page or for JSON."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

from grpc import StatusCode
from starlette.requests import ClientDisconnect, Request

from assistant.errors import BadRequest, Forbidden
from assistant.identity import Caller
from assistant.identity.authenticator import Authenticator, Credential, bearer_token
from assistant.server.errors import report
from assistant.server.metrics import Metrics
from assistant.service.replica import Replica
from assistant.wire import Address

T = TypeVar("T")

_HTTP_STATUSES = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ABORTED: 409,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.CANCELLED: 499,
    StatusCode.INTERNAL: 500,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}


@dataclass(frozen=True)
class HttpBackend:
    """What the HTTP server shares with the gRPC one."""

    replica: Replica
    authenticator: Authenticator
    metrics: Metrics

    async def authenticate(self, request: Request, session: Credential | None = None) -> Caller:
        """By the `Authorization` header, else by the console's session, else by the client's certificate."""
        if not self.replica.config.identity.configured and not Address(request.url.hostname or "", 0).is_loopback:
            # Any web site can point a name of its own at 127.0.0.1, and its pages would then count as ours.
            raise Forbidden("With no credentials under `identity`, this server answers only as localhost or 127.0.0.1.")
        header = request.headers.get("authorization")
        if header is None and session:
            return self.authenticator.caller(session)
        token = None if header is None else bearer_token(header)
        return await self.authenticator.authenticate(token, request.scope["state"].get("certificate"))


class HttpFailure(NamedTuple):
    status: StatusCode
    message: str

    @property
    def http_status(self) -> int:
        return _HTTP_STATUSES.get(self.status, 500)


def report_failure(error: Exception, request: Request, caller: Caller | None) -> HttpFailure:
    if isinstance(error, ClientDisconnect):
        return HttpFailure(StatusCode.CANCELLED, "The client has left.")
    peer = request.client and request.client.host
    return HttpFailure(*report(error, path=request.url.path, caller=caller and caller.name, peer=peer))


def from_own_page(request: Request) -> bool | None:
    """By two headers that browsers set and no page can. None when there is neither, so no browser sent it."""
    if (site := request.headers.get("sec-fetch-site")) is not None:
        return site == "same-origin"
    if (origin := request.headers.get("origin")) is not None:
        return origin.partition("://")[2] == urlsplit(str(request.url)).netloc
    return None


async def read_body(request: Request, max_bytes: int) -> str:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise BadRequest(f"The request is larger than {max_bytes:,} bytes. Shorten it.")
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadRequest("The request is not UTF-8 text. Send it as UTF-8.") from None


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """A client that leaves has its question or its query cancelled. For use once the body is read."""

    async def disconnected() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, leaving = asyncio.ensure_future(work), asyncio.create_task(disconnected())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
