"""AssistantService as HTTP and JSON. A request has the fields of its gRPC message; a reply is that of `ask --json`."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message
from grpc import StatusCode
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from assistant.errors import BadRequest, Forbidden, NotFound
from assistant.identity import Caller
from assistant.messages import Reply, joined
from assistant.server.http.requests import (
    HttpBackend,
    HttpFailure,
    from_own_page,
    read_body,
    report_failure,
    while_connected,
)
from assistant.service.service import Service
from assistant.text import reply_object
from assistant.v1 import assistant_pb2 as pb
from assistant.wire import read_ask, read_feedback, read_scope, read_statement
from policy.nearest import suggestion

_MAX_BODY = 8 * 2**20  # as over gRPC

M = TypeVar("M", bound=Message)


@dataclass(frozen=True)
class _ApiCall:
    request: Request
    service: Service
    caller: Caller
    body: str

    def read(self, message: M) -> M:
        try:
            fields = json.loads(self.body.strip() or "{}", object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            raise BadRequest(f"The body is not JSON: {error}. Send one object.") from None
        if not isinstance(fields, dict):
            raise BadRequest('The body must be a JSON object, such as {"question": "How many orders?"}.')
        known = list(message.DESCRIPTOR.fields_by_name)
        for name in sorted(fields.keys() - {*known, *message.DESCRIPTOR.fields_by_camelcase_name}):
            hint = suggestion(name[:80], known) or f" The fields are: {', '.join(known)}."
            raise BadRequest(f"There is no field {name[:80]!r}.{hint}")
        for field in message.DESCRIPTOR.fields:
            if field.json_name != field.name and {field.json_name, field.name} <= fields.keys():
                raise BadRequest(f"{field.name!r} is repeated as {field.json_name!r}. Send one of them.")
        try:
            return json_format.ParseDict(fields, message)
        except (json_format.ParseError, ValueError, TypeError, OverflowError) as error:
            raise BadRequest(f"The request cannot be read. {str(error)[:300]}") from None


async def _ask(call: _ApiCall) -> Response:
    return await _reply(await call.service.ask(call.caller, read_ask(call.read(pb.AskRequest()))))


async def _stream_ask(call: _ApiCall) -> Response:
    """JSON lines: stages, then the reply or an error. An error before the first stage has its HTTP status."""
    events = call.service.stream_ask(call.caller, read_ask(call.read(pb.StreamAskRequest())))
    first = await anext(events)

    async def line(event: str | Reply) -> str:
        if isinstance(event, Reply):
            return await asyncio.to_thread(lambda: _line({"reply": reply_object(event)}))
        return _line({"progress": {"stage": event}})

    async def lines() -> AsyncIterator[str]:
        try:
            async with aclosing(events):
                yield await line(first)
                async for event in events:
                    yield await line(event)
        except Exception as error:
            yield _line(_error(report_failure(error, call.request, call.caller)))

    return StreamingResponse(lines(), media_type="application/x-ndjson")


async def _check(call: _ApiCall) -> Response:
    return await _reply(await call.service.check(call.caller, read_statement(call.read(pb.CheckRequest()))))


async def _execute(call: _ApiCall) -> Response:
    batches = call.service.execute(call.caller, read_statement(call.read(pb.ExecuteRequest())))
    return await _reply(joined([batch async for batch in batches]))


async def _describe_schema(call: _ApiCall) -> Response:
    schema = await call.service.describe(call.caller, read_scope(call.read(pb.DescribeSchemaRequest())))
    return await asyncio.to_thread(lambda: _json(asdict(schema)))


async def _send_feedback(call: _ApiCall) -> Response:
    verdict = await call.service.take_feedback(call.caller, read_feedback(call.read(pb.SendFeedbackRequest())))
    return _json({"accepted": verdict is None or verdict.ok, "verdict": verdict and reply_object(verdict)})


CALLS: dict[str, Callable[[_ApiCall], Awaitable[Response]]] = {
    "ask": _ask,
    "stream-ask": _stream_ask,
    "check": _check,
    "execute": _execute,
    "describe-schema": _describe_schema,
    "send-feedback": _send_feedback,
}


def routes(backend: HttpBackend) -> list[Route]:
    return [Route("/v1/{call:path}", partial(_handle, backend), methods=["GET", "POST", "PUT", "PATCH", "DELETE"])]


async def _handle(backend: HttpBackend, request: Request) -> Response:
    name, started, status, caller = request.path_params["call"], time.perf_counter(), StatusCode.OK, None
    try:
        if name not in CALLS or request.method != "POST":
            raise NotFound(f"There is no such call. POST to /v1/ and one of: {', '.join(CALLS)}.")
        # A browser adds a client certificate by itself, and an anonymous caller needs no credential at all.
        if from_own_page(request) is False:
            raise Forbidden("A page on another site may not call this service. Call it from your app's server.")
        caller = await backend.authenticate(request)
        call = _ApiCall(request, backend.replica.service, caller, await read_body(request, _MAX_BODY))
        return await while_connected(request, CALLS[name](call))
    except Exception as error:
        failure = report_failure(error, request, caller)
        status, response = failure.status, _json(_error(failure), failure.http_status)
        if status is StatusCode.UNAUTHENTICATED:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response
    finally:
        if name in CALLS:
            backend.metrics.observe(f"http/{name}", status.name, time.perf_counter() - started)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A proxy that checks `roles` might read the first of two, and we the second."""
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


async def _reply(reply: Reply) -> Response:
    return await asyncio.to_thread(lambda: _json(reply_object(reply))) if reply.rows else _json(reply_object(reply))


def _error(failure: HttpFailure) -> dict[str, Any]:
    return {"error": {"status": failure.status.name, "message": failure.message}}


def _line(value: Any) -> str:
    return json.dumps(value) + "\n"


def _json(value: Any, status: int = 200) -> Response:
    return Response(_line(value), status, {"Cache-Control": "no-store"}, "application/json")
