"""AssistantService over HTTP and JSON."""

import asyncio
import json
import shutil
import ssl
import subprocess

import httpx2
import pytest

from assistant.errors import SetupError
from assistant.server.http.api import CALLS
from assistant.server.http.app import WebServer
from assistant.server.serve import serving
from assistant.v1 import assistant_pb2
from tests.assistant.models.stand_in import StandIn
from tests.assistant.server.console.conftest import IDENTITY, TOKENS, serve
from tests.assistant.server.installation import NAMES, SALARIES, HeldModel, eventually, serve_command
from tests.assistant.server.test_access import certify

EARNINGS = {"question": "What does each earn?", "execute": True}


async def test_curl_gets_an_answer_and_a_refusal(site, served):
    if not shutil.which("curl"):
        pytest.skip("curl is not on the PATH")

    async def curl(role):
        command = ["curl", "-sS", "--fail", f"{served.web.url}/v1/ask", "-H", f"Authorization: Bearer {TOKENS['app']}"]
        body = json.dumps(EARNINGS | {"roles": [role]})
        return json.loads(await asyncio.to_thread(subprocess.check_output, [*command, "-d", body]))

    answer, refusal = await curl("hr"), await curl("staff")
    assert (answer["outcome"], answer["rows"]) == ("answered", [["Ada", 9100], ["Bo", 7200], ["Cy", 6300]])
    assert (refusal["outcome"], refusal["withheld"], refusal["query"]) == ("denied", ["employees.salary"], None)
    recorded = [(record.request_id, record.caller) for record in site.audit(action="ask")]
    assert recorded == [(refusal["request_id"], "key:app"), (answer["request_id"], "key:app")]


async def test_every_call_of_the_contract_is_served(served):
    contract = assistant_pb2.DESCRIPTOR.services_by_name["AssistantService"].methods
    assert [name.title().replace("-", "") for name in CALLS] == [method.name for method in contract]
    app, manager = served.http("app"), {"roles": ["manager"], "attributes": {"dept": 2}}

    async def call(name, **fields):
        return (await app.post(f"/v1/{name}", json=fields)).raise_for_status().json()

    verdict = await call("check", sql=SALARIES, **manager)
    assert (verdict["outcome"], verdict["filtered"], verdict["sql"]) == ("allowed", ["employees"], None)
    ran = await call("execute", sql="SELECT email, 9007199254740993, x'ff00' FROM employees", max_rows=1, **manager)
    assert (ran["rows"], ran["truncated"]) == ([["***", 9007199254740993, "/wA="]], True)
    assert (await call("execute", sql=SALARIES, roles=["staff"]))["outcome"] == "denied"
    tables = (await call("describe-schema", roles=["staff"]))["tables"]
    assert [column["name"] for column in tables[1]["columns"]] == ["id", "name", "dept_id"]

    *stages, last = map(json.loads, (await app.post("/v1/stream-ask", json=EARNINGS | manager)).iter_lines())
    assert {"queue", "draft", "execute"} <= {line["progress"]["stage"] for line in stages}
    assert last["reply"]["rows"] == [["Bo", 7200], ["Cy", 6300]]
    about = {"request_id": last["reply"]["request_id"]}
    assert await call("send-feedback", helpful=True, **about) == {"accepted": True, "verdict": None}
    assert not (await call("send-feedback", corrected_sql="SELECT * FROM departments", **about))["accepted"]


async def test_an_error_has_a_status_and_says_what_to_do(site, served):
    ask = '{"question": "Who?", "roles": ["staff"]'
    for who, call, body, status, message in [
        (None, "ask", ask + "}", 401, "Send a JWT or an API key"),
        ("rsk_unknown", "ask", ask + "}", 401, "not known"),
        ("admin", "ask", ask + "}", 403, "Admin rights grant no data"),
        ("app", "stream-ask", '{"roles": ["staff"]}', 400, "The question is empty"),
        ("app", "ask", ask + ', "database": "other"}', 404, "no database 'other'"),
        ("app", "ask", ask + ', "exeucte": true}', 400, "Did you mean 'execute'"),
        ("app", "ask", ask + ', "roles": ["hr"]}', 400, "repeated"),
        ("app", "ask", ask + ', "max_rows": 1, "maxRows": 9}', 400, "repeated"),
        ("app", "ask", ask + ', "max_rows": -1}', 400, "max_rows"),
        ("app", "ask", ask + ', "now": "soon"}', 400, "now"),
        ("app", "ask", ask + ', "attributes": {"dept": 9007199254740993}}', 400, "as a string"),
        ("app", "ask", '{"question": "Who?", "roles": "staff"}', 400, "roles"),
        ("app", "ask", '{"question": "\\ud800"}', 400, "question"),
        ("app", "ask", ask, 400, "not JSON"),
        ("app", "ask", "[" * 100_000, 400, "not JSON"),
        ("app", "ask", "[]", 400, "JSON object"),
        ("app", "ask", b"\xff", 400, "UTF-8"),
        ("app", "ask", " " * (8 * 2**20 + 1), 400, "larger than"),
        ("app", "query", "{}", 404, "one of: ask"),
    ]:
        response = await served.http(who).post(f"/v1/{call}", content=body)
        assert (response.status_code, message in response.json()["error"]["message"]) == (status, True), response.text
    assert not site.model.requests


