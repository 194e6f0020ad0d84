"""Policies, schemas, notes and releases change while the service runs."""

import asyncio
from contextlib import closing
from sqlite3 import connect
from types import SimpleNamespace

import pytest

from assistant.checkpoint import Checkpoint
from assistant.errors import BadRequest, Conflict, SetupError, Unavailable
from assistant.harness import Harness
from assistant.harness.release import Release
from assistant.service.releases import LiveReleases
from assistant.state import Revision, State
from assistant.v1 import policy_pb2, policy_pb2_grpc
from tests.assistant.server.installation import NAMES, POLICY, POLICY_WITHOUT_NAMES, HeldModel, eventually, is_serving
from tests.scripted import ScriptedModel

STAFF = {"roles": ["staff"]}


async def save_policy(client, text):
    request = policy_pb2.UpdatePolicyRequest(text=text, force=True)
    assert (await policy_pb2_grpc.PolicyServiceStub(client.channel).UpdatePolicy(request)).change.outcome == "saved"


async def test_a_revoked_column_is_refused_on_both_replicas_within_two_seconds(site, postgres_url):
    site.configure(state=postgres_url)
    async with site.client() as first, site.client() as second:
        for replica in (first, second):
            assert (await replica.ask("Who?", **STAFF)).ok
        await save_policy(first, POLICY_WITHOUT_NAMES)
        assert (await first.check(NAMES, **STAFF)).outcome == "denied"
        # Not a race: a replica that has not heard from the store by now asks it before it decides.
        await asyncio.sleep(1.5)
        for replica in (first, second):
            for call in (replica.ask("Who?", **STAFF), replica.check(NAMES, **STAFF), replica.execute(NAMES, **STAFF)):
                reply = await call
                assert (reply.outcome, reply.withheld, reply.policy_revision) == ("denied", ["employees.name"], 2)


async def test_a_revocation_reaches_a_question_that_is_being_drafted(site, client):
    held = HeldModel(site)
    asking = asyncio.create_task(client.ask("Who?", execute=True, **STAFF))
    await eventually(lambda: held.waiting)
    await save_policy(client, POLICY_WITHOUT_NAMES)
    held.release()
    reply = await asking
    assert (reply.outcome, reply.policy_revision, reply.sql, reply.rows) == ("denied", 2, None, [])


async def test_a_question_whose_role_is_removed_meanwhile_fails_on_record(site, client):
    held = HeldModel(site)
    asking = asyncio.create_task(client.ask("Who?", roles=["hr"]))
    await eventually(lambda: held.waiting)
    await save_policy(client, POLICY.replace("  hr:", "  people:"))
    held.release()
    with pytest.raises(BadRequest, match="hr"):
        await asking
    assert [(record.outcome, record.question) for record in site.audit(action="ask")] == [("failed", "Who?")]


async def test_a_revocation_ends_a_stream_and_another_edit_does_not(site):
    site.configure(limits={"max_rows": 10**9, "max_bytes": 10**12, "query_seconds": 600})
    endless = (
        f"WITH RECURSIVE n(i) AS (SELECT name FROM employees UNION ALL SELECT i FROM n) SELECT '{'x' * 999}' FROM n"
    )
    async with site.client() as client:
        received = 0

        async def read():
            nonlocal received
            async for _ in client.stream_execute(endless, **STAFF):
                received += 1

        reading = asyncio.create_task(read())
        await eventually(lambda: received > 1)
        await save_policy(client, POLICY.replace('departments: "*"', "departments: [id]"))
        later = received + 10
        await eventually(lambda: received > later or reading.done())
        assert not reading.done()
        await save_policy(client, POLICY_WITHOUT_NAMES)
        with pytest.raises(Conflict, match="changed while"):
            await reading


async def test_a_revision_that_cannot_be_read_stops_all_decisions(quick_polling, site, client):
    async def refuses():
        return not await is_serving(client, "state")

    with State(site.config.state) as state:
        state.revisions.add(Revision("company", 2, "version: 99\nroles: {}", "a newer rolesql"))
        await eventually(refuses)
        with pytest.raises(Unavailable, match="newest policy"):
            await client.check(NAMES, **STAFF)
        state.revisions.add(Revision("company", 3, POLICY, "an admin"))
    assert (await client.check(NAMES, **STAFF)).policy_revision == 3


