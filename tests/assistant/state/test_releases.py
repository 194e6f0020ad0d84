"""Releases in the store."""

import shutil
from datetime import timedelta

import pytest

from assistant.checkpoint import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Checkpoint
from assistant.errors import BadRequest, Conflict, NotFound, SetupError
from assistant.harness import Harness
from assistant.harness.release import Release
from assistant.state import AuditFilter, artifacts, releases, tables


def added(state, base, database="company"):
    release = Release(Harness.load("default"), Checkpoint(base))
    state.releases.add(database, release, "ada")
    return release.id


def test_any_replica_can_load_a_release_from_the_store_alone(state, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(artifacts, "CHUNK_BYTES", 1000)
    adapter, weights = tmp_path / "adapter", bytes(range(256)) * 10
    adapter.mkdir()
    (adapter / ADAPTER_CONFIG).write_text("{}")
    (adapter / ADAPTER_WEIGHTS).write_bytes(weights)
    release = Release(Harness.load("tool-loop"), Checkpoint("base", "abc", adapter))
    for _ in range(2):
        state.releases.add("company", release, "ada")
    shutil.rmtree(adapter)
    assert len(state.audit.search(AuditFilter(action="release.add"))) == 1

    for _ in range(2):
        loaded = state.releases.load(release.id)
        assert (loaded.id, loaded.harness.files) == (release.id, release.harness.files)
        assert (loaded.checkpoint.adapter / ADAPTER_WEIGHTS).read_bytes() == weights
        (loaded.checkpoint.adapter / ADAPTER_WEIGHTS).write_text("a damaged cache is filled again")

    model = tmp_path / "model"
    model.mkdir()
    (model / "model.safetensors").write_text("tuned")
    tuned = added(state, str(model))
    (model / "model.safetensors").write_text("overwritten")
    with pytest.raises(SetupError, match="missing or has changed"):
        state.releases.load(tuned)
    with pytest.raises(NotFound):
        state.releases.load("unknown")
    monkeypatch.setattr(artifacts, "FORMAT", 0)
    with pytest.raises(SetupError, match="Upgrade"):
        state.releases.load(release.id)


def test_rollbacks_walk_back_through_the_switches_of_one_database(state):
    kept, (a, b, c) = state.releases, (added(state, base) for base in "abc")
    kept.commit(kept.plan_use("shop", added(state, "a", "shop")), "ada", "release.use")
    for release in (a, b, b):
        kept.commit(kept.plan_use("company", release), "ada", "release.use")
    late = kept.plan_use("company", c)
    kept.commit(kept.plan_rollback("company"), "bo", "release.rollback")
    with pytest.raises(Conflict):
        kept.commit(late, "ada", "release.use")
    kept.commit(kept.plan_use("company", c), "ada", "release.use")
    assert kept.fallbacks("company") == [c, a, None]
    for chosen in ({"company": a}, {}):
        kept.commit(kept.plan_rollback("company"), "bo", "release.rollback")
        assert kept.chosen() == {"shop": a} | chosen
    with pytest.raises(BadRequest, match="none before it"):
        kept.plan_rollback("company")


def test_a_failure_to_load_is_shown_and_audited_once(state, monkeypatch):
    for _ in range(2):
        state.releases.report("one", "company", serving="old", failed="new", error="out of memory")
    state.releases.report("two", "company", serving="new")
    seen = [
        (replica.name, replica.serving, replica.failed, replica.error) for replica in state.releases.replicas("company")
    ]
    assert seen == [("one", "old", "new", "out of memory"), ("two", "new", "", "")]
    [record] = state.audit.search(AuditFilter())
    assert (record.action, record.outcome, record.release) == ("release.load", "failed", "new")
    monkeypatch.setattr(releases, "REPLICA_SILENCE", timedelta(0))
    assert state.releases.replicas("company") == []


def test_the_author_may_reword_an_offer_while_it_waits(state):
    release = Release(Harness.load("default"), Checkpoint("base"))

    def offer(author, comment):
        state.releases.add("company", release, author, comment=comment, approved=False)
        return state.releases.offers("company")[0].comment

    said = [("evolve", "Lost nothing"), ("evolve", "Passed"), ("evolve", "Passed"), ("evolve", ""), ("bo", "Mine")]
    assert [offer(*arguments) for arguments in said] == ["Lost nothing", *["Passed"] * 4]
    assert len(state.audit.search(AuditFilter(action="release.add"))) == 2
    state.releases.commit(state.releases.plan_use("company", release.id), "ada", "release.approve")
    assert offer("evolve", "Later") == "Passed"


def test_rollbacks_pass_over_a_deleted_release_and_its_files_go_with_their_last_user(state, tmp_path):
    (tmp_path / ADAPTER_CONFIG).write_text("{}")
    (tmp_path / ADAPTER_WEIGHTS).write_bytes(b"weights")
    tuned, twin = (Release(Harness.load(name), Checkpoint("a", None, tmp_path)) for name in ("default", "compact"))
    for database, release in (("company", tuned), ("shop", tuned), ("company", twin)):
        state.releases.add(database, release, "ada")
    first, second = added(state, "first"), added(state, "second")
    for release in (first, second, tuned.id, second):
        state.releases.commit(state.releases.plan_use("company", release), "ada", "release.use")
    planned = state.releases.plan_use("company", tuned.id)

    def chunks():
        with state.releases._store.read() as connection:
            return len(connection.execute(tables.adapter_chunks.select()).all())

    state.releases.delete("company", tuned.id, "ada")
    assert state.releases.fallbacks("company") == [second, first, None]
    assert state.releases.plan_rollback("company").release == first
    with pytest.raises(NotFound, match="has been deleted"):
        state.releases.commit(planned, "bo", "release.use")
    assert state.releases.manifest(tuned.id).has_adapter
    state.releases.delete("shop", tuned.id, "ada")
    with pytest.raises(NotFound):
        state.releases.manifest(tuned.id)
    assert chunks() == 2
    state.releases.delete("company", twin.id, "ada")
    assert chunks() == 0
