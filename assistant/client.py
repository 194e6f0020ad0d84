"""A typed client of AssistantService, blocking and asynchronous. It needs no model library.

    with Client("127.0.0.1:50051", token=key) as client:
        reply = client.ask("How many customers do we have?", roles=["sales"], execute=True)

A refusal is a `Reply`. Everything else that goes wrong is raised as one of `assistant.errors`.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import grpc

from assistant.errors import BadRequest, SetupError, Unavailable
from assistant.identity.owner_token import find_token
from assistant.messages import Ask, Reply, RequestScope, Schema, joined
from assistant.v1 import assistant_pb2 as pb
from assistant.v1.assistant_pb2_grpc import AssistantServiceStub
from assistant.wire import (
    Address,
    ask_fields,
    error_of,
    read_answer,
    read_batch,
    read_schema,
    read_verdict,
    row_limit,
    scope_fields,
)


class ScopeOptions(TypedDict, total=False):
    database: str | None
    roles: Sequence[str]
    attributes: Mapping[str, Any]


class AskOptions(ScopeOptions, total=False):
    execute: bool
    max_rows: int | None
    turns: Sequence[tuple[str, str]]
    now: datetime | None
    time_zone: str | None


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca` the public authorities are trusted; `certificate` and `key` are for mutual TLS."""

    ca: str | Path | None = None
    certificate: str | Path | None = None
    key: str | Path | None = None

    @classmethod
    def from_environment(cls) -> Self:
        return cls(*(os.environ.get(f"ROLESQL_TLS_{name}") for name in ("CA", "CERTIFICATE", "KEY")))

    def credentials(self) -> grpc.ChannelCredentials:
        if bool(self.certificate) != bool(self.key):
            raise SetupError("Mutual TLS needs both a certificate and its key.")
        try:
            files = [Path(path).read_bytes() if path else None for path in (self.ca, self.key, self.certificate)]
        except OSError as error:
            raise SetupError(f"Cannot read {error.filename}: {error.strerror}.") from None
        return grpc.ssl_channel_credentials(*files)


class _Connection(ABC):
    """What the two clients share."""

    def __init__(
        self,
        address: str,
        *,
        token: str | None = None,
        tls: Tls | None = None,
        timeout: float | None = None,
        config_folder: str | Path = ".",
    ) -> None:
        """`address` is HOST:PORT, or tls://HOST:PORT. `timeout` is each call's deadline, in seconds.

        With no `token`, it finds that of a server without `identity` in `config_folder`, where rolesql.yaml is.
        """
        if address.startswith("tls://"):
            address, tls = address.removeprefix("tls://"), tls or Tls.from_environment()
        token = token and token.strip()
        if token and not (token.isascii() and token.isprintable()):
            raise BadRequest("The token holds characters that no JWT or API key has. Copy it again.")
        self.address = Address.parse(address)
        self._has_tls = tls is not None
        self._token = token
        self._timeout = timeout
        self._config_folder = Path(config_folder).absolute()
        options = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.enable_http_proxy", int(not self.address.is_loopback)),
            ("grpc.max_reconnect_backoff_ms", 2000),
            # Else a call with no deadline waits for ever on a server that has vanished.
            ("grpc.keepalive_time_ms", 60_000),
            ("grpc.http2.max_pings_without_data", 0),
        ]
        self._connect(tls.credentials() if tls else None, options)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        """For the next call. The server may have started, or stopped, since the last."""
        token = find_token(self._config_folder, self.address) if self._token is None else self._token
        return (("authorization", f"Bearer {token}"),) if token else ()

    @property
    def _call(self) -> dict[str, Any]:
        return {"metadata": self.metadata, "timeout": self._timeout}

    @abstractmethod
    def _connect(self, credentials: grpc.ChannelCredentials | None, options: list[tuple[str, int]]) -> None: ...

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Raise a failed call's status as one of `assistant.errors`."""
        try:
            yield
        except UnicodeEncodeError:
            raise BadRequest("The request holds text that is not valid Unicode.") from None
        except grpc.RpcError as error:
            status, details = error.code(), error.details() or ""
            if status == grpc.StatusCode.UNAVAILABLE and details.startswith(("failed to connect", "errors resolving")):
                raise Unavailable(f"Cannot reach {self.address}. {self._advice(details)} ({details})") from None
            raise error_of(status, details) from None

    def _advice(self, details: str) -> str:
        if "http1.x server" in details:
            return "That port speaks HTTP, as the console does. Use the address of `rolesql serve --listen`."
        if self._has_tls:
            return "Is `rolesql serve` running there with TLS, under an authority that this client trusts?"
        return f"Is `rolesql serve` running there? If it uses TLS, write tls://{self.address}."


