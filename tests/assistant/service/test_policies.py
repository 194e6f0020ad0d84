"""Editing a policy, and squaring the policy file with the store."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from assistant.errors import SetupError
from assistant.service.policies.policy_file import in_force, reconcile
from assistant.state import Revision, State
from assistant.v1 import policy_pb2 as pb
from assistant.v1.policy_pb2_grpc import PolicyServiceStub
from policy import Catalog
from tests.assistant.server.installation import NAMES, POLICY, POLICY_WITHOUT_NAMES, SCHEMA, Installation

CATALOG = Catalog.from_ddl(SCHEMA, "sqlite")
WITH_SALARIES = POLICY.replace("[id, name, dept_id]", "[id, name, dept_id, salary]")
TESTS = f"""\
tests:
  - {{roles: [staff], sql: SELECT salary FROM employees, expect: deny}}
  - {{roles: [staff], sql: {NAMES}, expect: allow}}
"""


@pytest.fixture
def start(site):
    """What a starting server would enforce."""
    with State(site.config.state) as state:
        yield lambda: reconcile(state, "company", site.policy, CATALOG)


def draft(site, text):
    (site.folder / "draft.yaml").write_text(text)
    return "draft.yaml"


async def test_apply_history_and_rollback(site, rolesql):
    first = (await rolesql.json("policy", "apply"))["revision"]
    site.policy.write_bytes(POLICY.replace("\n", "\r\n").encode("utf-16"))
    assert (await rolesql.json("policy", "apply"))["outcome"] == "unchanged"

    edited = draft(site, POLICY_WITHOUT_NAMES)
    assert "not saved. Revision 1" in await rolesql("policy", "apply", edited, "--validate-only")
    shown = await rolesql("policy", "apply", edited, "--etag", first["etag"], "-m", "no [b]names\x1b[2J")
    assert "+      employees: [id, dept_id]" in shown
    assert "stale" in await rolesql("policy", "apply", "--etag", first["etag"], status=2)
    await rolesql("policy", "apply", draft(site, WITH_SALARIES), "--force")

    for text in (POLICY_WITHOUT_NAMES, POLICY):
        await rolesql("policy", "rollback")
        assert await rolesql("policy", "show") == text
    assert "as it was at first" in await rolesql("policy", "rollback", status=2)
    assert "no revision 9" in await rolesql("policy", "rollback", 9, status=2)
    await rolesql("policy", "rollback", 3)

    history = await rolesql.json("policy", "history")
    assert [(revision["number"], revision["restores"]) for revision in history] == [
        (6, 3),
        (5, 1),
        (4, 2),
        (3, 0),
        (2, 0),
        (1, 0),
    ]
    assert history[0]["author"].startswith("key:ops" if rolesql.options else "local:")
    assert r"no [b]names\x1b[2J" in await rolesql("policy", "history")
    assert [record.outcome for record in site.audit(action="policy.rollback")] == [
        "done",
        *["failed"] * 2,
        "done",
        "done",
    ]


async def test_a_faulty_policy_is_rejected_unless_it_only_takes_rights_away(site, local):
    await local("policy", "apply", draft(site, POLICY + TESTS))
    faulty = {
        "salary": WITH_SALARIES + TESTS,
        "salry": WITH_SALARIES.replace('departments: "*"', "departments: [id, salry]"),
        "stuff": POLICY.replace("inherits: [staff]", "inherits: [stuff]"),
    }
    for word, text in faulty.items():
        change = await local.json("policy", "apply", draft(site, text), status=1)
        assert (change["outcome"], change["revision"]["number"]) == ("rejected", 1)
        assert word in change["errors"][0]
    for text in ("", "roles: [", POLICY + "rolls: {}"):
        await local("policy", "apply", draft(site, text), status=2)
    assert len(site.audit(outcome="rejected")) == 3

    assert "only takes rights away" in await local("policy", "apply", draft(site, POLICY_WITHOUT_NAMES + TESTS))
    assert await local("policy", "show") == POLICY_WITHOUT_NAMES + TESTS


async def test_a_stored_policy_that_cannot_be_read_can_be_replaced(site, local):
    with State(site.config.state) as state:
        state.revisions.add(Revision("company", 1, "version: 99", "a newer rolesql"))
    assert (await local.json("policy", "apply"))["revision"]["number"] == 2


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_of_two_admins_on_two_replicas_one_gets_a_conflict(site, store, request):
    if store == "postgres":
        site.configure(state=request.getfixturevalue("postgres_url"))
    async with site.client() as first, site.client() as second:
        stubs, texts = (
            [PolicyServiceStub(client.channel) for client in (first, second)],
            [WITH_SALARIES, POLICY_WITHOUT_NAMES],
        )
        etag = (await stubs[0].GetPolicy(pb.GetPolicyRequest())).revision.etag
        calls = [s.UpdatePolicy(pb.UpdatePolicyRequest(text=t, etag=etag)) for s, t in zip(stubs, texts, strict=True)]
        codes = await asyncio.gather(*(call.code() for call in calls))
        assert set(codes) == {grpc.StatusCode.OK, grpc.StatusCode.ABORTED}
        newest = (await stubs[1].GetPolicy(pb.GetPolicyRequest())).revision
        assert (newest.number, newest.text) == (2, texts[codes.index(grpc.StatusCode.OK)])


def test_a_changed_file_is_recorded_once(site, start):
    for number, text in enumerate((POLICY, WITH_SALARIES, POLICY), 1):  # going back only takes a right away
        site.policy.write_text(text)
        with ThreadPoolExecutor(3) as replicas:
            assert {(revision.number, revision.text) for revision in replicas.map(lambda _: start(), range(3))} == {
                (number, text)
            }
    site.policy.write_text(WITH_SALARIES + TESTS)
    with pytest.raises(SetupError, match=r"(?s)rejected\. Revision 3 stays.*salary"):
        start()


@pytest.mark.parametrize("keep", ["file", "store"])
async def test_when_file_and_store_both_changed_the_advice_settles_it(site, local, start, keep):
    start()
    await local("policy", "apply", draft(site, POLICY_WITHOUT_NAMES))
    assert start().text == POLICY_WITHOUT_NAMES, "a restart must not undo an admin's edit"
    site.policy.write_text(WITH_SALARIES)
    with pytest.raises(SetupError, match=r"(?s)Both .*\n-      employees: \[id, dept_id\]\n\+ .*salary") as raised:
        start()
    advice = str(raised.value).splitlines()[-2 if keep == "file" else -1]
    await local(*advice.partition("rolesql ")[2].split())
    assert start().text == (WITH_SALARIES if keep == "file" else POLICY_WITHOUT_NAMES)
    site.policy.write_text(POLICY + TESTS)
    assert start().text == POLICY + TESTS


@pytest.mark.parametrize("newer", [POLICY_WITHOUT_NAMES, WITH_SALARIES], ids=["revoked", "granted"])
@pytest.mark.parametrize("by", ["a restart", "policy apply"])
async def test_a_replica_with_an_older_file_enforces_the_newest_revision(site, local, start, newer, by, caplog):
    start()
    older = site.folder / "older"
    older.mkdir()
    replica = Installation(older)
    replica.configure(state=site.config.state)
    site.policy.write_text(newer)
    start() if by == "a restart" else await local("policy", "apply")
    for _ in range(2):
        async with replica.client() as client:
            assert (await client.check(NAMES, roles=["staff"])).policy_revision == 2
    assert "older copy" in caplog.text
    with State(site.config.state) as state:
        assert in_force(state, "company", replica.policy) == (newer, 2)
    assert start().number == 2


async def test_a_file_put_back_restores_a_revoked_right_only_when_applied(site, local, start):
    for text in (POLICY, POLICY_WITHOUT_NAMES):
        site.policy.write_text(text)
        start()
    site.policy.write_text(POLICY)
    with pytest.raises(SetupError, match=r"(?s)back at revision 1.*staff gains employees\.name.*policy apply"):
        start()
    await local("policy", "apply")
    assert (start().number, start().text) == (3, POLICY)


async def test_the_server_that_started_last_can_take_an_edit_back(site, local, start):
    start()
    laptop = site.folder / "laptop"
    laptop.mkdir()
    admin = Installation(laptop)
    admin.configure(state=site.config.state)
    admin.policy.write_text(WITH_SALARIES)
    await local("policy", "apply", "--config", admin.path)
    for number, text in enumerate((WITH_SALARIES, POLICY), 2):
        site.policy.write_text(text)
        assert (start().number, start().text) == (number, text)


async def test_a_local_command_follows_the_store_until_the_file_is_edited(site, local, caplog):
    with State(site.config.state) as state:
        assert in_force(state, "company", site.policy) == (POLICY, 0)
        await local("policy", "apply", draft(site, POLICY_WITHOUT_NAMES))
        assert in_force(state, "company", site.policy) == (POLICY_WITHOUT_NAMES, 1)
        site.policy.write_text(WITH_SALARIES)
        assert in_force(state, "company", site.policy) == (WITH_SALARIES, 0)
    assert caplog.messages == ["Using policy.yaml as edited. Servers enforce revision 1 until `rolesql policy apply`."]
