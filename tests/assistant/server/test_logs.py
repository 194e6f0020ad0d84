"""Calls go on whatever becomes of the log, and a stop waits for nothing but calls."""

import asyncio
import json
import logging
import os
import subprocess
from contextlib import AsyncExitStack, ExitStack

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from assistant.client import AsyncClient
from assistant.identity.authenticator import new_key
from assistant.server.logs import _BackgroundHandler, _JsonFormatter
from tests.assistant.server.installation import NAMES, ROLESQL, eventually, succeeds
from tests.servers import free_port


@pytest.mark.parametrize("log", ["a pipe whose reader exits", "a pipe that nobody reads", "a full disk", "closed"])
async def test_calls_go_on_and_the_server_stops_cleanly_when_its_log_is(site, log):
    key, digest = new_key()
    model = {"backend": "openai", "name": "down", "url": f"http://127.0.0.1:{free_port()}/v1"}
    site.configure(model=model, identity={"keys": {"app": {"sha256": digest, "roles": ["staff"]}}})
    address = f"127.0.0.1:{free_port()}"

    async def checks():
        async with AsyncClient(address, token=key, timeout=30) as client:
            return await succeeds(client.check(NAMES))

    with ExitStack() as stack:
        output = os.open("/dev/full", os.O_WRONLY) if log == "a full disk" else None
        if output:
            stack.callback(os.close, output)
        command = [*ROLESQL, "serve", "--listen", address]
        if log == "closed":
            command = ["sh", "-c", 'exec "$@" 2>&-', "sh", *command]
        process = stack.enter_context(subprocess.Popen(command, cwd=site.folder, stderr=output or subprocess.PIPE))
        stack.callback(process.kill)
        await eventually(checks)
        if log == "a pipe whose reader exits":
            process.stderr.close()
        async with AsyncClient(address, token=key, timeout=30) as client:
            for _ in range(80):  # each refusal logs the role's name, so these are more than a pipe holds
                assert not await succeeds(client.check(NAMES, roles=["é" * 200]))
            assert (await client.execute(NAMES)).rows
        process.terminate()
        assert await asyncio.to_thread(process.wait, 60) == 0


@pytest.mark.parametrize("blocking", [True, False], ids=["the backlog overflows", "writes fail"])
def test_a_log_that_is_read_again_says_how_many_lines_it_lost(monkeypatch, blocking):
    monkeypatch.setattr("assistant.server.logs._BACKLOG_LINES", 5 if blocking else 1000)
    reader, writer = os.pipe()
    os.set_blocking(writer, blocking)
    handler = _BackgroundHandler(writer)
    handler.setFormatter(_JsonFormatter())
    for _ in range(100):
        handler.handle(logging.makeLogRecord({"msg": "x" * 3000, "levelname": "INFO"}))
    if not blocking:
        handler.flush()
    with subprocess.Popen(["cat"], stdin=reader, stdout=subprocess.PIPE) as collector:
        os.set_blocking(writer, True)
        handler.flush()
        handler.handle(logging.makeLogRecord({"msg": "last", "levelname": "INFO"}))
        entries = []
        while not entries or entries[-1]["message"] != "last":
            entries.append(json.loads(collector.stdout.readline()))
        os.close(writer)
    os.close(reader)
    lost = sum(entry.get("lines", 0) for entry in entries)
    assert lost > 0
    assert lost + sum(entry["message"].startswith("x") for entry in entries) == 100


async def test_a_health_watch_follows_changes_and_ends_when_the_server_stops(site, quick_polling, monkeypatch):
    monkeypatch.setattr("assistant.server.serve._GRACE_SECONDS", 3600)
    healthy = True

    async def model_is_healthy():
        return healthy

    site.model.healthy = model_is_healthy

    async def status(watch):
        return health_pb2.HealthCheckResponse.ServingStatus.Name((await watch.read()).status)

    async with asyncio.timeout(60), AsyncExitStack() as server:
        address = str((await server.enter_async_context(site.client())).address)
        async with grpc.aio.insecure_channel(address) as channel:
            stub = health_pb2_grpc.HealthStub(channel)
            watches = [stub.Watch(health_pb2.HealthCheckRequest(service=name)) for name in ("state", "model", "other")]
            assert [await status(watch) for watch in watches] == ["SERVING", "SERVING", "SERVICE_UNKNOWN"]
            healthy = False
            assert await status(watches[1]) == "NOT_SERVING"
            await server.aclose()
            assert await status(watches[0]) == "NOT_SERVING"
            assert [await watch.read() for watch in watches] == [grpc.aio.EOF] * 3