class Client(_Connection):
    def _connect(self, credentials: grpc.ChannelCredentials | None, options: list[tuple[str, int]]) -> None:
        target = str(self.address)
        self.channel = (
            grpc.secure_channel(target, credentials, options) if credentials else grpc.insecure_channel(target, options)
        )
        self._stub = AssistantServiceStub(self.channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.channel.close()

    def ask(self, question: str, **options: Unpack[AskOptions]) -> Reply:
        with self.errors():
            return read_answer(self._stub.Ask(pb.AskRequest(**ask_fields(Ask(question, **options))), **self._call))

    def stream_ask(self, question: str, **options: Unpack[AskOptions]) -> Iterator[str | Reply]:
        """The names of the stages as the work goes on, and last the reply."""
        with self.errors():
            call = self._stub.StreamAsk(pb.StreamAskRequest(**ask_fields(Ask(question, **options))), **self._call)
            with _cancelling(call):
                yield from map(_read_event, call)

    def check(self, sql: str, **scope: Unpack[ScopeOptions]) -> Reply:
        with self.errors():
            return read_verdict(self._stub.Check(pb.CheckRequest(sql=sql, **_fields(scope)), **self._call))

    def execute(self, sql: str, *, max_rows: int | None = None, **scope: Unpack[ScopeOptions]) -> Reply:
        """The verdict, with all the rows if it allows the statement."""
        return joined(list(self.stream_execute(sql, max_rows=max_rows, **scope)))

    def stream_execute(
        self, sql: str, *, max_rows: int | None = None, **scope: Unpack[ScopeOptions]
    ) -> Iterator[Reply]:
        """The verdict alone, then again with each batch of rows. Closing the iterator cancels the query."""
        with self.errors():
            call = self._stub.Execute(
                pb.ExecuteRequest(sql=sql, max_rows=row_limit(max_rows), **_fields(scope)), **self._call
            )
            with _cancelling(call):
                for message in call:
                    if message.HasField("verdict"):
                        verdict = read_verdict(message.verdict)
                    yield read_batch(verdict, message)

    def describe_schema(self, **scope: Unpack[ScopeOptions]) -> Schema:
        with self.errors():
            return read_schema(self._stub.DescribeSchema(pb.DescribeSchemaRequest(**_fields(scope)), **self._call))

    def send_feedback(
        self, request_id: str, *, helpful: bool, comment: str = "", corrected_sql: str = ""
    ) -> Reply | None:
        """Returns the verdict on `corrected_sql`, if given. Feedback with a refused correction is not kept."""
        with self.errors():
            request = pb.SendFeedbackRequest(
                request_id=request_id, helpful=helpful, comment=comment, corrected_sql=corrected_sql
            )
            return _read_receipt(self._stub.SendFeedback(request, **self._call))


class AsyncClient(_Connection):
    """`Client`, for asyncio. Cancelling a task cancels its work on the server."""

    def _connect(self, credentials: grpc.ChannelCredentials | None, options: list[tuple[str, int]]) -> None:
        target = str(self.address)
        self.channel = (
            grpc.aio.secure_channel(target, credentials, options)
            if credentials
            else grpc.aio.insecure_channel(target, options)
        )
        self._stub = AssistantServiceStub(self.channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.channel.close(None)

    async def ask(self, question: str, **options: Unpack[AskOptions]) -> Reply:
        with self.errors():
            return read_answer(
                await self._stub.Ask(pb.AskRequest(**ask_fields(Ask(question, **options))), **self._call)
            )

    async def stream_ask(self, question: str, **options: Unpack[AskOptions]) -> AsyncIterator[str | Reply]:
        with self.errors():
            call = self._stub.StreamAsk(pb.StreamAskRequest(**ask_fields(Ask(question, **options))), **self._call)
            with _cancelling(call):
                async for message in call:
                    yield _read_event(message)

    async def check(self, sql: str, **scope: Unpack[ScopeOptions]) -> Reply:
        with self.errors():
            return read_verdict(await self._stub.Check(pb.CheckRequest(sql=sql, **_fields(scope)), **self._call))

    async def execute(self, sql: str, *, max_rows: int | None = None, **scope: Unpack[ScopeOptions]) -> Reply:
        return joined([batch async for batch in self.stream_execute(sql, max_rows=max_rows, **scope)])

    async def stream_execute(
        self, sql: str, *, max_rows: int | None = None, **scope: Unpack[ScopeOptions]
    ) -> AsyncIterator[Reply]:
        with self.errors():
            call = self._stub.Execute(
                pb.ExecuteRequest(sql=sql, max_rows=row_limit(max_rows), **_fields(scope)), **self._call
            )
            with _cancelling(call):
                async for message in call:
                    if message.HasField("verdict"):
                        verdict = read_verdict(message.verdict)
                    yield read_batch(verdict, message)

    async def describe_schema(self, **scope: Unpack[ScopeOptions]) -> Schema:
        with self.errors():
            request = pb.DescribeSchemaRequest(**_fields(scope))
            return read_schema(await self._stub.DescribeSchema(request, **self._call))

    async def send_feedback(
        self, request_id: str, *, helpful: bool, comment: str = "", corrected_sql: str = ""
    ) -> Reply | None:
        with self.errors():
            request = pb.SendFeedbackRequest(
                request_id=request_id, helpful=helpful, comment=comment, corrected_sql=corrected_sql
            )
            return _read_receipt(await self._stub.SendFeedback(request, **self._call))


@contextmanager
def _cancelling(call: grpc.RpcContext | grpc.aio.RpcContext) -> Iterator[None]:
    try:
        yield
    finally:
        call.cancel()


def _fields(scope: ScopeOptions) -> dict[str, Any]:
    return scope_fields(RequestScope(**scope))


def _read_event(message: pb.StreamAskResponse) -> str | Reply:
    return read_answer(message.reply) if message.HasField("reply") else message.progress.stage


def _read_receipt(message: pb.SendFeedbackResponse) -> Reply | None:
    return read_verdict(message.verdict) if message.HasField("verdict") else None
