"""`rolesql release`, `audit`, `feedback` and `key`."""

import csv
import json

import grpc
import pytest

from assistant.checkpoint import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Checkpoint
from assistant.errors import Forbidden
from assistant.harness import Harness
from assistant.harness.release import Release
from assistant.state import AuditRecord, State
from assistant.v1 import admin_pb2 as pb
from assistant.v1.admin_pb2_grpc import AdminServiceStub
from tests.assistant.server.installation import NAMES, POLICY, SALARIES, eventually


async def statuses(rolesql):
    return {release["id"]: release["status"] for release in (await rolesql.json("release", "list"))["releases"]}


async def test_a_release_is_added_approved_used_and_rolled_back(site, rolesql):
    harness, adapter = Harness.load("compact"), site.folder / "adapter"
    harness.save(site.folder / "mine")
    adapter.mkdir()
    (adapter / ADAPTER_CONFIG).write_text("{}")
    assert ADAPTER_WEIGHTS in await rolesql("release", "add", "mine", "--adapter", adapter, status=2)
    (adapter / ADAPTER_WEIGHTS).write_bytes(bytes(range(256)) * 10_000)
    [configured] = await statuses(rolesql)

    tuned = (await rolesql.json("release", "add", "mine", "--adapter", adapter, "--pending"))["id"]
    assert tuned == Release(harness, Checkpoint(site.config.model.name, adapter=adapter)).id
    assert await statuses(rolesql) == {configured: "current", tuned: "pending"}
    assert "waits for approval" in await rolesql("release", "use", tuned, status=2)
    assert (await rolesql.json("release", "approve"))["approver"]
    assert (await rolesql.json("release", "show"))["harness_files"] == harness.files
    assert "+ adapter" in await rolesql("release", "list")

    await rolesql("release", "use", configured[:8])
    assert await statuses(rolesql) == {configured: "current", tuned: "ready"}
    assert [(await rolesql.json("release", "rollback"))["id"] for _ in range(2)] == [tuned, configured]
    assert "none before it" in await rolesql("release", "rollback", status=2)
    assert "no release 'zz'" in await rolesql("release", "show", "zz", status=2)
    assert "None waits" in await rolesql("release", "approve", status=2)


async def test_a_harness_alone_is_paired_with_the_configured_model_and_its_adapter(site, local):
    for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
        (site.folder / name).write_text("{}")
    site.configure(model={"name": "base", "adapter": "."})
    configured = await local.json("release", "show")
    assert (await local.json("release", "add", "compact"))["checkpoint"] == configured["checkpoint"]
    assert not (await local.json("release", "add", "compact", "--model", "base"))["has_adapter"]


async def test_admins_see_a_release_that_fails_to_load(served, local):
    good = (await served.json("release", "add", "compact"))["id"]
    await served("release", "use", good)
    broken = (await served.json("release", "add", "compact", "--model", "broken"))["id"]
    assert "no such weights" in await served("release", "use", broken, status=2)
    assert (await statuses(served))[good] == "current"

    async def failure_is_listed():
        return f"{broken}: no such weights" in await local("release", "list")

    await local("release", "use", broken)  # With no server to try it first.
    await eventually(failure_is_listed)
    assert (await served.client.ask("Who?", roles=["staff"])).release == good


