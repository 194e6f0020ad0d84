"""Things die under the service, and the service itself is killed."""

import asyncio
import json
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from assistant.client import AsyncClient
from assistant.errors import Unavailable
from assistant.identity.authenticator import new_key
from assistant.models import open_model
from assistant.server.logs import prints_logged
from tests.assistant.server.installation import NAMES, SCHEMA, draft, eventually, is_serving, serve_command, succeeds
from tests.servers import free_port

STAFF = {"roles": ["staff"]}

pytestmark = pytest.mark.usefixtures("quick_polling")


class Completions(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply({"data": [{"id": "scripted"}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(
            {"choices": [{"message": {"content": draft(request["messages"][-1]["content"])}}] * request.get("n", 1)}
        )

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        """Keeps the tests' output clean."""


class ModelServer:
    """Speaks OpenAI's protocol over HTTP, and comes back on the same port."""

    def __init__(self):
        self.port = free_port()
        self.settings = {"backend": "openai", "name": "scripted", "url": f"http://127.0.0.1:{self.port}/v1"}

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Completions)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def model_server():
    server = ModelServer()
    server.start()
    yield server
    server.stop()


async def outage(client, server, part, during):
    async def reported():
        return not await is_serving(client, part) and not await is_serving(client)

    await asyncio.to_thread(server.stop)
    try:
        await eventually(reported)
        await during()
    finally:
        await asyncio.to_thread(server.start)
    await eventually(lambda: is_serving(client))
    assert (await client.ask("Who?", execute=True, **STAFF)).rows == [("Ada",), ("Bo",), ("Cy",)]


async def test_the_database_restarts(site, postgres, postgres_url):
    postgres.execute(SCHEMA, postgres_url.rpartition("/")[2])
    site.configure(database={"url": postgres_url})

    async def during():
        assert (await client.check(NAMES, **STAFF)).ok
        with pytest.raises(Unavailable):
            await client.execute(NAMES, **STAFF)

    async with site.client() as client:
        await outage(client, postgres, "database/company", during)


async def test_the_state_store_restarts(site, postgres, postgres_url):
    site.configure(state=postgres_url)

    async def during():
        with pytest.raises(Unavailable, match="state store"):
            await client.check(NAMES, **STAFF)

    async with site.client() as client:
        await outage(client, postgres, "state", during)


async def test_the_model_server_restarts(site, model_server):
    site.configure(model=model_server.settings)

    async def during():
        assert (await client.execute(NAMES, **STAFF)).rows
        with pytest.raises(Unavailable, match="model server"):
            await client.ask("Who?", **STAFF)

    async with site.client(opener=open_model) as client:
        await outage(client, model_server, "model", during)


async def test_only_an_admin_is_told_which_host_or_file_failed(site, model_server, caplog):
    (app_key, app), (admin_key, admin) = new_key(), new_key()
    keys = {"app": {"sha256": app, **STAFF}, "ops": {"sha256": admin, "admin": True, **STAFF}}
    site.configure(model=model_server.settings, identity={"keys": keys})

    async def refused(call, saying, withholding):
        with pytest.raises(Unavailable, match=saying) as raised:
            await call(user)
        assert withholding not in str(raised.value)
        assert any(withholding in record.fields["error"] for record in caplog.records if record.msg == "cause withheld")
        with pytest.raises(Unavailable, match=withholding):
            await call(operator)

    async with (
        site.client(app_key, opener=open_model) as user,
        AsyncClient(str(user.address), token=admin_key) as operator,
    ):
        (site.folder / "company.db").unlink()
        await refused(lambda client: client.execute(NAMES), "The database", "company.db")
        await refused(lambda client: client.ask("Who?"), "The database", "company.db")
        model_server.stop()
        await refused(lambda client: client.ask("Who else?"), "The model", str(model_server.port))
    failed = [(record.action, record.question) for record in site.audit(caller="key:app", outcome="failed")]
    assert failed == [("ask", "Who else?"), ("ask", "Who?"), ("execute", "")]


async def test_after_kill_9_every_reply_has_its_audit_record(site, model_server):
    site.configure(model=model_server.settings)
    received = {"ask": [], "check": [], "execute": []}

    async def keep_calling(action, text):
        with pytest.raises(Unavailable):
            while True:
                received[action].append((await getattr(client, action)(text, **STAFF)).request_id)

    with serve_command(site.folder) as (process, address):
        async with AsyncClient(address) as client, asyncio.TaskGroup() as load:
            for action, text, clients in (("ask", "Who?", 2), ("check", NAMES, 30), ("execute", NAMES, 8)):
                for _ in range(clients):
                    load.create_task(keep_calling(action, text))
            await eventually(lambda: all(received.values()) and len(received["check"]) > 100)
            process.kill()
    for action, request_ids in received.items():
        assert set(request_ids) <= {record.request_id for record in site.audit(action=action)}


def test_what_a_library_prints_becomes_log_records(caplog, capsys):
    caplog.set_level("INFO")
    with prints_logged():
        print("Loading", "100%s", file=sys.stderr)
        print("\r 10%", end="", file=sys.stderr)
        print("\r100%\r\n", file=sys.stderr)
    assert (caplog.messages, capsys.readouterr().err) == (["Loading 100%s", "100%"], "")


async def test_sigterm_stops_the_server_cleanly_and_its_log_is_json(site, model_server):
    site.configure(model=model_server.settings)
    with serve_command(site.folder) as (process, address):
        async with AsyncClient(address) as client:
            reply = await client.ask("Who is Ada?", **STAFF)
            assert not await succeeds(client.check(NAMES, roles=["forged\nline"]))
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    log = (site.folder / "serve.log").read_text()
    entries = {entry["message"]: entry for entry in map(json.loads, log.splitlines())}
    assert (entries["decided"]["request_id"], entries["decided"]["outcome"]) == (reply.request_id, "answered")
    assert entries["call failed"]["status"] == "INVALID_ARGUMENT"
    assert "stopped" in entries
    assert "Ada" not in log
