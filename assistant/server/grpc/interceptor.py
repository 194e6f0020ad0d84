"""What happens around every call of ours: who is calling, and how the call ended. Servicers hold none of this."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar
from typing import Any

import grpc

from assistant.databases import QueryTimeout
from assistant.identity import Caller
from assistant.identity.authenticator import Authenticator, bearer_token
from assistant.server.errors import report
from assistant.server.metrics import Metrics

# Probes and tools use these with no credential. They tell nothing of any database's content.
_OPEN_SERVICES = ("/grpc.health.", "/grpc.reflection.")
# A status message travels percent-encoded in a header, and clients drop headers past 8 KiB.
_MESSAGE_BYTES = 2000

_caller: ContextVar[Caller] = ContextVar("caller")

CallContext = grpc.aio.ServicerContext[Any, Any]


def current_caller() -> Caller:
    return _caller.get()


class AuthInterceptor(grpc.aio.ServerInterceptor):
    def __init__(self, authenticator: Authenticator, metrics: Metrics, reading_seconds: float) -> None:
        self._authenticator = authenticator
        self._metrics = metrics
        self._reading_seconds = reading_seconds
        self._handlers: dict[str, Any] = {}

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        method = details.method
        if method not in self._handlers:
            handler = await continuation(details)
            if handler is None or method.startswith(_OPEN_SERVICES):
                return handler
            self._handlers[method] = self._wrap(method.removeprefix("/assistant.v1."), handler)
        return self._handlers[method]

    def _wrap(self, method: str, handler: Any) -> Any:
        answer = handler.unary_unary or handler.stream_unary

        async def unary(request: Any, context: CallContext) -> Any:
            async with self._call(method, context):
                return await answer(request, context)

        async def stream(request: Any, context: CallContext) -> None:
            # Written from here, not yielded, so that a client's leaving unwinds the servicer at once.
            async with self._call(method, context), aclosing(handler.unary_stream(request, context)) as messages:
                async for message in messages:
                    await self._write(context, message)

        coding = handler.request_deserializer, handler.response_serializer
        if handler.response_streaming:
            return grpc.unary_stream_rpc_method_handler(stream, *coding)
        if handler.request_streaming:
            return grpc.stream_unary_rpc_method_handler(unary, *coding)
        return grpc.unary_unary_rpc_method_handler(unary, *coding)

    async def _write(self, context: CallContext, message: Any) -> None:
        """gRPC waits for ever on a client that has stopped reading, which would keep its place at the database."""
        try:
            async with asyncio.timeout(self._reading_seconds):
                await context.write(message)
        except TimeoutError:
            raise QueryTimeout.after(self._reading_seconds) from None

    @asynccontextmanager
    async def _call(self, method: str, context: CallContext) -> AsyncIterator[None]:
        started, status, caller = time.perf_counter(), grpc.StatusCode.OK, None
        try:
            token = _token(context)
            caller = await self._authenticator.authenticate(token, None if token else _peer_certificate(context))
            _caller.set(caller)
            yield
        except (asyncio.CancelledError, grpc.aio.InternalError):  # the second is a write to a client that has left
            status = grpc.StatusCode.CANCELLED
            raise
        except Exception as error:
            status, message = report(error, method=method, caller=caller and caller.name, peer=context.peer())
            await context.abort(status, message.encode(errors="replace")[:_MESSAGE_BYTES].decode(errors="ignore"))
        finally:
            self._metrics.observe(method, status.name, time.perf_counter() - started)


def _token(context: CallContext) -> str | None:
    headers = context.invocation_metadata() or ()
    return next((bearer_token(str(value)) for key, value in headers if key == "authorization"), None)


def _peer_certificate(context: CallContext) -> bytes | None:
    return next(iter(context.auth_context().get("x509_pem_cert", ())), None)