async def test_a_crash_keeps_its_text_from_the_caller(site, served):
    site.model.script = lambda _: 1 / 0
    plain, streamed = [
        await served.http("app").post(f"/v1/{call}", json=EARNINGS | {"roles": ["hr"]})
        for call in ("ask", "stream-ask")
    ]
    assert plain.status_code == 500
    for response in (plain, streamed):
        assert json.loads(response.text.splitlines()[-1])["error"]["status"] == "INTERNAL"
        assert "division" not in response.text


@pytest.mark.parametrize("call", ["ask", "stream-ask"])
async def test_a_client_that_leaves_cancels_its_question(site, served, call):
    model = HeldModel(site)
    asking = asyncio.create_task(served.http("app").post(f"/v1/{call}", json=EARNINGS | {"roles": ["hr"]}))
    await eventually(lambda: model.waiting)
    asking.cancel()
    await eventually(lambda: not model.waiting)


async def test_anonymous_callers_are_answered_on_this_machine_only(site):
    site.configure(identity={"anonymous": {}})
    with pytest.raises(SetupError, match="Will not listen"):
        await serving(site.config, "127.0.0.1:0", web=WebServer("0.0.0.0:0")).__aenter__()
    async with serve(site, None) as served:
        client, check = served.http(), {"sql": NAMES, "roles": ["staff"]}
        assert (await client.post("/v1/check", json=check)).json()["outcome"] == "allowed"
        assert (await client.get("/roles")).status_code == 200
        for headers in ({"Origin": "http://other.test"}, {"Host": "other.test", "Origin": "http://other.test"}):
            assert (await client.post("/v1/check", json=check, headers=headers)).status_code == 403
        assert (await client.get("/roles", headers={"Host": "other.test"})).status_code == 403
        with pytest.raises(SetupError, match=r"in use.*--console"):
            await serving(site.config, "127.0.0.1:0", web=WebServer(served.web.url[7:])).__aenter__()


async def test_the_serve_command_opens_the_console_and_stops_cleanly(site):
    model = await StandIn(site.model).start()
    site.configure(model={"backend": "openai", "name": model.name, "url": model.url})

    def open_console():
        with serve_command(site.folder, "--console", "127.0.0.1:0") as (process, _):
            lines = map(json.loads, (site.folder / "serve.log").read_text().splitlines())
            link = f"{next(line['url'] for line in lines if 'url' in line)}/enter?token={site.token}"
            page = httpx2.get(link, follow_redirects=True, timeout=60)
        return page.text, process.returncode

    page, status = await asyncio.to_thread(open_console)
    model.stop()
    assert ("<h1>Overview</h1>" in page, status) == (True, 0)


async def test_tls_and_client_certificates_hold_as_for_grpc(site):
    authority = certify(site.folder, "ca")
    for name in ("server", "dashboard", "unlisted"):
        certify(site.folder, name, authority)
    tls = {"certificate": "server.pem", "key": "server.key", "client_ca": "ca.pem"}
    site.configure(identity=IDENTITY | {"tls": tls, "certificates": {"dashboard": {"roles": ["staff"]}}})

    def client(name=None):
        context = ssl.create_default_context(cafile=site.folder / "ca.pem")
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if name:
            context.load_cert_chain(site.folder / f"{name}.pem", site.folder / f"{name}.key")
        return served.http(verify=context)

    async with serve(site) as served:
        assert (await client("dashboard").post("/v1/check", json={"sql": NAMES})).json()["outcome"] == "allowed"
        assert (await client("unlisted").post("/v1/check", json={"sql": NAMES})).status_code == 401
        signed_in = await client("unlisted").post("/sign-in", data={"token": TOKENS["admin"]})
        assert "Secure" in signed_in.headers["set-cookie"]
        with pytest.raises(httpx2.TransportError):
            await client().post("/v1/check", json={"sql": NAMES})
    assert site.audit(action="check")[0].caller == "certificate:dashboard"
