"""What gRPC itself does around our calls: pings, bursts, sizes, deadlines and readers that stall."""

import asyncio
from contextlib import AsyncExitStack, aclosing

import grpc
import pytest

from assistant.client import AsyncClient
from assistant.databases import QueryTimeout
from assistant.errors import BadRequest, Unavailable
from assistant.v1 import assistant_pb2 as pb
from assistant.v1.assistant_pb2_grpc import AssistantServiceStub
from tests.assistant.server.installation import NAMES, HeldModel, eventually

STAFF = {"roles": ["staff"]}


async def test_a_client_may_ping_while_it_waits(site):
    held = HeldModel(site)
    pings = [("grpc.keepalive_time_ms", 600), ("grpc.http2.max_pings_without_data", 0)]
    async with site.client() as client, grpc.aio.insecure_channel(str(client.address), pings) as channel:
        call = AssistantServiceStub(channel).Ask(pb.AskRequest(question="Who?", **STAFF), metadata=client.metadata)
        await asyncio.sleep(3.6)  # by default the server hangs up at the fourth
        held.release()
        assert (await call).outcome == pb.OUTCOME_ANSWERED


@pytest.mark.slow
async def test_grpc_drops_no_call_of_a_burst(site):
    site.configure(limits={"concurrent_calls_per_caller": 2500})
    async with site.client() as client:
        assert all(reply.ok for reply in await asyncio.gather(*(client.check(NAMES, **STAFF) for _ in range(2500))))


async def test_grpcs_own_refusals_name_the_fix(site, client):
    with pytest.raises(BadRequest, match="too large"):
        await client.check("x" * (9 << 20), **STAFF)
    async with AsyncClient(str(client.address), token="a" * 100_000) as other:
        with pytest.raises(BadRequest, match="too large"):
            await other.check(NAMES, **STAFF)
    HeldModel(site)
    async with AsyncClient(str(client.address), timeout=0.2) as other:
        with pytest.raises(QueryTimeout, match="`timeout`"):
            await other.ask("Who?", **STAFF)


async def test_any_row_limit_travels(client):
    assert len((await client.execute(NAMES, max_rows=10**12, **STAFF)).rows) == 3
    with pytest.raises(BadRequest, match="negative"):
        await client.ask("Who?", max_rows=-1, **STAFF)


async def test_calls_that_meet_a_stopping_server_may_be_retried(site):
    async def check_until_refused(client):
        with pytest.raises(Unavailable):
            while True:
                await client.check(NAMES, **STAFF)

    async with AsyncExitStack() as later:
        async with site.client() as first:
            client = await later.enter_async_context(AsyncClient(str(first.address)))
            callers = [asyncio.create_task(check_until_refused(client)) for _ in range(50)]
            await eventually(site.audit)
        await asyncio.gather(*callers)


async def test_a_reader_that_stalls_loses_its_place(site, monkeypatch):
    monkeypatch.setattr("assistant.service.database.CONNECTIONS", 1)  # so the second query needs the first one's
    site.configure(limits={"query_seconds": 2})
    site.alter("INSERT INTO departments (name) SELECT hex(zeroblob(500000)) FROM employees, employees, employees")
    async with (
        site.client() as client,
        aclosing(client.stream_execute("SELECT name FROM departments", **STAFF)) as stalled,
    ):
        await anext(stalled)
        await anext(stalled)
        assert len((await client.execute(NAMES, **STAFF)).rows) == 3
        with pytest.raises(QueryTimeout):
            async for _ in stalled:
                pass
