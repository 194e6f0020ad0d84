"""No command, call or restart undoes a revocation that its author has not seen."""

import re
import shutil
import subprocess

import grpc
import pytest

from assistant.errors import SetupError
from assistant.service.policies.policy_file import in_force, reconcile
from assistant.state import Revision, State
from assistant.v1 import policy_pb2 as pb
from assistant.v1.policy_pb2_grpc import PolicyServiceStub
from policy import Catalog
from tests.assistant.server.installation import NAMES, POLICY, POLICY_WITHOUT_NAMES, ROLESQL, SCHEMA

CATALOG = Catalog.from_ddl(SCHEMA, "sqlite")
GUEST = "  guest:\n    tables: {departments: [name]}\n"


def saved_by_another(site, text):
    with State(site.config.state) as state:
        state.revisions.add(Revision("company", state.revisions.latest("company").number + 1, text, "key:other"))


@pytest.mark.parametrize("base", ["known", "unknown", "damaged"])
async def test_applying_an_older_file_is_a_conflict_until_forced(site, rolesql, base):
    await rolesql("policy", "apply")
    saved_by_another(site, POLICY_WITHOUT_NAMES)
    record = site.folder / ".rolesql/base-policy.yaml.json"
    if base != "known":
        record.unlink() if base == "unknown" else record.write_bytes(b"\xff{")
    site.policy.write_text(POLICY + GUEST)
    for options in ((), ("--validate-only",)):
        message = await rolesql("policy", "apply", *options, status=2)
        for words in ("revision 2, by key:other", "staff gains employees.name", "policy show --out", "--force"):
            assert words in message
    assert await rolesql("policy", "show") == POLICY_WITHOUT_NAMES
    assert "staff gains employees.name" in await rolesql("policy", "apply", "--force")


async def test_an_older_file_drops_no_grant_and_one_that_has_caught_up_is_taken(site, local):
    await local("policy", "apply")
    saved_by_another(site, POLICY + GUEST)
    site.policy.write_text(POLICY_WITHOUT_NAMES)
    assert "edited from revision 1" in await local("policy", "apply", status=2)
    site.policy.write_text(POLICY_WITHOUT_NAMES + GUEST)  # as after `git pull`
    assert "Saved" in await local("policy", "apply")


async def test_the_usual_flows_revoke_and_grant_again_with_no_further_step(site, rolesql):
    for text in (POLICY, POLICY_WITHOUT_NAMES + GUEST, POLICY + GUEST):
        site.policy.write_text(text)
        await rolesql("policy", "apply")
    saved_by_another(site, POLICY_WITHOUT_NAMES)
    await rolesql("policy", "show", 3, "--out", "mine.yaml")
    await rolesql("policy", "apply", "mine.yaml", status=2)
    await rolesql("policy", "show", "--out", "mine.yaml")
    (site.folder / "mine.yaml").write_text(POLICY)
    assert "staff gains employees.name" in await rolesql("policy", "apply", "mine.yaml")


async def test_a_file_that_the_shell_wrote_has_its_base(site, local):
    await local("policy", "apply")
    saved_by_another(site, POLICY_WITHOUT_NAMES)
    with site.policy.open("w") as file:
        subprocess.run([*ROLESQL, "policy", "show"], stdout=file, check=True)
    site.policy.write_text(POLICY)
    assert "staff gains employees.name" in await local("policy", "apply")


@pytest.mark.parametrize("edited", [POLICY + GUEST, POLICY.replace("name, dept_id]", "name, dept_id, email]")])
async def test_an_older_text_copied_over_a_current_file_and_edited_is_a_conflict(site, local, edited):
    await local("policy", "apply")
    saved_by_another(site, POLICY_WITHOUT_NAMES)
    await local("policy", "show", "--out", "policy.yaml")
    site.policy.write_text(edited)
    message = await local("policy", "apply", status=2)
    assert "staff gains employees.name" in message
    with State(site.config.state) as state, pytest.raises(SetupError, match=r"staff gains employees\.name"):
        reconcile(state, "company", site.policy, CATALOG)
    assert "Saved" in await local("policy", "apply", "--etag", re.search(r"--etag ([\w-]+)", message)[1])


async def test_update_policy_without_an_etag_gives_nothing_back_until_forced(site, served):
    stub = PolicyServiceStub(served.client.channel)

    def update(text, **options):
        return stub.UpdatePolicy(pb.UpdatePolicyRequest(text=text, **options), metadata=served.client.metadata)

    for text in (POLICY_WITHOUT_NAMES, POLICY_WITHOUT_NAMES + GUEST):
        assert (await update(text)).change.outcome == "saved"
    renamed = POLICY.replace("staff", "crew")
    for call in (update(POLICY + GUEST), update(renamed), update(POLICY, base_etag="3-of-another-store")):
        assert await call.code() == grpc.StatusCode.ABORTED
        assert "`force`" in await call.details()
    assert not (await served.client.check(NAMES, roles=["staff"])).ok
    await update(POLICY, force=True)
    assert (await served.client.check(NAMES, roles=["staff"])).ok


async def test_a_rollback_over_anothers_revocation_is_confirmed_with_the_etag(site, rolesql):
    await rolesql("policy", "apply")
    saved_by_another(site, POLICY_WITHOUT_NAMES)
    for revision in ((), (1,)):
        message = await rolesql("policy", "rollback", *revision, status=2)
        assert "staff gains employees.name" in message
    await rolesql("policy", "rollback", *message.split("`")[1].split())
    assert await rolesql("policy", "show") == POLICY


def test_an_edited_older_copy_neither_starts_a_server_nor_serves_a_local_command(site, caplog):
    copy = site.folder / "copy.yaml"
    shutil.copy(site.policy, copy)
    with State(site.config.state) as state:
        for text in (POLICY, POLICY_WITHOUT_NAMES):
            site.policy.write_text(text)
            reconcile(state, "company", site.policy, CATALOG)
        copy.write_text(POLICY + GUEST)
        with pytest.raises(SetupError, match=r"staff gains employees\.name"):
            reconcile(state, "company", copy, CATALOG)
        assert in_force(state, "company", copy, lambda: CATALOG) == (POLICY_WITHOUT_NAMES, 2)
        assert "not copy.yaml as edited" in caplog.text
        copy.write_text(POLICY_WITHOUT_NAMES + GUEST)
        assert reconcile(state, "company", copy, CATALOG).number == 3


async def test_a_local_check_does_not_use_a_file_that_undoes_a_revocation(site, local):
    await local("policy", "apply")
    saved_by_another(site, POLICY_WITHOUT_NAMES)
    site.policy.write_text(POLICY + GUEST)
    assert "employees.name" in await local("check", NAMES, "--role", "staff", status=1)
