"""AssistantService: each call is translated, and handed to the method of `Service` that does the work."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import TypeVar

from assistant.messages import Reply
from assistant.server.grpc.interceptor import CallContext, current_caller
from assistant.service.service import Service
from assistant.v1 import assistant_pb2 as pb
from assistant.v1.assistant_pb2_grpc import AssistantServiceServicer
from assistant.wire import (
    read_ask,
    read_feedback,
    read_scope,
    read_statement,
    write_answer,
    write_batch,
    write_schema,
    write_verdict,
)

# Encoding more cells than this would hold up other calls.
_CELLS_ON_THE_LOOP = 500

T = TypeVar("T")


class AssistantServicer(AssistantServiceServicer):
    def __init__(self, service: Service) -> None:
        self._service = service

    async def Ask(self, request: pb.AskRequest, context: CallContext) -> pb.AskResponse:
        return await _encode(write_answer, await self._service.ask(current_caller(), read_ask(request)))

    async def StreamAsk(
        self, request: pb.StreamAskRequest, context: CallContext
    ) -> AsyncIterator[pb.StreamAskResponse]:
        async with aclosing(self._service.stream_ask(current_caller(), read_ask(request))) as events:
            async for event in events:
                if isinstance(event, Reply):
                    yield pb.StreamAskResponse(reply=await _encode(write_answer, event))
                else:
                    yield pb.StreamAskResponse(progress=pb.Progress(stage=event))

    async def Check(self, request: pb.CheckRequest, context: CallContext) -> pb.CheckResponse:
        return write_verdict(await self._service.check(current_caller(), read_statement(request)))

    async def Execute(self, request: pb.ExecuteRequest, context: CallContext) -> AsyncIterator[pb.ExecuteResponse]:
        async with aclosing(self._service.execute(current_caller(), read_statement(request))) as replies:
            yield pb.ExecuteResponse(verdict=write_verdict(await anext(replies)))
            async for batch in replies:
                yield await _encode(write_batch, batch)

    async def DescribeSchema(
        self, request: pb.DescribeSchemaRequest, context: CallContext
    ) -> pb.DescribeSchemaResponse:
        return write_schema(await self._service.describe(current_caller(), read_scope(request)))

    async def SendFeedback(self, request: pb.SendFeedbackRequest, context: CallContext) -> pb.SendFeedbackResponse:
        if verdict := await self._service.take_feedback(current_caller(), read_feedback(request)):
            return pb.SendFeedbackResponse(accepted=verdict.ok, verdict=write_verdict(verdict))
        return pb.SendFeedbackResponse(accepted=True)


async def _encode(write: Callable[[Reply], T], reply: Reply) -> T:
    if len(reply.rows) * len(reply.columns) > _CELLS_ON_THE_LOOP:
        return await asyncio.to_thread(write, reply)
    return write(reply)
