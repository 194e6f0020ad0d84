"""What the service itself costs: `python benchmarks/service.py [--seconds 300] [--clients 200]`.

The server runs in its own process with an API key, JSON logs, the audit trail on SQLite, the default harness and a
model that answers at once. No two statements or questions are the same, except where the output says so.
"""

import argparse
import asyncio
import gc
import json
import multiprocessing
import os
import sqlite3
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path

import grpc
import psutil

from assistant.config import load_config
from assistant.identity.authenticator import new_key
from assistant.models import Completion, ModelResponse, Request
from assistant.server.logs import log_as_json
from assistant.server.serve import serving
from assistant.v1 import assistant_pb2 as pb
from assistant.v1.assistant_pb2_grpc import AssistantServiceStub

SCHEMA = """
CREATE TABLE departments (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE employees (id INTEGER PRIMARY KEY, name TEXT, salary INTEGER, dept_id INTEGER REFERENCES departments);
INSERT INTO departments VALUES (1, 'Sales'), (2, 'Research');
INSERT INTO employees VALUES (1, 'Ada', 9100, 1), (2, 'Bo', 7200, 2), (3, 'Cy', 6300, 2);
"""
POLICY = "version: 1\nroles: {staff: {tables: {departments: '*', employees: [id, name, dept_id]}}}"
STATEMENT = "SELECT e.name, d.name FROM employees e JOIN departments d ON d.id = e.dept_id WHERE e.id < {}"
SHORT_STATEMENT = "SELECT name FROM employees WHERE id < {}"
QUESTION = "List the names and departments of employees with an id under {}"
NUMBERS = count(10)

Call = Callable[[], Awaitable[None]]


class InstantModel:
    identity, takes_grammar = "instant", True

    async def complete(self, request: Request) -> ModelResponse:
        sql = STATEMENT.format(request.messages[-1].content.split()[-1])
        return ModelResponse((Completion(f"```sql\n{sql}\n```", (-0.01,) * 30),) * request.n)

    async def healthy(self) -> bool:
        return True

    async def close(self) -> None:
        """It holds nothing."""


async def serve_rolesql(folder: Path, pipe: Connection) -> None:
    async def instant(*_: object) -> InstantModel:
        return InstantModel()

    os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT), 2)
    log_as_json()
    async with serving(load_config(folder / "rolesql.yaml"), "127.0.0.1:0", opener=instant) as address:
        pipe.send(address)
        await asyncio.Event().wait()


async def serve_echo(_: Path, pipe: Connection) -> None:
    """Check's own messages, with no work behind them."""

    async def echo(request: pb.CheckRequest, _: object) -> pb.CheckResponse:
        return pb.CheckResponse(outcome=pb.OUTCOME_ALLOWED, query=request.sql)

    server = grpc.aio.server()
    handler = grpc.unary_unary_rpc_method_handler(echo, pb.CheckRequest.FromString, pb.CheckResponse.SerializeToString)
    server.add_registered_method_handlers("assistant.v1.AssistantService", {"Check": handler})
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    pipe.send(f"127.0.0.1:{port}")
    await asyncio.Event().wait()


def run_server(serve: Callable, folder: Path, pipe: Connection) -> None:
    gc.set_threshold(50_000)  # as the `rolesql` command does
    asyncio.run(serve(folder, pipe))


class Target:
    """A server's process, and calls to it that raise unless the reply is the right one."""

    def __init__(self, pid: int, address: str, key: str) -> None:
        self.process = psutil.Process(pid)
        self._stub = AssistantServiceStub(grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
        self._key = [("authorization", f"Bearer {key}")]

    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    async def check(self, number: int = 0, statement: str = STATEMENT) -> None:
        request = pb.CheckRequest(sql=statement.format(number or next(NUMBERS)))
        reply = await self._stub.Check(request, metadata=self._key)
        assert reply.outcome == pb.OUTCOME_ALLOWED, reply

    async def ask(self, number: int = 0) -> None:
        request = pb.AskRequest(question=QUESTION.format(number or next(NUMBERS)))
        reply = await self._stub.Ask(request, metadata=self._key)
        assert reply.outcome == pb.OUTCOME_ANSWERED, reply

    async def execute(self) -> None:
        call = self._stub.Execute(pb.ExecuteRequest(sql=STATEMENT.format(next(NUMBERS))), metadata=self._key)
        assert sum([len(message.rows) async for message in call]) == 3


@contextmanager
def started(serve: Callable, folder: Path, key: str) -> Iterator[Target]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=run_server, args=(serve, folder, theirs))
    process.start()
    theirs.close()
    try:
        yield Target(process.pid, ours.recv(), key)
    finally:
        process.kill()
        process.join()