async def test_the_audit_log_is_searched_and_exported(site, rolesql):
    records = [AuditRecord("ask", "user:ada", question=f"={n}\0\ud800", attributes={"id": 2**63}) for n in range(1100)]
    large = [AuditRecord("check", "user:bo", "denied", query="x" * 10**6, withheld=["a.b"]) for _ in range(5)]
    with State(site.config.state) as state:
        state.audit.write(*records, *large)

    [newest] = await rolesql.json("audit", "list", "--caller", "user:ada", "--since", "1h", "--limit", 1)
    assert (newest["question"], newest["attributes"]) == ("=1099\0\\ud800", {"id": 2**63})
    assert (await rolesql("audit", "list", "--column", "a")).count("[withheld: a.b]") == 5
    assert await rolesql("audit", "list", "--until", "2020-01-01") == "No record matches.\n"
    assert "not a time" in await rolesql("audit", "list", "--since", "yesterday", status=2)

    lines = (await rolesql("audit", "export", "--action", "ask")).splitlines()
    assert [json.loads(line)["request_id"] for line in lines] == [record.request_id for record in reversed(records)]
    await rolesql("audit", "export", "--text", "=1099", "--out", "audit.csv")
    with (site.folder / "audit.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["question"] for row in csv.DictReader(file)] == [r"'=1099\x00\ud800"]
    assert "Cannot write" in await rolesql("audit", "export", "--out", "no/such/folder.csv", status=2)
    assert site.audit(action="audit.list")[0].detail == {"filter": {"text": "=1099"}}


async def test_odd_requests_get_a_plain_status(served):
    stub, metadata = AdminServiceStub(served.client.channel), served.client.metadata
    invalid, missing = grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND
    harness = Harness.load("default").files
    cut_short = {"harness_files": harness, "adapter_config": b"{}", "adapter_weights": b"half", "adapter_bytes": 10}
    for method, request, status in [
        (stub.ListAuditRecords, pb.ListAuditRecordsRequest(page_token="9" * 30), invalid),
        (stub.ListAuditRecords, pb.ListAuditRecordsRequest(since={"seconds": 2**62}), invalid),
        (stub.ListAuditRecords, pb.ListAuditRecordsRequest(page_size=2**32 - 1), grpc.StatusCode.OK),
        (stub.ListFeedback, pb.ListFeedbackRequest(status="new"), invalid),
        (stub.ReviewFeedback, pb.ReviewFeedbackRequest(id=2**64 - 1), missing),
        (stub.ListReleases, pb.ListReleasesRequest(database="\0"), missing),
        (stub.SwitchRelease, pb.SwitchReleaseRequest(), invalid),
        (stub.AddRelease, iter([pb.AddReleaseRequest(**cut_short)]), invalid),
        (stub.AddRelease, iter([]), grpc.StatusCode.FAILED_PRECONDITION),
    ]:
        assert await method(request, metadata=metadata).code() == status, request


async def test_feedback_waits_for_a_review(served, local):
    client = served.client
    for comment in ("wrong\n2  accepted", "fine"):
        asked = await client.ask("Who?", roles=["staff"])
        await client.send_feedback(asked.request_id, helpful=False, comment=comment, corrected_sql=NAMES)
    assert r"wrong\n2  accepted" in await served("feedback", "list")

    assert "salary" in await served("feedback", "accept", 1, "--sql", SALARIES, status=2)
    accepted = await served.json("feedback", "accept", 1, "--sql", "SELECT id FROM employees")
    assert (accepted["status"], accepted["reviewer"], accepted["question"]) == ("accepted", "key:ops", "Who?")
    assert accepted["correction"].split() == ["SELECT", "id", "FROM", "employees"]
    await local("feedback", "reject", 2)
    assert "already rejected" in await served("feedback", "accept", 2, status=2)
    assert await local.json("feedback", "list") == []
    assert len(await local.json("feedback", "list", "--status", "all")) == 2


async def test_a_correction_is_checked_against_the_policy_in_force_and_not_the_file(site, served):
    asked = await served.client.ask("Who?", roles=["staff"])
    await served.client.send_feedback(asked.request_id, helpful=False)
    site.policy.write_text(POLICY.replace("[id, name, dept_id]", '"*"'))
    assert "salary" in await served("feedback", "accept", 1, "--sql", SALARIES, status=2)


async def test_a_token_without_a_server_is_refused(local):
    assert "--token needs --server" in await local("audit", "list", "--token", "rsk_x", status=2)


async def test_a_new_key_works_once_its_lines_are_in_the_configuration(site, local):
    assert "could do nothing" in await local("key", "new", "bi", status=2)
    assert "rsk_" not in await local("key", "new", "bi", "--admin")
    made = await local.json("key", "new", "bi", "--role", "manager", "--attribute", "dept=1", "--days", 1)
    site.configure(identity=made["identity"])
    async with site.client(made["key"]) as client:
        assert (await client.execute(SALARIES)).rows == [("Ada", 9100)]
        with pytest.raises(Forbidden):
            await client.execute(SALARIES, roles=["hr"])
        refusal = await local("audit", "list", "--server", client.address, "--token", made["key"], status=2)
    assert "not an admin" in refusal
    assert [(record.caller, record.outcome) for record in site.audit(action="audit.list")] == [("key:bi", "denied")]
