"""Limits, cancellation and shutdown. Gates hold the model, so nothing here depends on speed."""

import asyncio
import threading
from contextlib import closing

import httpx2
import psycopg
import pytest

from assistant.client import AsyncClient
from assistant.databases.engines import CONNECTIONS
from assistant.errors import Overloaded, RolesqlError, Unavailable
from assistant.identity.authenticator import new_key
from assistant.service.limits import GuardThreads
from policy import Clearance
from tests.assistant.server.installation import NAMES, SCHEMA, HeldModel, eventually, succeeds
from tests.servers import free_port

STAFF = {"roles": ["staff"]}
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 - i FROM n) SELECT COUNT(*) FROM n"


async def test_a_full_queue_refuses_questions_and_checks_go_on(site):
    site.configure(limits={"concurrent_questions": 1, "queued_questions": 1})
    held = HeldModel(site)
    async with site.client() as client:
        asking = [asyncio.create_task(client.ask("Who?", **STAFF)) for _ in range(3)]
        [refused], admitted = await asyncio.wait(asking, return_when=asyncio.FIRST_COMPLETED)
        assert isinstance(refused.exception(), Overloaded)
        assert (await client.execute(NAMES, **STAFF)).rows
        assert held.waiting == 1
        held.release()
        assert all(reply.ok for reply in await asyncio.gather(*admitted))


def two_apps(site, **limits):
    keys, digests = zip(new_key(), new_key(), strict=True)
    apps = {f"app{number}": {"sha256": digest, **STAFF} for number, digest in enumerate(digests)}
    site.configure(identity={"keys": apps}, limits=limits)
    return keys


async def test_one_caller_cannot_use_up_anothers_share(site):
    busy_key, other_key = two_apps(site, concurrent_calls_per_caller=1, calls_per_minute_per_caller=2)
    held = HeldModel(site)
    async with site.client(busy_key) as busy, AsyncClient(str(busy.address), token=other_key) as other:
        asking = asyncio.create_task(busy.ask("Who?"))
        await eventually(lambda: held.waiting)
        with pytest.raises(Overloaded, match="under way"):
            await busy.check(NAMES)
        assert (await other.check(NAMES)).ok
        held.release()
        assert (await asking).ok
        assert (await busy.check(NAMES)).ok
        with pytest.raises(Overloaded, match="this minute"):
            await busy.check(NAMES)
        assert (await other.check(NAMES)).ok


async def test_slow_checks_hold_up_no_other(site, monkeypatch):
    begun, finish, check = threading.Event(), threading.Event(), Clearance.check
    long = "SELECT 1" + ", 1" * 200

    def slow_on_one(clearance, sql):
        if sql == long:
            begun.set()
            assert finish.wait(60)
        return check(clearance, sql)

    monkeypatch.setattr(Clearance, "check", slow_on_one)
    busy_key, other_key = two_apps(site)
    async with site.client(busy_key) as busy, AsyncClient(str(busy.address), token=other_key) as other:
        slow = [asyncio.create_task(busy.check(long))]
        await eventually(begun.is_set)
        assert (await busy.check("SELECT 2")).ok
        slow += [asyncio.create_task(busy.check(long)) for _ in range(20)]
        await asyncio.sleep(0.1)
        assert (await other.check(NAMES)).ok
        finish.set()
        assert all(reply.ok for reply in await asyncio.gather(*slow))


async def test_a_short_statement_that_proves_slow_sends_only_its_caller_to_the_threads(monkeypatch):
    class Clocks:
        now = 1.0
        monotonic = thread_time = classmethod(lambda cls: cls.now)

    class Taking:
        def check(self, seconds):
            Clocks.now += float(seconds)
            return threading.current_thread().name

    async def on_the_loop(caller, seconds):
        return await threads.check(caller, Taking(), seconds) == threading.current_thread().name

    monkeypatch.setattr("assistant.service.limits.time", Clocks)
    with closing(GuardThreads()) as threads:
        assert await on_the_loop("busy", "0.001")
        assert await on_the_loop("busy", "0.1")
        assert not await on_the_loop("busy", "0.1")
        assert await on_the_loop("other", "0.001")
        Clocks.now += 2
        assert await on_the_loop("busy", "0.001")


