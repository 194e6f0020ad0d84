"""Skills from a folder to a server: their examples, and the approval that no switch gets round."""

import html
import io
import re
from types import SimpleNamespace

import pytest

from assistant.checkpoint import Checkpoint
from assistant.config import load_config
from assistant.errors import BadRequest, Conflict
from assistant.harness import Harness
from assistant.harness.release import Release, configured_release
from assistant.harness.skills.guide import EXAMPLE
from assistant.sandbox.forkserver import FORK_SERVER
from assistant.state import State
from assistant.v1 import admin_pb2 as pb
from assistant.v1.admin_pb2_grpc import AdminServiceStub
from evolve.loop.publisher import Publisher
from tests.assistant.server.console.conftest import IDENTITY, serve
from tests.assistant.server.installation import NAMES
from tests.skills import BODY_LINE, needs_sandbox, skill, with_skills

pytestmark = needs_sandbox

FIRST = with_skills(Harness.load("default"), first=skill("return draft.sql + ' LIMIT 1'"))
SECOND = with_skills(FIRST, first=skill("return draft.sql + ' LIMIT 2'"))


async def add(rolesql, site, harness):
    harness.save(site.folder / harness.id)
    return await rolesql.json("release", "add", site.folder / harness.id)


async def test_examples_are_tried_from_the_command_line(site, local):
    with_skills(Harness.load("default"), count_distinct=EXAMPLE).save(site.folder / "mine")
    assert (await local("skill", "test", "mine")).endswith("2 examples, 0 failed.\n")
    (site.folder / "mine/skills/broken.py").write_text(EXAMPLE.replace("tree = ", "raise OSError('\\x1b[2J'); tree = "))
    assert [entry["name"] for entry in await local.json("skill", "list", "mine")] == ["broken", "count_distinct"]
    shown = await local("skill", "test", "mine", status=1)
    assert "FAIL  broken: How many different" in shown and "raised OSError at line 19" in shown and "\x1b" not in shown
    assert [result["passed"] for result in await local.json("skill", "test", "mine", "count_distinct")] == [True, True]
    assert "Did you mean 'broken'" in await local("skill", "test", "mine", "brokn", status=2)
    assert "has no skills" in await local("skill", "test", "default", status=2)


async def test_new_code_waits_for_an_approval_that_shows_it(site, rolesql):
    first = await add(rolesql, site, FIRST)
    assert (first["status"], first["approver"]) == ("pending", "")
    assert "waits for approval" in await rolesql("release", "use", first["id"], status=2)
    assert f"then run `rolesql release approve {first['id']}`" in await rolesql("release", "approve", status=2)
    assert "no terminal" in await rolesql("release", "approve", first["id"][:6], status=2)
    assert "none before it" in await rolesql("release", "rollback", status=2)
    shown = await rolesql("release", "approve", first["id"])
    assert "+++ b/skills/first.py" in shown and "+    return draft.sql + ' LIMIT 1'" in shown and "is current" in shown
    assert site.audit(action="release.approve", outcome="done")[0].detail["code"] == ["skills/first.py"]

    # The same code with other settings, or less code, is nothing new.
    assert (await add(rolesql, site, FIRST.with_stages({"vote": {"confident": 0.5}})))["status"] == "ready"
    assert (await add(rolesql, site, Harness.load("tool-loop")))["status"] == "ready"
    second = await add(rolesql, site, SECOND)
    diff = (await rolesql.json("release", "show", second["id"]))["code_diff"]
    assert "-    return draft.sql + ' LIMIT 1'\n+    return draft.sql + ' LIMIT 2'" in diff and " TABLES" in diff

    # Code that was rolled back does not return unread inside another release.
    await rolesql("release", "rollback")
    assert (await add(rolesql, site, FIRST.with_stages({"vote": {"confident": 0.6}})))["status"] == "pending"
    assert (await rolesql.json("release", "use", first["id"]))["status"] == "current"