async def test_no_reply_leaves_without_its_audit_record(site, client):
    with closing(connect(site.folder / ".rolesql/state.db")) as store:
        store.execute("ALTER TABLE audit_records RENAME TO elsewhere")
    for call in (client.ask("Who?", **STAFF), client.check(NAMES, **STAFF), client.describe_schema(**STAFF)):
        with pytest.raises(Unavailable):
            await call
    with pytest.raises(Unavailable):
        await anext(client.stream_execute(NAMES, **STAFF))


async def test_schema_and_notes_are_read_again(quick_polling, site):
    notes = site.folder / "notes.yaml"
    notes.write_text("descriptions: {departments: First}")
    site.configure(database={"notes": "notes.yaml"})
    async with site.client() as client:

        async def description():
            return (await client.describe_schema(**STAFF)).tables[0].description

        async def knows_the_column():
            return (await client.check("SELECT floor FROM departments", **STAFF)).ok

        assert await description() == "First"
        notes.write_text("descriptions: {departments: Second}")
        assert await description() == "Second"
        notes.write_text("descriptions: [")
        assert await description() == "Second"

        assert not await knows_the_column()
        site.alter("ALTER TABLE departments ADD COLUMN floor INTEGER")
        await eventually(knows_the_column)


class Models(dict):
    """Opens a scripted model for any checkpoint but the one called "broken"."""

    async def __call__(self, _, checkpoint):
        if checkpoint.base == "broken":
            raise SetupError("no such weights")
        model = self[checkpoint.base] = ScriptedModel(lambda _: slowly(model))
        return model


async def slowly(model):
    await asyncio.sleep(0.05)
    assert not model.closed
    return f"```sql\n{NAMES}\n```"


def choose(state, base):
    """As another replica or the command line does it: in the store alone."""
    release = Release(Harness.load("default"), Checkpoint(base))
    state.releases.add("company", release, "admin")
    state.releases.commit(state.releases.plan_use("company", release.id), "admin", "release.use")
    return release.id


async def test_a_model_that_was_slow_to_load_on_trial_is_kept_for_the_switch(site, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("assistant.service.releases.time", clock)

    async def ten_minutes(*_):
        clock.monotonic = lambda: 600
        return site.model

    with State(site.config.state) as state:
        releases = LiveReleases(state, site.config.model, ten_minutes)
        await releases.try_out(None)
        await releases.close_unused()
        assert not site.model.closed
        clock.monotonic = lambda: 1200
        await releases.close_unused()
        assert site.model.closed


async def test_a_policy_is_saved_while_a_release_loads(quick_polling, site):
    loading = asyncio.Event()

    async def opener(_, checkpoint):
        if checkpoint.base == "endless":
            loading.set()
            await asyncio.Event().wait()
        return site.model

    with State(site.config.state) as state:
        async with site.client(opener=opener) as client, asyncio.timeout(60):
            choose(state, "endless")
            await loading.wait()
            await save_policy(client, POLICY_WITHOUT_NAMES)
            assert (await client.ask("Who?", **STAFF)).outcome == "denied"


async def test_releases_switch_under_questions_and_a_broken_one_changes_nothing(quick_polling, site):
    site.configure(model={"name": "first"})
    models, replies, done = Models(), [], asyncio.Event()
    with State(site.config.state) as state:
        async with site.client(opener=models) as client, asyncio.TaskGroup() as users:

            async def keep_asking():
                while not done.is_set():
                    replies.append(await client.ask("Who?", **STAFF))

            for _ in range(3):
                users.create_task(keep_asking())
            await eventually(lambda: replies)
            second = choose(state, "second")
            await eventually(lambda: replies[-1].release == second and models["first"].closed)
            broken = choose(state, "broken")
            await eventually(lambda: state.releases.replicas("company")[0].failed == broken)
            assert (await client.ask("Who?", **STAFF)).release == second
            done.set()
        assert state.releases.replicas("company") == []
        assert all(reply.ok for reply in replies)
        assert len({reply.release for reply in replies}) == 2

        async with site.client(opener=models) as restarted:
            assert (await restarted.ask("Who?", **STAFF)).release == second
            for _ in range(2):
                state.releases.commit(state.releases.plan_rollback("company"), "admin", "release.rollback")

            async def back_to_the_first():
                return (await restarted.ask("Who?", **STAFF)).release == replies[0].release

            await eventually(back_to_the_first)