async def test_one_callers_slow_queries_leave_connections_for_others(site):
    busy_key, other_key = two_apps(site, query_seconds=600, max_rows=10**9, max_bytes=10**12)
    wide = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT '{'x' * 50_000}' FROM n"
    async with site.client(busy_key) as busy, AsyncClient(str(busy.address), token=other_key, timeout=60) as other:
        unread = [busy.stream_execute(wide) for _ in range(CONNECTIONS)]
        for batches in unread:
            assert (await anext(batches)).ok
        assert (await other.execute(NAMES)).rows
        for batches in unread:
            await batches.aclose()


async def test_a_deadline_or_a_client_that_leaves_cancels_the_models_work(site, client):
    held = HeldModel(site)

    async def stream():
        return [event async for event in client.stream_ask("Who?", **STAFF)]

    for call in (client.ask("Who?", **STAFF), stream()):
        asking = asyncio.create_task(call)
        await eventually(lambda: held.waiting)
        asking.cancel()
        await eventually(lambda: not held.waiting)
    await eventually(lambda: [record.question for record in site.audit(outcome="cancelled")] == ["Who?"] * 2)
    async with AsyncClient(str(client.address), timeout=0.5) as hurried:
        with pytest.raises(RolesqlError, match="the call's deadline"):
            await hurried.ask("Who?", **STAFF)
        await eventually(lambda: not held.waiting)


async def test_the_servers_own_time_limits(site):
    site.configure(limits={"question_seconds": 0.1, "query_seconds": 0.1})
    held = HeldModel(site)
    async with site.client() as client:
        with pytest.raises(Unavailable, match="question_seconds"):
            await client.ask("Who?", **STAFF)
        assert not held.waiting
        with pytest.raises(RolesqlError, match=r"stopped after 0\.1 seconds"):
            await client.execute(ENDLESS, **STAFF)


async def test_a_client_that_leaves_cancels_the_databases_work(site, postgres_url):
    site.configure(database={"url": postgres_url}, limits={"query_seconds": 600})
    with psycopg.connect(postgres_url.replace("+psycopg", ""), autocommit=True) as watcher:
        watcher.execute(SCHEMA)

        def running():
            long = "state = 'active' AND datname = current_database() AND now() - query_start > '0.2 s'"
            return watcher.execute(f"SELECT COUNT(*) FROM pg_stat_activity WHERE {long}").fetchone()[0]

        async with site.client() as client:
            executing = asyncio.create_task(client.execute(ENDLESS, **STAFF))
            await eventually(running)
            executing.cancel()
            await eventually(lambda: not running())


async def test_a_stream_left_unread_gives_its_share_back(site):
    site.configure(limits={"concurrent_calls_per_caller": 1, "max_rows": 10**9, "max_bytes": 10**12})
    rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 - i FROM n) SELECT i FROM n"
    async with site.client() as client:
        batches = client.stream_execute(rows, **STAFF)
        await anext(batches)
        assert (await anext(batches)).rows
        await batches.aclose()
        await eventually(lambda: succeeds(client.check(NAMES, **STAFF)))


async def test_shutdown_lets_a_question_finish(site):
    held, stop = HeldModel(site), asyncio.Event()
    listening = asyncio.get_running_loop().create_future()

    async def serve():
        async with site.client() as own:
            listening.set_result(str(own.address))
            await stop.wait()

    async def refused():
        return not await succeeds(client.check(NAMES, **STAFF))

    server = asyncio.create_task(serve())
    async with AsyncClient(await listening) as client:
        asking = asyncio.create_task(client.ask("Who?", execute=True, **STAFF))
        await eventually(lambda: held.waiting)
        stop.set()
        await eventually(refused)
        held.release()
        assert (await asking).rows
    await server
    assert site.model.closed


async def test_metrics(site):
    metrics = f"127.0.0.1:{free_port()}"
    async with site.client(metrics_listen=metrics) as client, httpx2.AsyncClient(trust_env=False) as http:
        reply = await client.ask("What does each earn?", **STAFF)
        assert not await succeeds(client.check(NAMES, roles=["nobody"]))
        page = (await http.get(f"http://{metrics}/metrics")).text
    for line in (
        'rolesql_calls_total{method="AssistantService/Ask",status="OK"} 1.0',
        'rolesql_calls_total{method="AssistantService/Check",status="INVALID_ARGUMENT"} 1.0',
        'rolesql_decisions_total{action="ask",database="company",outcome="denied"} 1.0',
        'rolesql_healthy{part="database/company"} 1.0',
        'rolesql_policy_revision{database="company"} 1.0',
        f'rolesql_release{{database="company",release="{reply.release}"}} 1.0',
        "rolesql_questions 0.0",
    ):
        assert line in page.splitlines()