async def test_at_a_terminal_the_admin_is_asked(site, local, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    release = (await add(local, site, FIRST))["id"]
    for typed, status, then in (("n\n", 1, "pending"), ("y\n", 0, "current")):
        monkeypatch.setattr("sys.stdin", Terminal(typed))
        assert "LIMIT 1" in await local("release", "approve", status=status)
        assert (await local.json("release", "show", release))["status"] == then


async def test_over_grpc_an_approval_is_of_the_diff_that_was_shown(site, served):
    client, stub = served.client, AdminServiceStub(served.client.channel)

    async def approve(release, digest=""):
        with client.errors():
            request = pb.SwitchReleaseRequest(id=release, approve=True, code_digest=digest)
            await stub.SwitchRelease(request, metadata=client.metadata)

    async def digest_of(release):
        return (await stub.GetRelease(pb.GetReleaseRequest(id=release), metadata=client.metadata)).code_digest

    first, second = [(await add(served, site, harness))["id"] for harness in (FIRST, SECOND)]
    stale = await digest_of(second)
    for release in (first, second):
        with pytest.raises(BadRequest, match="has new code"):
            await approve(release)
    with pytest.raises(Conflict, match="not the diff that you saw"):
        await approve(first, stale)
    assert (await client.ask("Who?", roles=["staff"])).query == NAMES
    await approve(first, await digest_of(first))
    with pytest.raises(Conflict):
        await approve(second, stale)
    assert (await client.ask("Who?", roles=["staff"], execute=True)).rows == [("Ada",)]
    assert site.audit(action="ask")[0].detail["skills"] == ["first: revised the query"]


async def test_the_console_shows_the_code_and_approves_only_that(site, local):
    marked = with_skills(FIRST, marked=skill("return None  # </code><script>"))
    release = (await add(local, site, marked))["id"]
    site.configure(identity=IDENTITY)
    async with serve(site) as served:
        admin = served.http("admin")
        page = (await admin.get("/releases")).text
        assert "<script>" not in page and "+    return None  # </code><script>" in html.unescape(page)
        for action in ("approve", "use"):
            assert (await admin.post("/releases", data={"action": action, "release": release})).status_code == 400
        (digest,) = re.findall(r'name="code_digest" value="(\w+)"', page)
        await admin.post("/releases", data={"action": "approve", "release": release, "code_digest": digest})
        assert (await served.app.ask("Who?", roles=["staff"])).release == release


def test_publishing_at_once_serves_no_new_code(site):
    site.configure(evolve={"publish": "at_once"})
    config = load_config(site.path)
    archive = SimpleNamespace(subject="company", all=lambda _: [], add_release=lambda release, _: release.id)
    archive.release = lambda harness: Release(harness, Checkpoint("scripted"))
    decision = {"verdict": "promoted", "round": 1, "reasons": (), "incumbent": configured_release(config.model).id}
    with State(config.state) as state:
        for harness, is_served in ((FIRST, False), (Harness.load("tool-loop"), True)):
            release = Publisher(archive, config, "company").publish(
                SimpleNamespace(challenger=harness, **decision), None
            )
            assert state.releases.chosen() == ({"company": release} if is_served else {})
        with pytest.raises(BadRequest, match="has new code"):
            state.releases.commit(
                state.releases.plan_use("company", archive.release(FIRST).id), "evolve", "release.use"
            )


async def test_configured_skills_lend_no_approval_to_a_stored_release(site, local):
    FIRST.save(site.folder / "configured")
    site.configure(model={"name": "scripted", "harness": str(site.folder / "configured")})
    assert (await add(local, site, FIRST.with_stages({"vote": {"confident": 0.5}})))["status"] == "pending"
    same = await add(local, site, FIRST)
    assert (await local.json("release", "use", same["id"]))["approver"] == ""


async def test_a_skills_error_in_serving_is_a_refusal_on_the_record(site, served, caplog):
    broken = with_skills(Harness.load("default"), broken=skill("raise KeyError(draft.rows)"))
    await served("release", "approve", (await add(served, site, broken))["id"])
    reply = await served.client.ask("Who?", roles=["staff"], execute=True)
    assert (reply.outcome, reply.reason, reply.query, reply.rows) == ("unanswerable", "skill_fault", None, [])
    (record,) = site.audit(action="ask")
    assert record.detail["skills"] == [f"broken: raised KeyError at line {BODY_LINE}"]
    assert "skill failed" in caplog.text
    assert "Ada" not in repr([reply, record, [vars(entry) for entry in caplog.records]])


async def test_a_server_without_a_sandbox_refuses_the_release_and_serves_on(site, served, monkeypatch):
    release = (await add(served, site, FIRST))["id"]
    monkeypatch.setenv("PATH", str(site.folder))
    monkeypatch.setattr(FORK_SERVER, "_running", None)
    assert "Install the package `bubblewrap`" in await served("release", "approve", release, status=2)
    assert (await served.client.ask("Who?", roles=["staff"])).query == NAMES
    assert (await served.json("release", "show", release))["status"] == "pending"
