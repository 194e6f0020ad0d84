"""A small installation in a folder, and real servers on it."""

import json
import shutil
import sqlite3
import subprocess
import sys
import time
from asyncio import Event, sleep
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from assistant.client import AsyncClient
from assistant.config import Config, load_config
from assistant.errors import RolesqlError
from assistant.identity.owner_token import TOKEN_FILE
from assistant.server.serve import serving
from assistant.state import AuditFilter, AuditRecord, State
from tests.scripted import ScriptedModel

ROLESQL = [sys.executable, "-c", "from assistant.cli import main; main()"]

SCHEMA = """
CREATE TABLE departments (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE employees (id INTEGER PRIMARY KEY, name TEXT, email TEXT, salary INTEGER, dept_id INTEGER);
CREATE TABLE payroll (gross INTEGER);
INSERT INTO departments VALUES (1, 'Sales'), (2, 'Research');
INSERT INTO employees VALUES
    (1, 'Ada', 'ada@example.com', 9100, 1), (2, 'Bo', 'bo@example.com', 7200, 2), (3, 'Cy', 'cy@example.com', 6300, 2);
"""

POLICY = """\
version: 1
hidden: [payroll]
roles:
  staff:
    tables:
      departments: "*"
      employees: [id, name, dept_id]
  manager:
    tables:
      employees:
        columns: "*"
        rows: dept_id = :dept
        masks: {email: redact}
  hr:
    inherits: [staff]
    tables:
      employees: "*"
      payroll: "*"
"""
POLICY_WITHOUT_NAMES = POLICY.replace("[id, name, dept_id]", "[id, dept_id]")

NAMES = "SELECT name FROM employees ORDER BY id"
SALARIES = "SELECT name, salary FROM employees ORDER BY id"


def draft(prompt: str) -> str:
    return f"```sql\n{SALARIES if 'What does each earn' in prompt else NAMES}\n```"


class Installation:
    """Its model answers "What does each earn?" with SALARIES, and any other question with NAMES."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "rolesql.yaml"
        self.policy = folder / "policy.yaml"
        self.policy.write_text(POLICY)
        self.model = ScriptedModel(lambda request: draft(request.messages[-1].content))
        self.alter(SCHEMA)
        self.configure()

    def alter(self, script: str) -> None:
        with closing(sqlite3.connect(self.folder / "company.db")) as connection:
            connection.executescript(f"PRAGMA synchronous = OFF; {script}")

    def configure(self, *, database: dict[str, Any] | None = None, **sections: Any) -> None:
        company = {"url": "sqlite:///company.db", "policy": "policy.yaml"} | (database or {})
        # Tests change the model's script, hold its calls and read its prompts, so each question must reach it.
        sections["limits"] = {"cached_replies": 0} | sections.get("limits", {})
        self.path.write_text(json.dumps({"databases": {"company": company}, "model": {"name": "scripted"}} | sections))

    @property
    def config(self) -> Config:
        return load_config(self.path)

    @property
    def token(self) -> str:
        """The owner's, once a server has started with no `identity`."""
        return (self.folder / TOKEN_FILE).read_text().strip()

    @asynccontextmanager
    async def client(self, token: str | None = None, **options: Any) -> AsyncIterator[AsyncClient]:
        """Of a new server in this process."""

        async def scripted(*_: object) -> ScriptedModel:
            self.model.closed = False
            return self.model

        async with (
            serving(self.config, "127.0.0.1:0", **{"opener": scripted} | options) as address,
            AsyncClient(address, token=token, timeout=60, config_folder=self.folder) as client,
        ):
            if token is None:
                client.channel = _ChannelWithToken(client.channel, client.metadata)
            yield client

    def audit(self, **wanted: str) -> list[AuditRecord]:
        with State(self.config.state) as state:
            return state.audit.search(AuditFilter(**wanted), limit=100_000)


class _ChannelWithToken:
    """A stub on it sends this metadata, unless its call names other."""

    def __init__(self, channel: Any, metadata: Any) -> None:
        self._channel, self._metadata = channel, metadata

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._channel, name)
        if name.endswith(("_unary", "_stream")):
            return lambda *method, **options: partial(member(*method, **options), metadata=self._metadata)
        return member


class HeldModel:
    """Makes a site's model wait until it is released."""

    def __init__(self, site: Installation) -> None:
        self.waiting = 0
        gate, script = Event(), site.model.script
        self.release = gate.set

        async def held(request: Any) -> Any:
            self.waiting += 1
            try:
                await gate.wait()
            finally:
                self.waiting -= 1
            return script(request)

        site.model.script = held


@contextmanager
def serve_command(folder: Path, *options: str) -> Iterator[tuple[subprocess.Popen, str]]:
    """`rolesql serve` in its own process, and its address. It logs to serve.log."""
    log = folder / "serve.log"
    command = [*ROLESQL, "serve", "--listen", "127.0.0.1:0", *options]
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stderr=output) as process:
        try:
            while not (lines := [line for line in log.read_text().splitlines() if "listening on" in line]):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield process, json.loads(lines[0])["address"]
        finally:
            process.terminate()


def grpcurl(address: str, request: dict[str, Any], *options: str) -> dict[str, Any]:
    """Ask."""
    if not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not on the PATH")
    command = [
        "grpcurl",
        "-plaintext",
        *options,
        "-d",
        json.dumps(request),
        address,
        "assistant.v1.AssistantService/Ask",
    ]
    return json.loads(subprocess.check_output(command))


async def eventually(condition: Callable[[], Any], seconds: float = 60) -> None:
    """`condition` may return an awaitable."""
    deadline = time.monotonic() + seconds
    while not (await result if isinstance(result := condition(), Awaitable) else result):
        assert time.monotonic() < deadline, "the condition never held"
        await sleep(0.05)


async def succeeds(call: Awaitable[object]) -> bool:
    try:
        await call
    except RolesqlError:
        return False
    return True


async def is_serving(client: AsyncClient, part: str = "") -> bool:
    reply = await health_pb2_grpc.HealthStub(client.channel).Check(health_pb2.HealthCheckRequest(service=part))
    return reply.status == reply.SERVING
