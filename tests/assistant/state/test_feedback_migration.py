from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import insert, make_url, text

from assistant.state import AuditRecord, State, migrations
from assistant.state.audit import write_records
from assistant.state.tables import feedback, offers, releases, revisions
from tests.assistant.state.test_store import connect

SENT = {
    "time": datetime(2026, 3, 14, tzinfo=UTC),
    "caller": "user:ada",
    "database": "company",
    "roles": ["hr"],
    "attributes": {"dept": 1},
    "question": "Since Ada has flu, what is her salary?",
    "query": "SELECT 1",
    "helpful": True,
    "comment": "고마워요",
    "correction": "",
    "status": "accepted",
    "reviewer": "user:root",
}


@contextmanager
def old_store(url, version):
    if url.startswith("sqlite"):
        Path(make_url(url).database).parent.mkdir()
    with connect(url) as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(config, version)
        yield connection


def test_feedback_of_a_0002_store_is_kept_whole_and_its_wording_is_not_passed(url):
    with old_store(url, "0002") as connection:
        write_records(connection, AuditRecord("ask", "user:ada", "answered", request_id="kept", revision=7))
        connection.execute(insert(feedback), [SENT | {"request_id": name} for name in ("pruned", "kept")])
        assert "turns" not in connection.execute(text("SELECT * FROM feedback")).mappings().first()

    with State(url) as state:
        kept, pruned = state.feedback.search()
        assert vars(kept).items() >= SENT.items() <= vars(pruned).items()
        assert (kept.revision, pruned.revision) == (7, 0)
        assert (kept.turns, kept.asked_at, kept.wording, kept.passed_by) == ([], None, [], "")
        assert state.feedback.in_force("company") == [kept]
        assert state.feedback.pass_wording(kept.id, "user:root", ["What does she earn?"]).passed_by == "user:root"


def test_a_0003_store_keeps_what_is_in_force_and_a_helpful_refusal_verifies_nothing(url):
    then = SENT["time"]
    sent = {
        "refused": {"question": "Who earns most?"},
        "older": {"correction": "SELECT 2"},
        "newer": {"correction": "SELECT 3", "time": then + timedelta(1)},
        "waiting": {"status": "pending", "reviewer": "", "time": then + timedelta(2)},
    }
    written = {"database": "company", "time": then, "author": "user:root", "comment": ""}
    with old_store(url, "0003") as connection:
        write_records(connection, AuditRecord("ask", "user:ada", "denied", request_id="refused"))
        connection.execute(insert(feedback), [SENT | fields | {"request_id": name} for name, fields in sent.items()])
        connection.execute(insert(releases), {"id": "abc", "manifest": {}})
        connection.execute(insert(offers), written | {"release": "abc", "approver": ""})
        connection.execute(insert(revisions), written | {"number": 1, "text": "version: 1", "restores": 0})

    with State(url) as state:
        waiting, newer, _, refused = state.feedback.search()
        assert (refused.outcome, refused.right_sql, waiting.reviewed_at) == ("denied", "", None)
        assert state.feedback.in_force("company") == [newer]
        state.feedback.review(waiting.id, "user:root", accept=True)
        assert [entry.id for entry in state.feedback.in_force("company")] == [waiting.id]
        [offer] = state.releases.offers("company")
        assert (offer.pending, state.releases.comparison("company", "abc")) == (True, None)
        assert list(state.revisions.latest("company").summary) == []
