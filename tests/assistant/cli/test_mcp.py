"""`rolesql mcp`, with the official client."""

import os
import subprocess
from contextlib import ExitStack

from mcp import Client, StdioServerParameters

from assistant.state import Revision, State
from tests.assistant.models.stand_in import StandIn
from tests.assistant.server.console.conftest import IDENTITY, TOKENS
from tests.assistant.server.installation import NAMES, POLICY_WITHOUT_NAMES, ROLESQL, SALARIES, Installation, eventually


def mcp(site, *options):
    arguments = [*ROLESQL[1:], "mcp", *options]
    return Client(StdioServerParameters(command=ROLESQL[0], args=arguments, cwd=site.folder, env=dict(os.environ)))


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def test_through_a_server_it_gets_an_answer_and_a_refusal(tmp_path):
    site = Installation(tmp_path)
    site.configure(identity=IDENTITY)
    async with (
        site.client() as server,
        mcp(site, "--server", str(server.address), "--token", TOKENS["app"], "--role", "staff") as client,
    ):
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["ask", "check", "execute", "describe_schema", "send_feedback"]
        answer = await call(client, "ask", question="Who works here?", max_rows=2)
        assert (answer["outcome"], answer["rows"], answer["truncated"]) == ("answered", [["Ada"], ["Bo"]], True)
        refusal = await call(client, "ask", question="What does each earn?", roles=["hr"])
        assert (refusal["outcome"], refusal["withheld"], refusal["rows"]) == ("denied", ["employees.salary"], [])
        turns = [{"question": "Who is in Seoul?", "query": NAMES}]
        follow_up = await call(client, "ask", question="And in Busan?", turns=turns)
        assert "Who is in Seoul?" in [message.content for message in site.model.requests[-1].messages]
        opinion = {"request_id": follow_up["request_id"], "helpful": False}
        refused = await call(client, "send_feedback", **opinion, corrected_sql=SALARIES)
        assert (refused["accepted"], refused["verdict"]["outcome"]) == (False, "denied")
        kept = await call(client, "send_feedback", **opinion, corrected_sql="SELECT id FROM employees")
        assert kept["accepted"] and "sql" not in kept["verdict"]
        assert "salary" not in str(await call(client, "describe_schema"))
        empty = await client.call_tool("ask", {"question": " "})
        assert empty.is_error
        assert "The question is empty" in empty.content[0].text
        for tool, arguments in [
            ("ask", {}),
            ("ask", {"question": "?" * 100_000}),
            ("check", {"sql": 3}),
            ("execute", {"sql": NAMES, "max_rows": 0}),
            ("execute", {"sql": NAMES, "max_rows": 2**32}),
            ("ask", {"question": "And?", "turns": ["Who?"]}),
            ("send_feedback", {"request_id": "unknown", "helpful": True}),
            ("drop", {}),
        ]:
            assert (await client.call_tool(tool, arguments)).is_error, (tool, arguments)
        for sql in ("", "SELECT \0", "DELETE FROM employees"):
            assert (await call(client, "execute", sql=sql))["outcome"] in ("invalid", "denied")
    assert [(record.caller, record.roles) for record in site.audit(action="ask")] == [("key:app", ["staff"])] * 3
    with State(site.config.state) as state:
        (feedback,) = state.feedback.search(database="company", status="", limit=9)
    assert feedback.right_sql == "SELECT id FROM employees"


async def test_alone_it_filters_rows_keeps_the_filters_text_and_follows_a_revocation(tmp_path):
    site = Installation(tmp_path)
    with ExitStack() as stack:
        model = await StandIn(site.model).start()
        stack.callback(model.stop)
        site.configure(model={"backend": "openai", "name": model.name, "url": model.url})
        async with mcp(site, "--role", "manager", "--role", "staff", "--attribute", "dept=1") as client:
            ran = await call(client, "execute", sql=SALARIES)
            assert (ran["rows"], ran["filtered"], "dept_id" in str(ran)) == ([["Ada", 9100]], ["employees"], False)
            assert not (await call(client, "check", sql=NAMES))["filtered"]
            asked = await call(client, "ask", question="Who works here?")
            assert (await call(client, "send_feedback", request_id=asked["request_id"], helpful=True))["accepted"]
            with State(site.config.state) as state:
                state.revisions.add(Revision("company", 2, POLICY_WITHOUT_NAMES, "an admin"))

            async def revoked():
                return (await call(client, "check", sql=NAMES))["filtered"]

            await eventually(revoked)


def test_without_a_role_it_does_not_start(tmp_path):
    done = subprocess.run(
        [*ROLESQL, "mcp"], cwd=Installation(tmp_path).folder, capture_output=True, text=True, input=""
    )
    assert (done.returncode, done.stdout, "--role" in done.stderr) == (2, "", True)