async def load(calls: list[Call], clients: int, seconds: float) -> Counter[str]:
    """Each client makes these calls in turn. Counts how they ended."""
    endings: Counter[str] = Counter()
    end = time.monotonic() + seconds

    async def client(first: int) -> None:
        for turn in count(first):
            if time.monotonic() > end:
                return
            try:
                await calls[turn % len(calls)]()
                endings["OK"] += 1
            except grpc.RpcError as error:
                endings[error.code().name] += 1

    await asyncio.gather(*map(client, range(clients)))
    return endings


async def compare_with_echo(service: Target, echo: Target, clients: int, seconds: float) -> None:
    """In alternating rounds, so that whatever else the machine does falls on both."""
    kinds = {
        "echo": (echo, [echo.check]),
        "Check of 100 saved joins": (service, [partial(service.check, number) for number in range(1, 101)]),
        "Check of new one-table statements": (service, [partial(service.check, statement=SHORT_STATEMENT)]),
        "Check of new joins": (service, [service.check]),
    }
    totals = {name: Counter() for name in kinds}
    for _ in range(3):
        for name, (target, calls) in kinds.items():
            cpu, wall = target.cpu_seconds(), time.monotonic()
            endings = await load(calls, clients, seconds / 3 / len(kinds))
            assert set(endings) == {"OK"}, endings
            totals[name].update(calls=endings["OK"], cpu=target.cpu_seconds() - cpu, wall=time.monotonic() - wall)
    rates = {name: total["calls"] / total["wall"] for name, total in totals.items()}
    for name, total in totals.items():
        share, cpu = rates[name] / rates["echo"], 1000 * total["cpu"] / total["calls"]
        print(f"{name}: {rates[name]:,.0f} calls/s, {share:.2f} of the echo's, {cpu:.2f} ms of the server's CPU each")


async def time_asks(service: Target, kind: str, number: int = 0, questions: int = 300) -> None:
    seconds, cpu = [], service.cpu_seconds()
    for _ in range(questions):
        begun = time.perf_counter()
        await service.ask(number)
        seconds.append(time.perf_counter() - begun)
    median, high = (1000 * statistics.quantiles(seconds, n=100)[percent - 1] for percent in (50, 95))
    cpu = 1000 * (service.cpu_seconds() - cpu) / questions
    print(f"Ask of {kind}, one at a time, the database's time included: median {median:.1f} ms, p95 {high:.1f} ms,")
    print(f"  {cpu:.1f} ms of the server's CPU each, over {questions} questions")


async def soak(service: Target, clients: int, seconds: float) -> bool:
    running = asyncio.create_task(load([service.ask, service.check, service.execute], clients, seconds))
    memory = []
    for _ in range(10):
        await asyncio.sleep(seconds / 10)
        memory.append(service.process.memory_info().rss / 2**20)
    endings = await running
    print(f"{clients} clients for {seconds:g} s of Ask, Check and Execute: {dict(endings)}")
    print(f"  the server's memory at each tenth, MiB: {' '.join(f'{size:.0f}' for size in memory)}")
    return set(endings) == {"OK"}


async def main(clients: int, seconds: float) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder, (key, digest) = Path(name), new_key()
        with closing(sqlite3.connect(folder / "company.db")) as connection:
            connection.executescript(SCHEMA)
        (folder / "policy.yaml").write_text(POLICY)
        databases = {"company": {"url": "sqlite:///company.db", "policy": "policy.yaml"}}
        identity = {"keys": {"benchmark": {"sha256": digest, "roles": ["staff"]}}}
        limits = {"concurrent_calls_per_caller": 2 * clients}
        (folder / "rolesql.yaml").write_text(
            json.dumps({"databases": databases, "identity": identity, "limits": limits, "model": {"name": "instant"}})
        )

        print(f"{psutil.cpu_count()} cores, load average {psutil.getloadavg()[0]:.1f} at the start")
        with started(serve_rolesql, folder, key) as service, started(serve_echo, folder, key) as echo:
            await load([service.ask, service.check, service.execute, echo.check], 4, 1)
            await compare_with_echo(service, echo, clients, min(seconds, 30))
            await time_asks(service, "new questions")
            await time_asks(service, "the same question", 5)
            return await soak(service, clients, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=300, help="of mixed load")
    raise SystemExit(0 if asyncio.run(main(**vars(parser.parse_args()))) else 1)
