"""A server's profile: made in the background, used at once, and never in a question's way."""

import asyncio
import logging

from assistant.service.profiles import live
from assistant.service.profiles.file import ProfileFile
from assistant.v1 import policy_pb2, policy_pb2_grpc
from policy import Catalog, Guard, Policy
from tests.assistant.server.installation import POLICY, POLICY_WITHOUT_NAMES, Installation, eventually


async def test_a_server_profiles_what_a_policy_newly_grants_and_forgets_it_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("assistant.service.replica._PROFILE_SECONDS", 0.1)
    site = Installation(tmp_path)
    site.alter("UPDATE employees SET name = 'Adalbert Quist' WHERE id = 1")
    narrow = POLICY_WITHOUT_NAMES.replace('      employees: "*"\n      payroll', "      payroll")
    site.policy.write_text(narrow)
    file = ProfileFile.of(site.config, "company")

    async with site.client(refresh_profiles=True) as client:

        async def prompt_has_name():
            await client.ask("Where does adalbert quist work?", roles=["staff"])
            return "Adalbert Quist" in str(site.model.requests[-1].messages)

        async def enforce(text):
            request = policy_pb2.UpdatePolicyRequest(text=text, force=True)
            assert (
                await policy_pb2_grpc.PolicyServiceStub(client.channel).UpdatePolicy(request)
            ).change.outcome == "saved"

        assert not await prompt_has_name()
        await eventually(file.path.exists)
        assert b"Adalbert" not in file.path.read_bytes()
        await enforce(POLICY)
        await eventually(lambda: b"Adalbert" in file.path.read_bytes(), 120)
        await eventually(prompt_has_name)
        await enforce(narrow)
        assert not await prompt_has_name()


async def test_a_damaged_file_or_one_of_another_database_is_done_without(tmp_path, caplog):
    site = Installation(tmp_path)
    file = ProfileFile.of(site.config, "company")
    await asyncio.to_thread(file.refresh, Policy.from_yaml(POLICY))
    profile = live.LiveProfile(site.config, "company")
    assert profile.current().tables

    site.configure(database={"url": "sqlite:///staging.db"})
    assert not live.LiveProfile(site.config, "company").current().tables
    (tmp_path / "torn").write_text("torn")
    (tmp_path / "torn").replace(file.path)
    assert not profile.current().tables
    assert "Run `rolesql profile`" in caplog.text


async def test_a_refresh_that_fails_says_why_and_is_not_repeated_at_once(tmp_path, caplog):
    site = Installation(tmp_path)
    site.configure(profiles="policy.yaml/profiles")
    profile = live.LiveProfile(site.config, "company")
    guard = Guard(Catalog("sqlite", []), Policy.from_yaml(POLICY))
    for _ in range(2):
        await profile.refresh(guard)
    [error] = [record.fields["error"] for record in caplog.records if record.levelno == logging.ERROR]
    assert "Set `profiles` to a folder that can be written" in error
