"""Clients that know only the contract: grpcurl through reflection, and Node through the .proto file."""

import asyncio
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from assistant.identity.authenticator import new_key
from tests.assistant.server.installation import grpcurl

NODE_CLIENT = Path(__file__).parents[3] / "docs/examples/node"


@pytest.fixture
def key(site):
    key, digest = new_key()
    site.configure(identity={"keys": {"app": {"sha256": digest, "roles": ["staff", "manager", "hr"]}}})
    return key


async def test_grpcurl_completes_a_question(site, key):
    request = {"question": "What does each earn?", "roles": ["manager"], "attributes": {"dept": 1}, "execute": True}
    request |= {"max_rows": 5, "now": "2031-03-31T20:00:00Z", "time_zone": "Asia/Seoul"}
    async with site.client() as client:
        reply = await asyncio.to_thread(grpcurl, str(client.address), request, "-H", f"authorization: Bearer {key}")
    assert (reply["outcome"], reply["filtered"]) == ("OUTCOME_ANSWERED", ["employees"])
    assert [[value for cell in row["cells"] for value in cell.values()] for row in reply["rows"]] == [["Ada", "9100"]]


async def test_node_completes_a_question(site, key):
    if not (shutil.which("node") and (NODE_CLIENT / "node_modules").is_dir()):
        pytest.skip("needs Node, and `npm install` in docs/examples/node")
    async with site.client() as client:
        command = ["node", NODE_CLIENT / "ask.js", str(client.address), "manager", "What does each earn?", "dept=2"]
        output = await asyncio.to_thread(subprocess.check_output, command, env=os.environ | {"ROLESQL_TOKEN": key})
    reply = json.loads(output)
    assert (reply["outcome"], reply["columns"]) == ("OUTCOME_ANSWERED", ["name", "salary"])
    assert reply["rows"] == [["Bo", "7200"], ["Cy", "6300"]]
